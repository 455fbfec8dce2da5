use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    prec!(chop = float(12, 60) => dims!(a + b))
}

fn main() {}

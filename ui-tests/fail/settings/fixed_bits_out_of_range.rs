use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    prec!(chop = fixed(40, 40) => dims!(a + b))
}

fn main() {}

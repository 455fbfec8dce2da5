use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    prec!(chop = e4m4 => dims!(a + b))
}

fn main() {}

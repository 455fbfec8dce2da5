use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    prec!(chop = fp16, round = stocastic => dims!(a + b))
}

fn main() {}

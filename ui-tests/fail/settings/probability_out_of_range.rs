use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    prec!(chop = fp16, flip = 1.5 => dims!(a + b))
}

fn main() {}

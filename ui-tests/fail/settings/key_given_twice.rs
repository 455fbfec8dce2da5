use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    prec!(chop = fp16, chop = bf16 => dims!(a + b))
}

fn main() {}

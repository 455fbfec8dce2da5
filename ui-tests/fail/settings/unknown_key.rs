use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    prec!(chops = fp16 => dims!(a + b))
}

fn main() {}

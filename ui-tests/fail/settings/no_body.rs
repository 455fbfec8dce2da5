use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let _ = prec!(chop = fp16);
    dims!(a + b)
}

fn main() {}

use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let fm = Format::FP16;
    prec!(chop = fm => dims!(a + b))
}

fn main() {}

use dimprec::prelude::*;

pub fn program(a: &Tensor) -> Result<Tensor> {
    prec!(chop = fp16, constants = round => dims!(a + 0.1))
}

fn main() {}

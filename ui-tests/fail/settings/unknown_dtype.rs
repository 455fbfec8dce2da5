use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    prec!(dtype = i32 => dims!(a + b))
}

fn main() {}

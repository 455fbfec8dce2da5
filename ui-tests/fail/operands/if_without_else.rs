use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(if a > b { a })
}

fn main() {}

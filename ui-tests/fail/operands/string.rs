use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let name = String::from("a");
    dims!(a + b * name)
}

fn main() {}

use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i| (a[..i] * b[i]).sum(i))
}

fn main() {}

use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i, 3| (a[i] * b[i]).sum(i))
}

fn main() {}

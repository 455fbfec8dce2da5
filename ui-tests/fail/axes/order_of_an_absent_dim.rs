use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i, k| (a[i, k] * b[k]).sum(k).order(i, k))
}

fn main() {}

use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i, j, k| (a[i, k] * b[k, j]).order(i, j))
}

fn main() {}

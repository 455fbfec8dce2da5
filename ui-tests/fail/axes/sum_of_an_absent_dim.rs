use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i, j| (a[i].sum(j) + b[j]).order(i, j))
}

fn main() {}

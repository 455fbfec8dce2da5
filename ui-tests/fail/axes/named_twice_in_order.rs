use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i, j| (a[i] * b[j]).order(i, (j, i)))
}

fn main() {}

use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let total = dims!(|i, j| (a[i].sum(j) + b[j]).order(i, j))?;
    dims!(total * 2)
}

fn main() {}

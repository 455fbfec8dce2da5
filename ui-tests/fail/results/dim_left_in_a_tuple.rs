use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    Ok(dims!(|i| (a[i].sum(i), b[i] * 2))?.0)
}

fn main() {}

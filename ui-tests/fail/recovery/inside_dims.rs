use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i| prec!(accumulate = fp61 => (a[i] * b[i]).order(i, i)))
}

fn main() {}

use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i, j| {
        let product = a[i] * b[j];
        product.sum(i)
    })
}

fn main() {}

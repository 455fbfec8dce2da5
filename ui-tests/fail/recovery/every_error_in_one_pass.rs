use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i, j, k, unused| {
        let left = a[i, ..;0].sum(k);
        let right = b[j, k].order(j, j);
        left * right
    })
}

fn main() {}

use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i| {
        let total = a[i];
        for k in 0..3 {
            total = total + b[k];
        }
        total.order(i)
    })
}

fn main() {}

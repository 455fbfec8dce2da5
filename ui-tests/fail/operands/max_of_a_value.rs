use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i| (a[i].max(0.0) + a[i].min(b[i])).order(i))
}

fn main() {}

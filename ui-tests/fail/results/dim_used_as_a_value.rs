use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i, j = 3| (a[i] * b[i] * j).order(i))
}

fn main() {}

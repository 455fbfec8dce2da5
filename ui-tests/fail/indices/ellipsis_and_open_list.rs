use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|..rest| (a[rest, ...] * b).sum(rest))
}

fn main() {}

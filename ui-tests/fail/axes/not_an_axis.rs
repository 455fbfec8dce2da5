use dimprec::prelude::*;

pub fn program(a: &Tensor) -> Result<(Tensor, Tensor)> {
    dims!(|i| (a[i].max(0.5).order(i), a.max("i")))
}

fn main() {}

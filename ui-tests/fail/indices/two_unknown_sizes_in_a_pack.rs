use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|h, f| (a[(h, f)] * b).sum((h, f)))
}

fn main() {}

use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    expr!(|i| a[i] + b[i]).eval()
}

fn main() {}

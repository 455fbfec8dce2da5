use dimprec::prelude::*;

fn twice(x: &Expr) -> Expr {
    x * 2
}

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(twice(a[..]) + b)
}

fn main() {}

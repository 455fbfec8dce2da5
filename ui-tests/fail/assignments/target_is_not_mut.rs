use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i| a[i] = b[i])?;
    Ok(b.clone())
}

fn main() {}

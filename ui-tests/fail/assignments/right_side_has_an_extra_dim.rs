use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let mut out = a.clone();
    dims!(|i, k| out[i] = b[i, k])?;
    Ok(out)
}

fn main() {}

use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let mut out = a.clone();
    let _ = expr!(|i| out[i] += b[i]);
    Ok(out)
}

fn main() {}

use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let mut out = a.clone();
    dims!(|i| {
        out[i] = b[i];
        out[i] += 1
    })?;
    Ok(out)
}

fn main() {}

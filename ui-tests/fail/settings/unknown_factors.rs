use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    prec!(factors = [mxfp4, mxfp8_e4m4], unit = h1000 => dims!(a + b))
}

fn main() {}

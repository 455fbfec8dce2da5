use dimprec::prelude::*;

pub fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    a.log().eval()?;
    dims!(|i| (a[i].log() + b[i].clip(0, 1) + a[i].astype(DType::F64)).order(i))
}

fn main() {}

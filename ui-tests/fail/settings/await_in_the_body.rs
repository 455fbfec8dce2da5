use dimprec::prelude::*;

pub async fn program(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    prec!(chop = fp16 => dims!(a + std::future::ready(b).await))
}

fn main() {}

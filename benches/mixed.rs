//! Times a matrix product in mixed precision, over the same in plain `f32`: `mixed [ROWS COLUMNS DEPTH [SETTINGS]...]`.

use std::time::Duration;

use dimprec::prelude::*;
use dimprec_benches::median_seconds;

const SETTINGS: [&str; 12] = [
    "factors = e4m3",
    "factors = bf16",
    "factors = e4m3 stochastic",
    "factors = absmax(e4m3)",
    "factors = mxfp8_e4m3",
    "factors = mxfp4",
    "factors = nvfp4",
    "factors = e4m3, unit = h100",
    "factors = bf16, unit = h100",
    "factors = fp16, unit = v100",
    "factors = e4m3, unit = h100, promote = 128",
    "factors = mxfp8_e4m3, unit = b200",
];
const BUDGET: Duration = Duration::from_millis(300);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let size = |position: usize| arguments.get(position).map_or(Ok(512), |size| size.parse::<usize>());
    let (a, b) = (Tensor::randn([size(0)?, size(2)?])?, Tensor::randn([size(2)?, size(1)?])?);
    let chosen: Vec<&str> = arguments.iter().skip(3).map(String::as_str).collect();
    let product = || dims!(|i, j, k| (a[i, k] * b[k, j]).sum(k).order(i, j));
    println!("{:48}{:>10}{:>10}{:>8}", "settings", "ms", "f32, ms", "ratio");
    for text in if chosen.is_empty() { &SETTINGS[..] } else { &chosen } {
        let settings: Settings = text.parse()?;
        settings.scope(product)?;
        let (plain, mixed) = (median_seconds(BUDGET, product), median_seconds(BUDGET, || settings.scope(product)));
        println!("{text:48}{:10.3}{:10.3}{:8.2}", mixed * 1e3, plain * 1e3, mixed / plain);
    }
    Ok(())
}

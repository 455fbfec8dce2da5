//! `tune`, against a search of every choice.

use dimprec::prelude::*;
use dimprec::tune_with;
use dimprec_tests::{assert_error, uniform};

const WIDTHS: [usize; 6] = [32, 96, 32, 64, 128, 16];
const CANDIDATES: [&str; 2] = ["factors = mxfp4", "factors = mxfp8_e4m3"];
const BITS: [f64; 3] = [4.25, 8.25, 32.0];

fn network(seed: u64) -> Result<Tensor> {
    let input = uniform([24, WIDTHS[0]], seed);
    let mut x = dims!(input.to(DType::F32))?;
    for (number, sides) in (1..).zip(WIDTHS.windows(2)) {
        let (w, spread) = (uniform(sides, seed + number), (sides[0] as f64).sqrt());
        let w = dims!((w * 2 / spread).to(DType::F32))?;
        x = prec!(name = "net" => prec!(name = format!("layer: {number}") => x.matmul(&w))).tanh().eval()?;
    }
    Ok(x)
}

fn cost(choice: &[usize]) -> f64 {
    WIDTHS.windows(2).zip(choice).map(|(sides, &option)| (sides[0] * sides[1]) as f64 * BITS[option]).sum()
}

#[test]
fn it_comes_within_a_tenth_of_the_best_cost() -> Result<()> {
    let candidates = [CANDIDATES[0].parse()?, CANDIDATES[1].parse()?];
    for seed in [0, 10, 20] {
        let exact = network(seed)?;
        let error = || dims!((network(seed) - exact).norm(..) / exact.norm(..))?.item::<f64>();
        let mut all = Vec::new();
        for number in 0..3usize.pow(5) {
            let choice: Vec<usize> = (0..5).map(|layer| number / 3usize.pow(layer) % 3).collect();
            let line = |(layer, &option): (usize, &usize)| Some(format!("net/*{layer}: {}\n", CANDIDATES.get(option)?));
            let recipe: Recipe = String::from_iter((1..).zip(&choice).filter_map(line)).parse()?;
            all.push((cost(&choice), prec!(recipe = (&recipe) => error())?));
        }
        for limit in [0.0, 0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.3, 1.0] {
            let mut seen = Vec::new();
            let tuning =
                tune_with(&candidates, limit, error, |progress| seen.push((progress.runs, progress.most_runs)))?;
            let option = |own: &Option<Settings>| {
                candidates.iter().position(|candidate| Some(candidate) == own.as_ref()).unwrap_or(2)
            };
            let found = cost(&Vec::from_iter(tuning.regions.iter().map(|row| option(&row.choice))));
            let best = all.iter().filter(|entry| entry.1 <= limit).map(|entry| entry.0).fold(f64::INFINITY, f64::min);
            assert!(found <= 1.1 * best, "a cost of {found}, not {best}, for the limit {limit}:\n{tuning}");
            let printed: Recipe = tuning.recipe.to_string().parse()?;
            assert!(tuning.loss <= limit && tuning.loss == prec!(recipe = (&printed) => error())?);
            assert!(tuning.runs == seen.len() && tuning.runs <= seen[0].1 && seen[0].1 < 40);
            assert!((tuning.regions[0].share - 32.0 * 96.0 / (cost(&[2; 5]) / 32.0)).abs() < 1e-9);
        }
    }
    Ok(())
}

#[test]
fn what_cannot_be_tuned_is_an_error() -> Result<()> {
    let candidates = ["chop = e4m3".parse()?];
    let large = || prec!(name = "square" => tensor![100.0].square()).eval()?.item();
    assert_error!(tune(&candidates, 1.0, || Ok(0.0)), Invalid, "no region");
    assert_error!(tune(&candidates, 1.0, large), Invalid, "10000", "limit");
    // The candidate gives NaN.
    assert_eq!(tune(&candidates, 2e4, large)?.recipe, Recipe::default());
    assert_eq!(tune(&[], 2e4, large)?.runs, 1);
    Ok(())
}

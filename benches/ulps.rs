//! The greatest error of each `F32` function of one argument, over every input: `ulps [NAME]...`.
//!
//! The reference is the `F64` function, which the tests hold to a few of its own units against mpmath.

use dimprec::prelude::*;

const CHUNK: u32 = 1 << 16;

type Function = fn(&Expr) -> Expr;

macro_rules! functions {
    ($($name:ident)*) => { &[$((stringify!($name), |x| x.$name())),*] };
}

const FUNCTIONS: &[(&str, Function)] = functions!(
    rsqrt exp exp2 expm1 ln log2 log10 ln_1p asin acos atan sinh cosh tanh asinh acosh atanh erf sigmoid sin cos tan
);

/// In units in the last place. Where both agree on an overflow or a NaN, it is 0.
fn error(got: f32, want: f64) -> f64 {
    let unit = f64::from_bits(want.to_bits() & f64::INFINITY.to_bits()).max(f32::MIN_POSITIVE.into())
        * f64::from(f32::EPSILON);
    let error = (f64::from(got) - want).abs() / unit;
    match (error.is_finite(), got == want as f32 || (got.is_nan() && want.is_nan())) {
        (true, _) => error,
        (false, true) => 0.0,
        (false, false) => f64::INFINITY,
    }
}

/// The worst error among a run of magnitudes with both signs, and its input.
fn worst_from(function: Function, first: u32) -> Result<(f64, f32)> {
    let mut worst = (0.0, 0.0);
    for sign in [0, 1 << 31] {
        let x = Vec::from_iter((first..first + CHUNK).map(|bits| f32::from_bits(bits | sign)));
        let input = Tensor::from(x.clone()).expr();
        let (got, want) = dims!((function(&input), function(&input.to(DType::F64))))?;
        let (got, want) = (got.to_vec()?, want.to_vec()?);
        for ((got, want), x) in got.into_iter().zip(want).zip(x) {
            let error = error(got, want);
            if error > worst.0 {
                worst = (error, x);
            }
        }
    }
    Ok(worst)
}

fn main() -> Result<()> {
    let chosen = Vec::from_iter(std::env::args().skip(1));
    for &(name, function) in FUNCTIONS.iter().filter(|own| chosen.is_empty() || chosen.iter().any(|name| name == own.0))
    {
        let firsts = Vec::from_iter((0..=f32::INFINITY.to_bits()).step_by(CHUNK as usize));
        let all = par_map(firsts, |first| worst_from(function, first)).into_iter().collect::<Result<Vec<_>>>()?;
        let (error, at) = all.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        println!("{name:8}{error:8.3} at {at:e}");
    }
    Ok(())
}

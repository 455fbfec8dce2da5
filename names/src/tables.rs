//! The names that stand for constants. A parsed one is its position in its table.
//!
//! Each macro hands its rows to another, which is how the runtime gets the constant beside each name.

use crate::Result;
use crate::words::position;

#[macro_export]
macro_rules! with_formats {
    ($then:ident) => {
        $then! {
            FP64 "fp64", FP32 "fp32", TF32 "tf32", FP16 "fp16", BF16 "bf16", E5M2 "e5m2", E4M3 "e4m3",
            E5M2FNUZ "e5m2fnuz", E4M3FNUZ "e4m3fnuz", E3M2 "e3m2", E2M3 "e2m3", E2M1 "e2m1", Q43 "q43", Q52 "q52",
            E8M0 "e8m0"
        }
    };
}

#[macro_export]
macro_rules! with_scaled_formats {
    ($then:ident) => {
        $then! {
            MXFP8_E4M3 "mxfp8_e4m3", MXFP8_E5M2 "mxfp8_e5m2", MXFP6_E3M2 "mxfp6_e3m2", MXFP6_E2M3 "mxfp6_e2m3",
            MXFP4 "mxfp4", MXINT8 "mxint8", NVFP4 "nvfp4", NVFP4_ONE_LEVEL "nvfp4_one_level", NF4 "nf4"
        }
    };
}

#[macro_export]
macro_rules! with_modes {
    ($then:ident) => {
        $then! {
            NearestEven "nearest_even", NearestAway "nearest_away", NearestZero "nearest_zero", Up "up", Down "down",
            TowardZero "toward_zero", Away "away", Odd "odd", Stochastic "stochastic", StochasticEven "stochastic_even"
        }
    };
}

#[macro_export]
macro_rules! with_dtypes {
    ($then:ident) => {
        $then! { F16 "f16", BF16 "bf16", F32 "f32", F64 "f64" }
    };
}

#[macro_export]
macro_rules! with_units {
    ($then:ident) => {
        $then! { V100 "v100", A100 "a100", ADA "ada", H100 "h100", B200 "b200", EMPTY "empty" }
    };
}

macro_rules! names {
    ($($constant:ident $name:literal),*) => { &[$($name),*] };
}

pub(crate) const FORMATS: &[&str] = with_formats!(names);
pub(crate) const SCALED_FORMATS: &[&str] = with_scaled_formats!(names);
pub(crate) const MODES: &[&str] = with_modes!(names);
pub(crate) const DTYPES: &[&str] = with_dtypes!(names);
pub(crate) const UNITS: &[&str] = with_units!(names);

/// The position of a rounding mode.
pub fn mode(text: &str) -> Result<usize> {
    position("rounding mode", MODES, text)
}

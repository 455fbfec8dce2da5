//! The operations of the language: what each takes, and what it does to the dims that its result carries.

/// How an argument is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
    Operand,
    /// Plain Rust.
    Rust,
    Item,
    /// A tuple of operands, or of pairs of an operand and its dim.
    Parts,
    /// Axes that the receiver must have, and that the result lacks.
    Removed,
    /// Axes that the receiver must have, and keeps.
    Along,
    /// Dims that the result carries.
    Added,
    /// Dims that are only named.
    Named,
}

use Parameter::*;

const METHODS: &[(&str, &[Parameter])] = &[
    ("abs sign sqrt rsqrt recip square exp exp2 expm1 ln log2 log10 ln_1p erf sigmoid relu", &[]),
    ("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", &[]),
    ("floor ceil round trunc is_nan is_finite re im conj arg norm_sqr frozen unchopped variable", &[]),
    ("div_floor pow maximum minimum atan2 hypot matmul lt le gt ge eq ne gradient", &[Operand]),
    ("mul_add clamp select tangent", &[Operand, Operand]),
    ("to round_to encode decode chopped reshape gradients on_backward", &[Rust]),
    ("transpose", &[Rust, Rust]),
    ("as_strided", &[Rust, Rust, Rust]),
    ("order permute sum prod mean max min argmax argmin any all norm logsumexp", &[Removed]),
    ("sum_from", &[Operand, Removed]),
    ("var std", &[Removed, Operand]),
    ("softmax log_softmax cumsum cumprod sort argsort flip fft ifft", &[Along]),
    ("roll", &[Along, Operand]),
    ("quantize", &[Rust, Along]),
    ("quantize_with", &[Rust, Along, Rust]),
    ("topk split", &[Removed, Added]),
    ("index", &[Removed, Item]),
    ("expand", &[Added]),
];

const FUNCTIONS: &[(&str, &[Parameter])] = &[
    ("size", &[Named]),
    ("complex polar", &[Operand, Operand]),
    ("cat stack", &[Parts, Added]),
    ("einsum", &[Rust, Parts]),
];

fn find(table: &[(&str, &'static [Parameter])], name: &str) -> Option<&'static [Parameter]> {
    table.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|entry| entry.1)
}

pub fn method(name: &str) -> Option<&'static [Parameter]> {
    find(METHODS, name)
}

pub fn function(name: &str) -> Option<&'static [Parameter]> {
    find(FUNCTIONS, name)
}

/// Whether the result's dims are those of a variable or of a graph, which the macro cannot see.
pub fn is_derivative(name: &str) -> bool {
    matches!(name, "gradient" | "gradients" | "tangent")
}

impl Parameter {
    pub fn is_axes(self) -> bool {
        matches!(self, Removed | Along | Added | Named)
    }
}

//! The names that NumPy and PyTorch have for our operations. Calling one is a compile error that gives ours.

use crate::expr::operands::{Expr, Value};

macro_rules! other_names {
    ($($($name:ident($($argument:ident),*))|+ => $message:literal;)*) => {
        /// Each has a trait of its name that nothing implements, which carries its message.
        #[expect(non_camel_case_types)]
        mod instead {
            $($(
                #[diagnostic::on_unimplemented(message = $message, label = "not an operation of dimprec")]
                pub trait $name {}
            )+)*
        }

        /// These take `&mut self`, which Rust tries last, so that a user's own method of such a name wins.
        #[doc(hidden)]
        pub trait OtherNames: Sized {
            $($(
                fn $name(&mut self $(, $argument: impl Sized)*) -> Expr
                where
                    Self: instead::$name,
                {
                    $(drop($argument);)*
                    unreachable!("no type meets the bound")
                }
            )+)*
        }
    };
}

impl<T: Value> OtherNames for T {}

other_names! {
    log() => "the natural logarithm is `ln()`";
    log1p() => "write `ln_1p()`";
    exp_m1() => "write `expm1()`";
    arcsin() | arccos() | arctan() | arcsinh() | arccosh() | arctanh() | arctan2(x) => "write `a` for `arc`, as in `asin()` and `atan2(x)`";
    power(exponent) | powi(exponent) | powf(exponent) => "write `pow(exponent)`";
    absolute() | fabs() => "write `abs()`";
    signum() | sgn() => "write `sign()`";
    reciprocal() => "write `recip()`";
    expit() => "write `sigmoid()`";
    rint() => "write `round()`";
    isnan() | isfinite() | isinf() => "write `is_nan()` or `is_finite()`";
    real() | imag() | angle() | conjugate() => "the parts of a complex number are `re()`, `im()`, `arg()` and `conj()`";
    floor_divide(divisor) | remainder(divisor) => "write `div_floor(divisor)` or `%`";
    clip(low, high) => "write `clamp(low, high)`";
    clamp_min(low) | clamp_max(high) | fmax(other) | fmin(other) => "write `maximum(other)` or `minimum(other)`";
    amax(axes) | amin(axes) => "write `max(axes)` or `min(axes)`";
    astype(dtype) | type_as(other) | float() | double() | half() | bfloat16() | long() => "convert with `to`, as in `to(DType::F32)`";
    detach() | stop_gradient() => "write `frozen()`";
    requires_grad_() | backward() => "mark an input with `variable()`, and take `loss.gradient(&input)`";
    dot(other) | mm(other) | bmm(other) => "write `matmul(other)`, or a sum of a product such as `(a[k] * b[k]).sum(k)`";
    t() | swapaxes(a, b) => "write `transpose(a, b)`, or `order` the dims";
    flatten() | ravel() => "write `reshape([-1])`, or `order` a pack of dims";
    unsqueeze(axis) | expand_dims(axis) => "index with `NewAxis`, as in `a[.., NewAxis]`";
    squeeze() => "index the axis with 0, as in `a[.., 0]`";
    masked_fill(mask, value) => "write `if mask {{ value }} else {{ a }}`, or `mask.select(value, a)`";
    gather(axis, indices) | index_select(axis, indices) => "index with the integers, as in `a[ids[n], f]`";
    numel() => "the number of values of a tensor is `len()`, and the size of a dim is `size(i)`";
    tolist() | numpy() => "read a tensor with `to_vec()` or `view()`";
    silu() | gelu() | softplus() => "write it out, as in `x * x.sigmoid()`; it is fused as any other expression is";
}

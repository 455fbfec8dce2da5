//! The macros' front ends, which pass `$crate` so that a renamed dependency works.

/// Evaluates index notation, and gives `Result<Tensor>`.
///
/// The header makes fresh dims: `i`, `j = size` or `..list`. The body is an expression or a block of `let`s and one
/// expression. A body that ends in a tuple gives a tuple of tensors, and one that ends in an assignment `Result<()>`.
///
/// ```
/// # use dimprec::prelude::*;
/// let (a, mut y) = (tensor![[1.0, 2.0], [3.0, 4.0]], vec![0.0f32; 2]);
/// let gram = dims!(|i, j, k| (a[i, k] * a[j, k]).sum(k).order(i, j))?;
/// dims!(|i| y[i] = gram[i, i].sqrt())?;
/// assert_eq!(y[1], 5.0);
///
/// // Long-lived dims are Rust variables.
/// dims!(let row);
/// let sums = dims!(|k| a[row, k].sum(k))?;
/// assert_eq!(sums.dims(), [row]);
/// # Ok::<(), Error>(())
/// ```
#[macro_export]
macro_rules! dims {
    (let $($tokens:tt)*) => {
        $crate::__private::declare! { $crate $($tokens)* }
    };
    ($($tokens:tt)*) => {
        $crate::__private::dims!($crate $($tokens)*)
    };
}

/// The language of [`dims!`], not evaluated: an [`Expr`](crate::Expr).
///
/// A function written with it is fused into its caller, batched over the caller's dims, and differentiable.
///
/// ```
/// # use dimprec::prelude::*;
/// fn centred(x: Expr) -> Expr {
///     expr!(|k| (x[k] - x[k].mean(k)).order(k))
/// }
/// let a = tensor![[1.0, 3.0], [10.0, 20.0]];
/// assert_eq!(dims!(|row| centred(a[row]).order(row))?.to_vec::<f32>()?, [-1.0, 1.0, -5.0, 5.0]);
/// # Ok::<(), Error>(())
/// ```
#[macro_export]
macro_rules! expr {
    ($($tokens:tt)*) => {
        $crate::__private::expr!($crate $($tokens)*)
    };
}

/// Runs any Rust expression, and all that it calls, under some settings: `prec!(key = value, ... => body)`.
///
/// | Key | Values |
/// |---|---|
/// | `dtype` | `f16 bf16 f32 f64` |
/// | `chop` | `off`, a format's name, `float(exp_bits, sig_bits)`, `fixed(int_bits, frac_bits)`, `posit(bits, exp_bits)` |
/// | `round` | `nearest_even nearest_away nearest_zero up down toward_zero away odd stochastic stochastic_even` |
/// | `random_bits` | how many bits of a draw a stochastic rounding takes, or `off` |
/// | `subnormals`, `saturate` | `true`, `false` |
/// | `accumulate`, `products` | a format, or `off` |
/// | `constants` | `exact`, or `rounded` to round a Rust number where it meets a tensor |
/// | `flip` | the probability of one flipped significand bit in a result |
/// | `seed` | a `u64` that restarts the random stream |
/// | `factors`, `gradients` | a format, a [scaled](crate::Scaled) one or `off`, for matrix products; `factors = [left, right]` |
/// | `unit` | `v100 a100 ada h100 b200`, a [`Unit`](crate::Unit), or `off` |
/// | `promote` | the terms after which a `unit` or `accumulate` starts from 0, or `off` |
/// | `name`, `recipe` | the name of a region; a [`Recipe`](crate::Recipe) for the regions inside |
///
/// A value in parentheses is a Rust expression. Scopes nest, and end on every way out. A scope belongs to its thread, so
/// use [`par_map`](crate::par_map) for a parallel loop: a bare rayon call in the body is an error.
///
/// ```
/// # use dimprec::prelude::*;
/// let x = tensor![2048.0];
/// assert_eq!(prec!(chop = fp16 => dims!(x + 1))?.item::<f32>()?, 2048.0);
/// assert_eq!(prec!(chop = (Format::FP16), round = up => dims!(x + 1))?.item::<f32>()?, 2050.0);
/// # Ok::<(), Error>(())
/// ```
#[macro_export]
macro_rules! prec {
    ($($tokens:tt)*) => {
        $crate::__private::prec!($crate $($tokens)*)
    };
}

/// A tensor from nested brackets. Floats take the default dtype, and integers `I64`.
///
/// ```
/// # use dimprec::prelude::*;
/// let a = tensor![[1.0, 2.0], [3.0, 4.0]];
/// assert_eq!((a.shape(), a.dtype()), (&[2, 2][..], DType::F32));
/// ```
#[macro_export]
macro_rules! tensor {
    () => {
        $crate::__private::literal::<[f64; 0]>(&[])
    };
    ($($tokens:tt)*) => {
        $crate::__private::literal(&[$($tokens)*])
    };
}

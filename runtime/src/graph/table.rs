//! The one table of elementwise operations: name, type rule and documentation.

/// How an operation types its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Integers give `I64`; floats keep their type.
    Number,
    /// Integers give the default dtype.
    Float,
    /// `Bool` from any operands, which are never rounded.
    Test,
}

/// Calls `$callback` with the table: `Variant method(other operands) Rule "doc";`.
///
/// The rows of `operators` are reached through Rust's operators or other methods. `Matches` is `==`, or a NaN on the left.
macro_rules! with_operations {
    ($callback:ident) => {
        $callback! {
            methods {
                DivFloor div_floor(divisor) Number "The quotient, rounded toward minus infinity.";
                Maximum maximum(other) Number "The greater of the two; NaN if either is.";
                Minimum minimum(other) Number "The lesser of the two; NaN if either is.";
                MulAdd mul_add(factor, addend) Number "`self * factor + addend`, rounded once.";
                Atan2 atan2(x) Float "The angle of the point `(x, self)`.";
                Hypot hypot(other) Float "The length of `(self, other)`, with no overflow on the way.";
                Abs abs() Number "The magnitude.";
                Sign sign() Number "-1, 0 or 1; `z / |z|` for a complex number.";
                Sqrt sqrt() Float "The square root.";
                Rsqrt rsqrt() Float "One over the square root.";
                Exp exp() Float "`e` to this power.";
                Exp2 exp2() Float "2 to this power.";
                Expm1 expm1() Float "`exp(x) - 1`, accurate near 0.";
                Ln ln() Float "The natural logarithm.";
                Log2 log2() Float "The base-2 logarithm.";
                Log10 log10() Float "The base-10 logarithm.";
                Ln1p ln_1p() Float "`ln(1 + x)`, accurate near 0.";
                Sin sin() Float "The sine.";
                Cos cos() Float "The cosine.";
                Tan tan() Float "The tangent.";
                Asin asin() Float "The inverse sine.";
                Acos acos() Float "The inverse cosine.";
                Atan atan() Float "The inverse tangent.";
                Sinh sinh() Float "The hyperbolic sine.";
                Cosh cosh() Float "The hyperbolic cosine.";
                Tanh tanh() Float "The hyperbolic tangent.";
                Asinh asinh() Float "The inverse hyperbolic sine.";
                Acosh acosh() Float "The inverse hyperbolic cosine.";
                Atanh atanh() Float "The inverse hyperbolic tangent.";
                Erf erf() Float "The error function.";
                Sigmoid sigmoid() Float "`1 / (1 + exp(-x))`.";
                Relu relu() Number "The value, or 0 where it is negative.";
                Floor floor() Number "The nearest whole number below.";
                Ceil ceil() Number "The nearest whole number above.";
                Round round() Number "The nearest whole number; ties go to the even one, as in NumPy.";
                Trunc trunc() Number "The nearest whole number toward zero.";
                IsNan is_nan() Test "Whether the value is NaN.";
                IsFinite is_finite() Test "Whether the value is neither infinite nor NaN.";
                Lt lt(other) Test "`<`, per element.";
                Le le(other) Test "`<=`, per element.";
                Gt gt(other) Test "`>`, per element.";
                Ge ge(other) Test "`>=`, per element.";
                Eq eq(other) Test "`==`, per element.";
                Ne ne(other) Test "`!=`, per element.";
            }
            operators {
                Add "+" Number; Sub "-" Number; Mul "*" Number; Div "/" Float; Rem "%" Number; Neg "neg" Number;
                Pow "pow" Number; CopySign "copysign" Float; Select "if" Number;
                Complex "complex" Float; Re "re" Number; Im "im" Number; Conj "conj" Number; Matches "argmax" Test;
            }
        }
    };
}

pub(crate) use with_operations;

macro_rules! define {
    (
        methods { $($method_op:ident $method:ident($($operand:ident),*) $method_rule:ident $doc:literal;)* }
        operators { $($op:ident $name:literal $rule:ident;)* }
    ) => {
        /// An operation on each element by itself.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Elementwise { $($method_op,)* $($op,)* }

        impl Elementwise {
            pub fn name(self) -> &'static str {
                match self { $(Self::$method_op => stringify!($method),)* $(Self::$op => $name,)* }
            }

            pub fn rule(self) -> Rule {
                match self { $(Self::$method_op => Rule::$method_rule,)* $(Self::$op => Rule::$rule,)* }
            }
        }
    };
}

with_operations!(define);

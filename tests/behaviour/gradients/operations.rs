//! Every operation of the reference that has a derivative.
//!
//! `x` and `y` have the shape `[3, 4]`. Their real parts are below 1 in size, away from 0 and from each other, and those
//! of `y` are positive. All but [`REAL_ONLY`] run on complex numbers too.

use dimprec::prelude::*;

use super::Case;

pub const ARITHMETIC: &[Case] = cases! { |x, y|
    x + y;
    x - y;
    x * y;
    x / y;
    -x;
    x * x;
    x / x.exp();
    2.0 / x - 3.0 * y;
    x * y.at(1) + y.at((.., 2..3)) / x.at((0, 0));
    x.mul_add(y, x);
    y.pow(x);
    x.pow(3);
    x.pow(-2);
    y.pow(0.5);
    2.0.into_expr().pow(x);
    expr!(if x.re() > 0.3 { x * y } else { x.sin() });
};

pub const FUNCTIONS: &[Case] = cases! { |x, y|
    x.abs();
    x.sign();
    x.recip();
    x.square();
    x.exp();
    x.exp2();
    x.expm1();
    x.ln_1p();
    x.sigmoid();
    x.sin();
    x.cos();
    x.tan();
    x.asin();
    x.acos();
    x.atan();
    x.sinh();
    x.cosh();
    x.tanh();
    x.asinh();
    x.atanh();
    x.re();
    x.im();
    x.conj();
    x.arg();
    x.norm_sqr();
    y.sqrt();
    y.rsqrt();
    y.ln();
    y.log2();
    y.log10();
    (y + 1).acosh();
    (x * 3).round() * y;
    x.to(DType::C128) * y;
    x.to(DType::F64);
    x.unchopped() * x.is_finite() + x.is_nan() * y;
};

pub const REDUCTIONS_AND_SCANS: &[Case] = cases! { |x, y|
    x.sum(0);
    x.sum(..);
    x.prod(1);
    x.prod(..);
    x.mean(1);
    x.mean((0, 1));
    x.var(1, 0);
    x.var(0, 1);
    x.std(1, 1);
    x.std(.., 0);
    x.norm(0);
    x.norm(..);
    x.cumsum(1);
    x.cumsum((1, 0));
    x.cumprod(0);
    x.cumprod(1);
    x.cumprod((0, 1));
    x.at((.., ..1)).prod(1);
    x.at((.., ..0)).sum(1) + x.at((.., ..0)).prod(1) * y.at((.., 0));
    expr!(|i, j, k = 5| x[i, j].expand(k).sum((j, k)).order(i));
    expr!(|i, j, k = 3| x[i, j].expand(k).prod(k).order(i, j));
};

pub const STRUCTURE: &[Case] = cases! { |x, y|
    x.flip((0, 1));
    x.roll(1, 1);
    expr!(|i, j| x[i, j].roll(j, i).order(i, j));
    x.at((1, -1));
    x.at((1.., ..-1));
    expr!(x[..;-1, 1..;2]);
    expr!(x[..., NewAxis, 1]);
    expr!(|i, j| x[i, j].order(j, i));
    expr!(|i, j| x[i, j].order((j, i)));
    expr!(|..rest| (x[rest] * y[rest]).order(rest));
    expr!(|i, j| x[i, j].index(j, 2).order(i));
    expr!(|i, j, k = 2| x[i, j].expand(k).order(i, k, j));
    expr!(|i, j, a = 2, b| x[i, j].split(j, (a, b)).order(b, i, a));
    expr!(|i, a = 2, b| (x[i, (a, b)] * y[i, (b, a)]).order((a, i), b));
    expr!(|i, j| (x[i, j] * j / size(i)).order(i, j));
    expr!(|i| x[.., 1..][i, i].order(i));
    x.transpose(0, 1);
    x.reshape([2, 3, 2]).permute((2, 0, 1));
    x.transpose(0, 1).reshape([2, 6]);
    x.as_strided([3, 3], [2, 1], 1);
    x.as_strided([2, 3], [0, -2], 9);
    cat((x, y), 0);
    cat((x.at((.., 1..)), y, x), 1);
    stack((x, y, x), 1);
    expr!(|a, b, c, j| cat(((x[a, j], a), (y[1..][b, j], b)), c).order(c, j));
    expr!(|i, j, s| stack((x[i, j], y[i, j]), s).order(j, s, i));
};

pub const GATHERS_AND_WINDOWS: &[Case] = cases! { |x, y|
    x.at(tensor![2, 0, 2, 2]);
    x.at((.., tensor![[3, 1], [1, 1]]));
    x.at(tensor![true, false, true]);
    expr!(|n| x[tensor![2, 0, 2][n], tensor![1, 3, 1][n]].order(n));
    expr!(|i| x[i, tensor![3, 0, 3][i]].order(i));
    expr!(|i, k = 9| x[i, wrap(k - 2)].order(i, k));
    expr!(|i, k = 9| x[i, clamp(k - 2)].order(i, k));
    expr!(|i, k = 9| x[i, pad(k - 2)].order(i, k));
    expr!(|n| x[wrap(tensor![-1, 7, 2][n]), clamp(tensor![-5, 9, 9][n])].order(n));
    expr!(|n, j| x[pad(tensor![-1, 1, 3, 1][n]), j].order(n, j));
    // Windows that overlap, that leave gaps, and that run backwards.
    expr!(|i, j, k = 2| x[i, j + k].order(i, j, k));
    expr!(|i, j| x[i, 3 * j].order(i, j));
    expr!(|i, j = 2, k = 2| x[i, 2 + j - 2 * k].order(i, j, k));
    expr!(|i, j, a, b| (x[i + a, j + b] * y[1.., 2..][a, b]).sum((a, b)).order(i, j));
    expr!(|i = 3, j = 4, a, b| (x[pad(i + a - 1), wrap(j + b - 1)] * y[a, b]).sum((a, b)).order(i, j));
};

pub const CONTRACTIONS: &[Case] = cases! { |x, y|
    x.matmul(y.transpose(0, 1));
    x.matmul(y.at(0));
    y.at((.., 0)).matmul(x);
    x.at(0).matmul(y.at(1));
    x.reshape([3, 2, 2]).matmul(y.at(0).reshape([2, 2]));
    x.conj().transpose(0, 1).matmul(x);
    einsum("ik,jk->ij", (x, y));
    einsum("ij,ij", (x, y));
    einsum("ij,kl->ljik", (x, y));
    einsum("ii", [x.at((.., 1..))]);
    einsum("ij,kj,kl->il", (x, y, x));
    expr!(|i, j, k| (x[i, k] * y[j, k] * 0.5).mean(k).order(i, j));
    expr!(|i, j, k| (x[i, k] - y[j, k]).abs().sum(k).order(i, j));
    expr!(|i, j, k| (x[i, k] - y[j, k]).square().sum(k).order(i, j));
};

pub const REAL_ONLY: &[Case] = cases! { |x, y|
    (x * 5) % y;
    (x * 5) % -y;
    (x * 5).div_floor(y) * x;
    x.maximum(y);
    x.minimum(y);
    x.maximum(0.3);
    x.clamp(-0.4, 0.5);
    x.clamp(-y, y);
    x.atan2(y);
    y.atan2(x);
    x.hypot(y);
    x.erf();
    x.relu();
    (x * 3).floor() * x;
    (x * 3).ceil() * x;
    (x * 3).trunc() * x;
    (x * 3).to(DType::I64) * x;
    complex(x, y);
    polar(y, x);
    (complex(x, y) * complex(y, 2)).exp().abs();
    x.max(1);
    x.min(0);
    x.max(..);
    x.argmax(0) * y + x.argmin(0) * x;
    x.gt(0.5).any(0) * y + x.gt(-0.5).all(0) * x;
    x.logsumexp(1);
    x.logsumexp(..);
    x.softmax(1);
    x.softmax((0, 1));
    x.log_softmax(0);
    expr!(|i, j| (x[i, j] + if j > i { f64::NEG_INFINITY } else { 0.0 }).softmax(j).order(i, j));
    expr!(|s, t, f| ((x[s, f] * y[t, f]).sum(f).softmax(t) * x[t, f]).sum(t).order(s, f));
    x.sort(1);
    x.sort((1, 0));
    x.argsort(1) * y;
    expr!(|i, j, k = 2| x[i, j].topk(j, k).0.order(i, k));
    expr!(|i, j| y[i, x[i, j].argmax(j)].order(i));
    expr!(|i, j, k| (x[i, k] + y[j, k]).min(k).order(i, j));
};

/// What is smooth where `x` is 0, though its usual formula divides by `x`.
pub const AT_ZEROS: &[Case] = cases! { |x, y|
    x.prod(1);
    x.prod(0);
    x.prod(..);
    x.cumprod(1);
    x.cumprod(0);
    (x * y).cumprod((0, 1));
    x.pow(2);
    x.pow(3) + x.pow(1) * y + x.pow(0);
};

//! Operands too large for the caches take paths of their own, which must give the values that small ones get.

use dimprec::prelude::*;
use dimprec_tests::{on_each_instruction_set, values};

const PART: usize = 250;

/// Compares `function` of a large matrix with the same on a few rows at a time. The rows have an odd length, so they
/// start at every alignment.
fn assert_as_in_parts(dtype: DType, function: fn(Expr) -> Expr) {
    let rows = (16_000 / dtype.size()).next_multiple_of(PART);
    let x = prec!(seed = 1 => dtype.randn([rows, 1003])).unwrap();
    on_each_instruction_set(|set| {
        let whole = dims!(|i| function(x[i]).order(i)).unwrap();
        for start in (0..rows).step_by(PART) {
            let part = dims!(|i| function(x[start..start + PART][i]).order(i));
            let differences = dims!((whole[start..start + PART] != part).sum(..)).unwrap();
            assert_eq!(differences.item::<i64>(), Ok(0), "rows from {start}, in {dtype} on {set}");
        }
    });
}

#[test]
fn arithmetic_in_each_width() {
    for dtype in [DType::BF16, DType::F16, DType::F32, DType::F64, DType::C64] {
        assert_as_in_parts(dtype, |x| expr!(x[1..] - 2 * x[..-1]));
    }
}

#[test]
fn functions_and_copies() {
    assert_as_in_parts(DType::F32, |x| x.floor());
    assert_as_in_parts(DType::C64, |x| expr!(x[1..] * x[..-1]));
    assert_as_in_parts(DType::F32, |x| expr!(|half = 2, k| x[1..][(half, k)].order((k, half))));
}

#[test]
fn rows_in_blocks() {
    assert_as_in_parts(DType::F32, |x| expr!(|k| (x[k] - x[k].max(k)).order(k)));
}

/// A scatter reads back what it has just written wherever an index repeats.
#[test]
fn a_scatter_into_a_large_result() {
    const LEN: usize = 1 << 21;
    let (x, ids) = (Tensor::zeros([4, LEN]).unwrap(), tensor![2, 2, 0]);
    let weights = Tensor::ones([3, LEN]).unwrap();
    let loss = |x: &[Expr]| expr!(|n, k| (x[0][ids[n], k] * weights[n, k]).sum((n, k)));
    for accumulate in [None, Some(Format::FP16)] {
        let (_, gradients) = prec!(accumulate = (accumulate) => grad(loss, &[&x])).unwrap();
        for extreme in [gradients[0].min(1), gradients[0].max(1)] {
            assert_eq!(values(extreme), [1.0, 0.0, 2.0, 0.0]);
        }
    }
}

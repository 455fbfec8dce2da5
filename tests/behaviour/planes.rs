//! Kernels that walk their outer loops themselves give the same values wherever threads cut those loops.

use dimprec::prelude::*;
use dimprec_tests::values;

use crate::on_threads;

const THREADS: [usize; 3] = [1, 2, 7];

/// Each element holds its position, modulo a prime that keeps sums exact.
fn numbered(shape: &[usize]) -> Tensor {
    Tensor::from_vec((0..shape.iter().product()).map(|position| number(position) as f32).collect(), shape).unwrap()
}

fn number(position: usize) -> f64 {
    (position % 10_007) as f64
}

#[test]
fn copies_of_small_tiles() {
    // Prime sizes, so that a thread's share starts and ends in the middle of each loop.
    let [a, b, c, d, e] = [11, 37, 53, 7, 9];
    let x = numbered(&[a, b, c, d + 1, e + 1]);
    let mut want = Vec::new();
    for (k, j) in (0..c).flat_map(|k| (0..b).map(move |j| (k, j))) {
        for (i, l) in (0..a).flat_map(|i| (0..d).map(move |l| (i, l))) {
            want.extend((0..e).map(|m| number((((i * b + j) * c + k) * (d + 1) + l) * (e + 1) + m)));
        }
    }
    for threads in THREADS {
        let copy = || {
            dims!(|i, j, k, l = d, m = e| x[i, j, k, l + 0, m + 0].order(k, j, i, l, m))
                .and_then(|view| view.contiguous())
        };
        assert!(values(on_threads(threads, copy)) == want, "on {threads} threads");
    }
}

#[test]
fn short_sums_down_columns() {
    let [a, b, c, terms, len] = [5, 13, 29, 9, 70];
    let x = numbered(&[a, b, c, terms, len]);
    let mut want = Vec::new();
    for (k, j, i) in (0..c).flat_map(|k| (0..b).flat_map(move |j| (0..a).map(move |i| (k, j, i)))) {
        let first = ((i * b + j) * c + k) * terms * len;
        want.extend((0..len).map(|f| (0..terms).map(|s| number(first + s * len + f)).sum::<f64>()));
    }
    for threads in THREADS {
        let sums = on_threads(threads, || dims!(|i, j, k, s, f| x[i, j, k, s, f].sum(s).order(k, j, i, f)));
        assert!(values(sums) == want, "on {threads} threads");
    }
}

#[test]
fn sums_of_picked_rows() {
    let [rows, len, a, b, terms] = [101, 70, 31, 47, 67];
    let table = numbered(&[rows, len]);
    let picks: Vec<i64> = (0..a * b * terms).map(|position| (position * position % rows) as i64).collect();
    let ids = Tensor::from_vec(picks.clone(), [a, b, terms]).unwrap();
    let mut want = Vec::new();
    for (j, i) in (0..b).flat_map(|j| (0..a).map(move |i| (j, i))) {
        let bag = &picks[(i * b + j) * terms..][..terms];
        want.extend((0..len).map(|f| bag.iter().map(|&row| number(row as usize * len + f)).sum::<f64>()));
    }
    for threads in THREADS {
        let sums = on_threads(threads, || dims!(|i, j, s, f| table[ids[i, j, s], f].sum(s).order(j, i, f)));
        assert!(values(sums) == want, "on {threads} threads");
    }
}

//! `units.npz`, bit for bit.

use std::collections::BTreeMap;

use dimprec::prelude::*;
use dimprec_tests::{is_same, on_each_instruction_set, values};

pub fn check(arrays: &BTreeMap<String, Tensor>) {
    let sets: Vec<&str> = arrays.keys().filter_map(|name| name.strip_suffix("-d")).collect();
    assert!(!sets.is_empty(), "there are no sums");
    for set in sets {
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|part| &arrays[&format!("{set}-{part}")]);
        let [source, unit, format, total] = set.split('-').collect::<Vec<_>>()[..] else { panic!("{set} is no set") };
        let promote = if source == "promoted" { "128" } else { "off" };
        let settings = format!("factors = {format}, unit = {unit}, accumulate = {total}, promote = {promote}");
        let (settings, want) = (settings.parse::<Settings>().unwrap(), values(d));
        on_each_instruction_set(|instructions| {
            let dots = settings.scope(|| expr!(|n, k| (a[n, k] * b[n, k]).sum_from(c[n], k).order(n)));
            let matrix = settings.scope(|| dims!(|n, m, k| (a[n, k] * b[m, k]).sum_from(c[n], k).order(n, m)));
            for got in [values(dots), values(expr!(|n| matrix[n, n].order(n)))] {
                let wrong: Vec<usize> = (0..want.len()).filter(|&n| !is_same(got[n], want[n])).collect();
                assert!(wrong.is_empty(), "on {instructions}, these sums of {set} are wrong: {wrong:?}");
            }
        });
    }
}

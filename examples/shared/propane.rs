//! The chemical equilibrium of propane burning in air, after the MINPACK-2 problem, with every constant 1.

use dimprec::prelude::*;

/// The residuals at ten product amounts and their total.
///
/// # Panics
/// Unless there are eleven unknowns.
pub fn residuals(unknowns: &[Expr]) -> Vec<Expr> {
    let [n1, n2, n3, n4, n5, n6, n7, n8, n9, n10, total] = unknowns else { panic!("there are eleven unknowns") };
    let s = expr!((40 / total).sqrt());
    vec![
        expr!(n1 + n4 - 3),
        expr!(2 * n1 + n2 + n4 + n7 + n8 + n9 + 2 * n10 - 10),
        expr!(2 * n2 + 2 * n5 + n6 + n7 - 8),
        expr!(2 * n3 + n9 - 40),
        expr!(n2 * n4 - n1 * n5),
        expr!((n2 * n4).sqrt() - n1.sqrt() * s * n6),
        expr!((n1 * n2).sqrt() - n4.sqrt() * n7 * s),
        expr!(n1 - n4 * n8 * 40 / total),
        expr!(n1 * n3.sqrt() - n4 * n9 * s),
        expr!(n1.square() - n4.square() * n10 * 40 / total),
        expr!(total - n1 - n2 - n3 - n4 - n5 - n6 - n7 - n8 - n9 - n10),
    ]
}

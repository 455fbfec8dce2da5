//! What a newcomer gets wrong, where only the run can tell; and what must still compile beside the compile errors.

use dimprec::convert::IntoExpr;
use dimprec::prelude::*;
use dimprec_tests::{assert_error, values};

#[test]
fn a_quotient_in_an_index_suggests_braces() -> Result<()> {
    let (x, n, k) = (Tensor::arange(0, 9, 1)?, 7, 2);
    assert_error!(dims!(|i = 2| x[i + n / k].order(i)), DType, "{ n / k }");
    assert_eq!(values(dims!(|i = 2| x[i + { n / k }].order(i))?), [3.0, 4.0]);
    Ok(())
}

#[test]
fn max_with_a_number_suggests_maximum() {
    let a = tensor![1.0, -1.0];
    assert_error!(dims!(|i| a[i].max(0).order(i)), BadAxis, "`maximum`");
}

#[test]
fn a_method_of_ones_own_may_have_another_librarys_name() -> Result<()> {
    trait Mine {
        fn log(&self) -> Expr;
    }
    impl Mine for Expr {
        fn log(&self) -> Expr {
            self.log2()
        }
    }
    fn same<T: IntoExpr>(x: T) -> T {
        x
    }
    let a = tensor![8.0];
    assert_eq!(values(dims!(|i| same(a[i]).log().order(i))?), [3.0]);
    Ok(())
}

#[test]
fn extreme_values_print_with_exponents() -> Result<()> {
    let x = Tensor::from(vec![1e-300, -2.5e9, 0.25, 0.0, f64::INFINITY]);
    assert_eq!(x.to_string(), "[1e-300, -2.5e9, 0.25, 0, inf], dtype=F64");
    let halves = tensor![0.3337].to(DType::F16).eval()?;
    assert_eq!(format!("{halves:.3} {halves:.1e}"), "[0.334], dtype=F16 [3.3e-1], dtype=F16");
    assert_eq!(format!("{:.1}", tensor![true]), "[true], dtype=Bool");
    assert_eq!(complex(x.at(0), 1).eval()?.to_string(), "1e-300+1e0i, dtype=C128");
    assert_error!(x.get::<f64>(5), OutOfBounds);
    Ok(())
}

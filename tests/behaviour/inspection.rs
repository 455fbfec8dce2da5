//! `explain`, `audit` and `sweep`.

use dimprec::prelude::*;
use dimprec_tests::{assert_error, uniform};

#[test]
fn explain_shows_what_is_stored() -> Result<()> {
    let (a, q) = (Tensor::zeros([1024, 128])?, Tensor::zeros([8192, 64])?);
    let distances = expr!(|i, j, k| (a[i, k] - a[j, k]).abs().sum(k).order(i, j)).explain();
    assert_eq!((distances.steps.len(), distances.temporary_bytes), (1, 0));
    let kernel = expr!(|i, j, k| (a[i, k] * a[j, k]).sin().sum(k).order(i, j)).explain();
    assert!(kernel.temporary_bytes <= 1024 * 128 * 4, "{kernel}");
    let attention = expr!(|s, t, f| ((q[s, f] * q[t, f]).sum(f).softmax(t) * q[t, f]).sum(t).order(s, f)).explain();
    assert!(
        attention.temporary_bytes < 8192 * 8192 * 4 / 30 && attention.to_string().contains("matrix product"),
        "{attention}"
    );
    assert!(a.transpose(0, 1).explain().steps.is_empty());
    assert!((&a + &q).explain().to_string().contains("do not broadcast"));
    Ok(())
}

/// Gives the line of its product.
fn squared(x: Expr) -> (Expr, u32) {
    (expr!(x * x), line!())
}

#[test]
fn audit_names_the_first_overflow_inside_a_helper() -> Result<()> {
    let x = tensor![1.0, 300.0];
    let (audit, line) = prec!(chop = fp16 => {
        let (square, line) = squared(&x + 1);
        ((square + 1).sum(0).audit()?, line)
    });
    let first = audit.first_overflow().unwrap();
    assert_eq!(
        (first.location.line(), first.location.file(), first.operation, first.overflows),
        (line, file!(), "*", 1)
    );
    assert!(audit.to_string().contains(&format!("first overflow: * at {}:{line}", file!())), "{audit}");
    Ok(())
}

#[test]
fn audit_names_an_underflow() -> Result<()> {
    let (x, line) = (tensor![1.0, 2.0, 3.0], line!() + 3);
    let expression = prec!(chop = e4m3 => expr!({
        let small = x / 64;
        let tiny = small * small;
        tiny * 64
    }));
    let audit = expression.audit()?;
    let underflows: Vec<_> =
        audit.rows.iter().filter(|row| row.underflows > 0).map(|row| (row.location.line(), row.underflows)).collect();
    assert_eq!((underflows, audit.worst().unwrap().location.line()), (vec![(line, 2)], line));
    Ok(())
}

#[test]
fn audit_names_a_cancellation_by_what_it_inherits() -> Result<()> {
    let (x, line) = (Tensor::from(uniform(100, 1) + 20.0), line!() + 4);
    let variance = prec!(chop = fp16 => expr!(|i| {
        let mean = x[i].mean(i);
        let mean_square = (x[i] * x[i]).mean(i);
        let difference = mean_square - mean * mean;
        difference.sqrt()
    }));
    let audit = variance.audit()?;
    let worst = audit.worst().unwrap();
    assert_eq!((worst.location.line(), worst.operation, worst.added), (line, "-", 0.0), "{audit}");
    assert!(worst.inherited > 0.05 && audit.rows[..audit.rows.len() - 2].iter().all(|row| row.total < 1e-3), "{audit}");
    Ok(())
}

#[test]
fn audit_sees_an_accumulator_stall() -> Result<()> {
    let audit = prec!(accumulate = e4m3 => Tensor::ones(100)?.sum(0)).audit()?;
    assert_eq!(
        audit.rows.iter().map(|row| (row.operation, row.added, row.inherited)).collect::<Vec<_>>(),
        [("sum", 0.84, 0.0)]
    );
    Ok(())
}

#[test]
fn sweep_measures_each_chop() -> Result<()> {
    let x = tensor![17.0, 600.0];
    let table = sweep([Format::FP16, Format::E4M3], || &x * 1)?;
    assert_eq!(
        table.to_string(),
        "chop  relative error  max error  not finite\nfp16               0          0           0\ne4m3          5.9e-2      1.0e0           1\n"
    );
    let early = &x * 1;
    assert_error!(sweep([Format::FP16], || early.clone()), Invalid, "nothing under the chop");
    Ok(())
}

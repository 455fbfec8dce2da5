//! The thread-local stack of settings.

use dimprec::Constants;
use dimprec::prelude::*;
use dimprec_tests::values;
use rayon::prelude::*;

fn chop() -> Option<Chop> {
    Precision::current().chop()
}

#[test]
fn an_inner_scope_changes_only_its_own_keys() {
    prec!(chop = fp16, round = up, dtype = f64 => {
        assert_eq!(prec!(chop = e4m3, saturate = true => (chop(), DType::current())), (Some(Chop::new(Format::E4M3).rounding(Rounding::Up).saturate(true)), DType::F64));
        assert_eq!(prec!(round = odd, chop = (Chop::new(Format::BF16)) => chop()), Some(Chop::new(Format::BF16).rounding(Rounding::Odd)));
        assert_eq!(prec!(chop = off => chop()), None);
        assert_eq!(chop(), Some(Chop::new(Format::FP16).rounding(Rounding::Up)));
    });
    assert_eq!((chop(), DType::current()), (None, DType::F32));
}

#[test]
fn constants_are_exact_until_a_scope_rounds_them() {
    let constants = || Precision::current().constants();
    prec!(constants = rounded => {
        assert_eq!(prec!(chop = fp16 => constants()), Constants::Rounded);
        assert_eq!(prec!(constants = exact => constants()), Constants::Exact);
        assert_eq!(prec!(constants = (Constants::Exact) => constants()), Constants::Exact);
    });
    assert_eq!(constants(), Constants::Exact);
}

#[test]
fn a_scope_ends_on_every_way_out() {
    fn leaves(early: bool) -> Result<()> {
        prec!(chop = fp16 => {
            if early {
                return Ok(());
            }
            Tensor::from_vec(vec![1.0], [2])?;
        });
        panic!("the error did not leave the function")
    }
    assert_eq!((leaves(true).is_ok(), chop()), (true, None));
    assert_eq!((leaves(false).is_err(), chop()), (true, None));
    assert_eq!(
        (std::panic::catch_unwind(|| prec!(chop = fp16 => panic!("on purpose"))).is_err(), chop()),
        (true, None)
    );
}

#[test]
fn an_operation_takes_the_settings_where_it_is_written() {
    let x = tensor![16.0];
    let (rounded, plain) = (prec!(chop = e4m3 => &x + 1), &x + 1);
    assert_eq!((values(rounded), prec!(chop = e4m3 => values(plain))), (vec![16.0], vec![17.0]));
    assert_eq!(values(dims!(|i| (prec!(chop = e4m3 => x[i] + 1) + 0.5).order(i))), [16.5]);
    let mut y = x.clone();
    dims!(|i| prec!(chop = e4m3, round = up => y[i] += 1)).unwrap();
    assert_eq!(values(y), [18.0]);
}

#[test]
fn threads_see_only_their_own_scopes() {
    let precision = prec!(chop = fp16 => {
        assert_eq!(std::thread::spawn(chop).join().unwrap(), None);
        Precision::current()
    });
    assert_eq!(std::thread::spawn(move || precision.scope(chop)).join().unwrap(), Some(Format::FP16.into()));
}

#[test]
fn tasks_share_a_tensor_and_a_dim_and_leak_no_settings() {
    dims!(let n);
    let (x, formats) = (Tensor::full(400_000, 1.3).unwrap(), [None, Some(Format::E4M3), Some(Format::BF16)]);
    crate::on_threads(5, || {
        (0..120).into_par_iter().with_max_len(1).for_each(|task| {
            // This thread may be inside another task's scope, waiting for that one's kernel.
            assert_eq!(chop(), None);
            let format = formats[task % 3];
            let got = values(prec!(chop = (format) => dims!((x[n] * 1).max(n))));
            assert_eq!(got, [f64::from(format.map_or(1.3, |format| Chop::new(format).apply(1.3f32)))]);
        });
    });
}

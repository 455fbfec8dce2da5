//! Constructors, with NumPy's and PyTorch's values.

use dimprec::prelude::*;
use dimprec_tests::{assert_close, assert_error, values};

#[test]
fn floats_take_the_default_dtype_and_integers_do_not() -> Result<()> {
    let floats = || {
        [
            Tensor::empty(1),
            Tensor::full(1, 2),
            Tensor::eye(1),
            Tensor::randn(1),
            Tensor::arange(0.0, 1.0, 1.0),
            Tensor::hann(1),
            Ok(tensor![1.0]),
        ]
    };
    assert!(floats().iter().flatten().all(|tensor| tensor.dtype() == DType::F32));
    assert!(prec!(dtype = bf16 => floats()).iter().flatten().all(|tensor| tensor.dtype() == DType::BF16));
    let integers = prec!(dtype = f64 => [Tensor::randperm(1)?, Tensor::arange(0, 1, 1)?, Tensor::tril_indices(1, 1, 0)?, tensor![1]]);
    assert!(integers.iter().all(|tensor| tensor.dtype() == DType::I64));
    assert_error!(set_default_dtype(DType::I32), DType);
    Ok(())
}

#[test]
fn ranges_and_matrices() {
    assert_eq!(values(Tensor::arange(5, -1, -2)), [5.0, 3.0, 1.0]);
    assert_eq!(values(Tensor::arange(0.0, 1.0, 0.25)), [0.0, 0.25, 0.5, 0.75]);
    assert_eq!(values(prec!(chop = e2m1 => DType::F64.linspace(0.1, 0.7, 3))), [0.1, 0.1 + (0.7 - 0.1) / 2.0, 0.7]);
    assert_eq!(
        (values(Tensor::linspace(2, 3, 1)), values(Tensor::logspace(0, 2, 3))),
        (vec![2.0], vec![1.0, 10.0, 100.0])
    );
    assert_eq!(values(DType::U8.eye(2)), [1.0, 0.0, 0.0, 1.0]);
    assert_eq!(values(Tensor::tril_indices(3, 2, -1)), [1.0, 2.0, 2.0, 0.0, 0.0, 1.0]);
    assert_eq!(values(Tensor::triu_indices(3, 3, 1)), [0.0, 0.0, 1.0, 1.0, 2.0, 2.0]);
    assert_error!(Tensor::arange(0, 1, 0), Invalid);
    assert_error!(DType::U8.full(1, 256), Arithmetic);
    assert_error!(Tensor::from_vec(vec![1.0], [2]), ShapeMismatch);
}

#[test]
fn windows_and_frequencies() {
    let (numpy, double) = (Tensor::load_all(crate::file("windows.npz")).unwrap(), DType::F64);
    let ours = [
        double.bartlett(8),
        double.blackman(8),
        double.fftfreq(7, 0.1),
        double.hamming(7),
        double.hann(8),
        double.kaiser(9, 12),
        double.rfftfreq(8, 0.1),
    ];
    assert_eq!(ours.len(), numpy.len());
    ours.into_iter().zip(numpy.values()).for_each(|(ours, numpy)| assert_close(ours, values(numpy), 1e-14));
    assert_eq!([Tensor::hann(1), Tensor::kaiser(1, 5), Tensor::bartlett(1)].map(values), [[1.0]; 3]);
}

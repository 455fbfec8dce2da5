//! Writing into tensors, arrays and slices.

use dimprec::ndarray::{Array2, array, s};
use dimprec::prelude::*;
use dimprec_tests::{assert_error, values};

#[test]
fn the_right_side_sees_the_old_values() -> Result<()> {
    let (mut tensor, mut array) = (tensor![[1, 2], [3, 4]], array![[1, 2], [3, 4]]);
    dims!(|i, j| tensor[i, j] = tensor[j, i])?;
    dims!(|i, j| array[i, j] = array[j, i])?;
    assert_eq!((values(&tensor), array), (vec![1.0, 3.0, 2.0, 4.0], array![[1, 3], [2, 4]]));
    let mut shifted = vec![1.0, 2.0, 3.0];
    dims!(shifted[1..] += shifted[..-1])?;
    assert_eq!(shifted, [1.0, 3.0, 5.0]);
    Ok(())
}

#[test]
fn a_write_is_in_place_unless_another_tensor_would_see_it() -> Result<()> {
    let mut x = Tensor::ones([40, 40])?;
    let address = x.view::<f32>()?.as_ptr();
    dims!(|i, j| {
        let column = x[i, 0];
        x[i, j] += column * x[0, j]
    })?;
    assert_eq!(x.view::<f32>()?.as_ptr(), address);
    let view = dims!(x[0])?;
    x.fill(7)?;
    assert_eq!((values(view), values(x.min(..))), (vec![2.0; 40], vec![7.0]));
    let mut repeated = dims!(|i = 2| tensor![1, 2].expand(i).order(i))?;
    dims!(repeated[0, 0] = 9)?;
    assert_eq!(values(repeated), [9.0, 2.0, 1.0, 2.0]);
    Ok(())
}

#[test]
fn every_kind_of_target() -> Result<()> {
    fn double(x: &mut Tensor, y: &mut [f32]) -> Result<()> {
        dims!(*x *= 2)?;
        dims!(|i| y[i] = x[i])
    }
    struct Model {
        weights: Vec<Tensor>,
        step: Tensor,
    }
    let (mut x, mut y, mut a) = (tensor![1.0, 2.0], [0.0; 2], Array2::<f64>::zeros((2, 3)));
    double(&mut x, &mut y)?;
    let mut corner = a.slice_mut(s![..;-1, 1..]);
    dims!(|i, j| corner[i][j] = 10 * i + y[j])?;
    dims!(|i| a.column_mut(0)[i] -= i + 1)?;
    assert_eq!(a, array![[-1.0, 12.0, 14.0], [-2.0, 2.0, 4.0]]);
    let mut model = Model { weights: vec![x.clone(), x], step: tensor![2.0, 8.0] };
    dims!(|i| model.weights[1][i] /= model.step[i])?;
    assert_eq!(model.weights.iter().map(values).collect::<Vec<_>>(), [[2.0, 4.0], [1.0, 0.5]]);
    Ok(())
}

#[test]
fn repeated_targets_accumulate_or_keep_the_last() -> Result<()> {
    let (ids, x) = ([1, 0, 1], [2.0, 4.0, 8.0]);
    for dtype in [DType::F16, DType::F32, DType::F64, DType::C64] {
        let mut targets = vec![dtype.ones(2)?; 5];
        dims!(|n| targets[0][ids[n]] = x[n])?;
        dims!(|n| targets[1][ids[n]] += x[n])?;
        dims!(|n| targets[2][ids[n]] -= x[n])?;
        dims!(|n| targets[3][ids[n]] *= x[n])?;
        dims!(|n| targets[4][ids[n]] /= x[n])?;
        assert_eq!(
            values(stack(&targets, 0).re()),
            [4.0, 8.0, 5.0, 11.0, -3.0, -9.0, 4.0, 16.0, 0.25, 0.0625],
            "{dtype}"
        );
    }
    let mut full = vec![0.0; 4];
    dims!(|i, k = 2| full[i + k] += x[i])?;
    assert_eq!(full, [2.0, 6.0, 12.0, 8.0]);
    dims!(|i = 3, k = 2| full[i + k] = i)?;
    assert_eq!(full, [0.0, 1.0, 2.0, 2.0]);
    Ok(())
}

#[test]
fn masks_diagonals_packs_and_chains() -> Result<()> {
    let (mut x, order) = (tensor![[1, -2], [-3, 4]], [1, 0]);
    dims!(x[x < 0] = 0)?;
    dims!(|i| x[i, i] += 10)?;
    dims!(x[order][0, 0] = 7)?;
    assert_eq!(values(&x), [11.0, 0.0, 7.0, 14.0]);
    let mut flat = [0; 4];
    dims!(|i, j| flat[(j, i)] = x[i, j])?;
    assert_eq!(flat, [11, 7, 0, 14]);
    Ok(())
}

#[test]
fn a_failed_assignment_writes_nothing() {
    let (mut bytes, ids, divisors) = (vec![200u8; 3], [0, 1, 3], [1, 1, 0]);
    assert_error!(dims!(|n| bytes[ids[n]] = 0), OutOfBounds);
    assert_error!(dims!(|n| bytes[n] += 28 * n), Arithmetic, "256 does not fit in U8");
    assert_error!(dims!(|n = 3| bytes[clamp(n - 1)] += 28), Arithmetic, "256");
    assert_error!(dims!(|n| bytes[n] = 5 % divisors[n]), Arithmetic, "division by zero");
    assert_error!(dims!(|n| bytes[n] /= 2), DType, "to(DType::U8)");
    assert_error!(dims!(|n = 3| bytes[pad(n)] = 1), Invalid, "`pad`");
    assert_error!(dims!(bytes[..2] = ids), ShapeMismatch);
    assert_eq!(bytes, [200; 3]);
    assert_error!(tensor![1.0].fill(Complex::new(0.0, 1.0)), DType);
    assert_error!(tensor![1].copy_from(Dim::sized("k", 1)), ExtraDim, "`k`");
}

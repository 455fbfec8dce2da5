//! What the sparse cases do not cover: errors, batches and the other methods.

use dimprec::prelude::*;
use dimprec_tests::{assert_error, values};

#[test]
fn corners() -> Result<()> {
    dims!(let i = 3, j = 3);
    let (identity, ones) = (SparseTensor::new(&i, &i, None)?, SparseTensor::new(&i, &j, None)?);
    let twice = (&identity + &identity)?;
    assert_eq!((twice.stored_len(), twice.out() == twice.primal(), twice.out() == [i.clone()]), (1, true, false));
    assert_eq!(twice.to_string(), "out [i=3 delta], primal [i=3 delta], values 2, dtype=F32");
    assert_eq!(values((&ones * &ones)?.dense()), [3.0; 9]);
    assert_eq!((identity.add_cost(&ones)?, values(ones.zeros_like()?.dense())), (9, vec![0.0; 9]));
    assert_eq!(values(ones.scale(&j)?.transpose().dense()), [0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 2.0, 2.0, 2.0]);
    Ok(())
}

#[test]
fn other_dims_batch_a_map_and_a_chop_is_carried() -> Result<()> {
    dims!(let n, i);
    let entries = tensor![[1.0, 2.0], [3.0, 5.0]].chopped(Format::E4M3)?;
    let diagonal = SparseTensor::new(&i, &i, dims!(entries[n, i])?)?;
    let squared = (&diagonal * &diagonal)?;
    assert_eq!(values(squared.dense()?.order(&n)), [1.0, 0.0, 0.0, 4.0, 9.0, 0.0, 0.0, 24.0]);
    Ok(())
}

#[test]
fn errors_name_the_axes() -> Result<()> {
    dims!(let i = 2, j = 3, unsized_axis);
    let map = SparseTensor::new(&i, &j, None)?;
    assert_error!(SparseTensor::new((&i, &i), (), None), BadAxis, "`i` twice");
    assert_error!(SparseTensor::new(&unsized_axis, (), None), UnboundDim, "unsized_axis");
    assert_error!(map.with_values(tensor![1.0, 2.0]), ShapeMismatch, "[2]", "i=2");
    assert_error!(&map * &map, ShapeMismatch, "[j=3]", "[i=2]");
    assert_error!(&map + &map.transpose(), ShapeMismatch, "out axes");
    Ok(())
}

//! Affine reads with windows, strides and borders, and their gradients, against loops over every index.

use dimprec::prelude::*;
use dimprec::{Item, clamp, pad, wrap};
use dimprec_tests::{assert_close, values};

#[derive(Clone, Copy, Debug)]
enum Border {
    Inside,
    Wrap,
    Clamp,
    Pad,
}

/// `offset + Σ step × dim` on an axis of length `len`. The dims are numbered.
#[derive(Debug)]
struct Index {
    len: usize,
    offset: i64,
    terms: Vec<(i64, usize)>,
    border: Border,
}

impl Index {
    fn random(sizes: &mut Vec<usize>, random: &mut fastrand::Rng) -> Self {
        let mut terms = Vec::new();
        for term in 0..random.usize(1..=2) + usize::from(random.u8(..8) == 0) {
            // Now and then a dim moves two axes.
            if sizes.is_empty() || term > 0 || random.u8(..8) > 0 {
                sizes.push(random.usize(1..if term == 0 { 9 } else { 4 }));
            }
            terms.push(([1, 1, 1, 1, -1, -1, 2, 3, -2, 40][random.usize(..10)], sizes.len() - 1));
        }
        let ends = terms.iter().map(|&(step, dim)| step * (sizes[dim] as i64 - 1));
        let (below, above) = (ends.clone().map(|end| end.min(0)).sum::<i64>(), ends.map(|end| end.max(0)).sum::<i64>());
        let border = [Border::Inside, Border::Wrap, Border::Clamp, Border::Pad][random.usize(..4)];
        let (len, offset) = match border {
            Border::Inside => ((above - below) as usize + random.usize(2..4), random.i64(0..2) - below),
            _ if random.bool() => (sizes[terms[0].1], random.i64(-2..3) - below),
            _ => (random.usize(1..12), random.i64(-14..14)),
        };
        Self { len, offset, terms, border }
    }

    fn item(&self, dims: &[Dim]) -> Item {
        let index = self.terms.iter().fold(Expr::from(self.offset), |sum, &(step, dim)| sum + &dims[dim] * step);
        match self.border {
            Border::Inside => Item::of(index),
            Border::Wrap => wrap(index),
            Border::Clamp => clamp(index),
            Border::Pad => pad(index),
        }
    }

    fn place(&self, at: &[usize]) -> Option<usize> {
        let index = self.offset + self.terms.iter().map(|&(step, dim)| step * at[dim] as i64).sum::<i64>();
        let len = self.len as i64;
        let place = match self.border {
            Border::Wrap => index.rem_euclid(len),
            Border::Clamp => index.clamp(0, len - 1),
            Border::Inside | Border::Pad => index,
        };
        (0..len).contains(&place).then_some(place as usize)
    }
}

fn whole_numbers(shape: &[usize], random: &mut fastrand::Rng) -> Result<Tensor> {
    let numbers = (0..shape.iter().product()).map(|_| f64::from(random.i8(-4..5))).collect();
    Tensor::from_vec(numbers, shape)
}

/// For each entry of a read, in row-major order, the element of the source that it reads.
fn places(indices: &[Index], sizes: &[usize]) -> Vec<Option<usize>> {
    let place = |mut number: usize| {
        let mut at = vec![0; sizes.len()];
        for (index, size) in at.iter_mut().zip(sizes).rev() {
            (*index, number) = (number % size, number / size);
        }
        indices.iter().try_fold(0, |flat, index| Some(flat * index.len + index.place(&at)?))
    };
    (0..sizes.iter().product()).map(place).collect()
}

#[test]
fn random_reads_and_their_gradients_match_loops() -> Result<()> {
    for seed in 0..600 {
        let (mut random, mut sizes) = (fastrand::Rng::with_seed(seed), Vec::new());
        let indices: Vec<Index> = (0..random.usize(1..=3)).map(|_| Index::random(&mut sizes, &mut random)).collect();
        let shape: Vec<usize> = indices.iter().map(|index| index.len).collect();
        if shape.iter().product::<usize>() > 20_000 {
            continue;
        }
        let dims: Vec<Dim> = sizes.iter().map(|&size| Dim::sized("d", size)).collect();
        let read = |x: &Expr| x.at(indices.iter().map(|index| index.item(&dims)).collect::<Vec<_>>());
        let (x, weights) = (whole_numbers(&shape, &mut random)?, whole_numbers(&sizes, &mut random)?);
        let (places, own) = (places(&indices, &sizes), values(&x));
        let want: Vec<f64> = places.iter().map(|place| place.map_or(0.0, |place| own[place])).collect();
        let computed = if random.bool() { x.expr() } else { x.flip(0).eval()?.flip(0) * 1 };
        assert_eq!(values(read(&computed).order(&dims[..])), want, "seed {seed}: {indices:?}");

        let mut gradient = vec![0.0; own.len()];
        for (place, weight) in places.iter().zip(values(&weights)) {
            place.iter().for_each(|&place| gradient[place] += 2.0 * weight);
        }
        let bound = weights.at(dims.iter().map(Item::of).collect::<Vec<_>>());
        let variable = x.variable();
        let losses = [
            (read(&variable) * &bound).sum(&dims[..]) * 2,
            ((read(&variable) * 2).order(&dims[..]) * &weights).sum(..),
        ];
        let loss = &losses[random.usize(..2)];
        // Small whole numbers are exact in each of these.
        let got = match random.u8(..4) {
            0 => prec!(chop = fp32 => loss.gradient(&variable)),
            1 => prec!(accumulate = fp32 => loss.gradient(&variable)),
            _ => loss.gradient(&variable),
        };
        assert_eq!(values(got), gradient, "seed {seed}: the gradient of {indices:?} over {sizes:?}");

        // An element that nothing reads has no gradient, whatever its slope is.
        let marked = (0..own.len()).map(|place| if places.contains(&Some(place)) { 1.0 } else { 0.0 });
        let roots = Tensor::from_vec(marked.collect(), &shape[..])?.variable();
        let got = values((read(&roots.sqrt()) * &bound).sum(&dims[..]).gradient(&roots) * 4);
        assert_eq!(got, gradient, "seed {seed}: the masked gradient of {indices:?} over {sizes:?}");
    }
    Ok(())
}

#[test]
fn the_reads_of_a_periodic_stencil_share_one_copy() -> Result<()> {
    let (shape, mut random) = ([23, 19, 37], fastrand::Rng::with_seed(0));
    let x = whole_numbers(&shape, &mut random)?;
    let stencil = expr!(|i, j, k| {
        let along = x[wrap(i + 1), j, k] + x[wrap(i - 1), j, k] + x[i, wrap(j + 1), k] + x[i, wrap(j - 1), k];
        (along + x[i, j, wrap(k + 1)] + x[i, j, wrap(k - 1)] - 6 * x[i, j, k]).order(i, j, k)
    });
    assert!(stencil.explain().temporary_bytes < 2 * x.len() * x.dtype().size());
    let own = values(&x);
    let want = (0..own.len()).map(|place| {
        let around = [(19 * 37, 23), (37, 19), (1, 37)].map(|(stride, len): (usize, usize)| {
            let index = place / stride % len;
            [1, len - 1].map(|shift| own[place - index * stride + (index + shift) % len * stride])
        });
        around.as_flattened().iter().sum::<f64>() - 6.0 * own[place]
    });
    assert_close(stencil, want, 0.0);
    Ok(())
}

#[test]
fn the_gradient_of_a_convolution_is_a_convolution() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(0);
    for stride in [1, 2] {
        let (len, out) = (13, 13usize.div_ceil(stride));
        let x = whole_numbers(&[6, len, len], &mut random)?.variable();
        let (w, g) = (whole_numbers(&[5, 6, 3, 3], &mut random)?, whole_numbers(&[5, out, out], &mut random)?);
        let loss = expr!(|o, c, i, j, k, l| {
            let y = (w[o, c, k, l] * x[c, pad(stride * i + k - 1), pad(stride * j + l - 1)]).sum((c, k, l));
            (y * g[o, i, j]).sum((o, i, j))
        });
        let gradient = loss.gradient(&x);
        assert!(gradient.explain().steps.iter().all(|step| step.kind != "scatter"));
        let (w, g, mut want) = (w.view::<f64>()?, g.view::<f64>()?, vec![0.0; 6 * len * len]);
        for (at, weight) in w.indexed_iter() {
            for (i, j) in (0..out * out).map(|place| (place / out, place % out)) {
                let (row, column) = (stride * i + at[2], stride * j + at[3]);
                if (1..=len).contains(&row) && (1..=len).contains(&column) {
                    want[(at[1] * len + row - 1) * len + column - 1] += weight * g[[at[0], i, j]];
                }
            }
        }
        assert_close(gradient, want, 0.0);
    }
    Ok(())
}

//! Index notation. A name with `_` after it is the same values, for the naive loop.

use DType::{F32, F64};
use dimprec::prelude::*;

use crate::{Workload, normal, sum, table, with_values};

table!(
    matmul,
    small_batched_matmul,
    four_index_transform,
    attention,
    softmax,
    layer_norm,
    bias_gelu,
    l1_distances,
    n_body,
    stencil,
    pixel_shuffle,
    embedding_bag,
    scatter_add,
    tiny_call,
    long_attention,
    copy
);

fn matmul() -> Result<Workload> {
    let ((a, a_), (b, b_)) = (normal(F32, [1024, 1024])?, normal(F32, [1024, 1024])?);
    let naive = move |at: &[usize]| sum(1024, |k| a_[[at[0], k]] * b_[[k, at[1]]]);
    Ok(Workload::new(1e-4, naive, move || dims!(|i, j, k| (a[i, k] * b[k, j]).sum(k).order(i, j))))
}

fn small_batched_matmul() -> Result<Workload> {
    let ((a, a_), (b, b_)) = (normal(F32, [16384, 8, 8])?, normal(F32, [16384, 8, 8])?);
    let naive = move |at: &[usize]| sum(8, |k| a_[[at[0], at[1], k]] * b_[[at[0], k, at[2]]]);
    Ok(Workload::new(1e-5, naive, move || dims!(|n, i, j, k| (a[n, i, k] * b[n, k, j]).sum(k).order(n, i, j))))
}

fn four_index_transform() -> Result<Workload> {
    let ((g, g_), (c, c_)) = (normal(F64, [40, 40, 40, 40])?, normal(F64, [40, 40])?);
    let naive = move |at: &[usize]| {
        let weights = |axis: usize| (0..40).map(|index| c_[[index, at[axis]]]).collect::<Vec<_>>();
        let [p, q, r, s] = [0, 1, 2, 3].map(weights);
        g_.iter()
            .enumerate()
            .map(|(n, g)| g * p[n / 64000] * q[n / 1600 % 40] * r[n / 40 % 40] * s[n % 40])
            .sum::<f64>()
    };
    Ok(Workload::new(
        1e-9,
        naive,
        move || dims!(|p, q, r, s, i, j, k, l| (g[p, q, r, s] * c[p, i] * c[q, j] * c[r, k] * c[s, l]).sum((p, q, r, s)).order(i, j, k, l)),
    ))
}

fn attention() -> Result<Workload> {
    attention_of([4, 8, 512, 64])
}

/// For `--memory`: its scores would take 512 MB.
fn long_attention() -> Result<Workload> {
    attention_of([1, 2, 8192, 64])
}

fn attention_of(shape: [usize; 4]) -> Result<Workload> {
    let ((q, q_), (k, k_), (v, v_)) = (normal(F32, shape)?, normal(F32, shape)?, normal(F32, shape)?);
    let naive = move |at: &[usize]| {
        let weight = |t| (sum(64, |f| q_[[at[0], at[1], at[2], f]] * k_[[at[0], at[1], t, f]]) / 8.0).exp();
        sum(shape[2], |t| weight(t) * v_[[at[0], at[1], t, at[3]]]) / sum(shape[2], weight)
    };
    Ok(Workload::new(
        1e-5,
        naive,
        move || dims!(|b, h, s, t, f| (((q[b, h, s, f] * k[b, h, t, f]).sum(f) / 8).softmax(t) * v[b, h, t, f]).sum(t).order(b, h, s, f)),
    ))
}

fn softmax() -> Result<Workload> {
    let (x, x_) = normal(F32, [4096, 1024])?;
    let naive = move |at: &[usize]| x_[at].exp() / sum(1024, |j| x_[[at[0], j]].exp());
    Ok(Workload::new(1e-8, naive, move || dims!(|i, j| x[i, j].softmax(j).order(i, j))))
}

fn layer_norm() -> Result<Workload> {
    let ((x, x_), (gain, gain_), (bias, bias_)) = (normal(F32, [4096, 1024])?, normal(F32, 1024)?, normal(F32, 1024)?);
    let naive = move |at: &[usize]| {
        let mean = sum(1024, |j| x_[[at[0], j]]) / 1024.0;
        let variance = sum(1024, |j| (x_[[at[0], j]] - mean).powi(2)) / 1024.0;
        (x_[at] - mean) / (variance + 1e-5).sqrt() * gain_[at[1]] + bias_[at[1]]
    };
    Ok(Workload::new(1e-5, naive, move || {
        dims!(|i, j| {
            let c = x[i, j] - x[i, j].mean(j);
            (c / ((c * c).mean(j) + 1e-5).sqrt() * gain[j] + bias[j]).order(i, j)
        })
    }))
}

fn bias_gelu() -> Result<Workload> {
    let ((x, x_), (bias, bias_)) = (normal(F32, [4096, 1024])?, normal(F32, 1024)?);
    let gelu = |y: f64| 0.5 * y * (1.0 + (0.7978846 * (y + 0.044715 * y * y * y)).tanh());
    Ok(Workload::new(
        1e-5,
        move |at| gelu(x_[at] + bias_[at[1]]),
        move || {
            dims!(|i, j| {
                let y = x[i, j] + bias[j];
                (0.5 * y * (1 + (0.7978846 * (y + 0.044715 * y * y * y)).tanh())).order(i, j)
            })
        },
    ))
}

fn l1_distances() -> Result<Workload> {
    let ((a, a_), (b, b_)) = (normal(F32, [1024, 128])?, normal(F32, [1024, 128])?);
    let naive = move |at: &[usize]| sum(128, |k| (a_[[at[0], k]] - b_[[at[1], k]]).abs());
    Ok(Workload::new(1e-5, naive, move || dims!(|i, j, k| (a[i, k] - b[j, k]).abs().sum(k).order(i, j))))
}

fn n_body() -> Result<Workload> {
    let ((p, p_), (m, m_)) = (normal(F32, [2048, 3])?, with_values(Tensor::randn(2048)?.abs().eval()?)?);
    let naive = move |at: &[usize]| {
        let d = |j, c| p_[[j, c]] - p_[[at[0], c]];
        sum(2048, |j| d(j, at[1]) * m_[j] / (sum(3, |c| d(j, c).powi(2)) + 0.01).powf(1.5))
    };
    Ok(Workload::new(1e-4, naive, move || {
        dims!(|i, j, c| {
            let d = p[j, c] - p[i, c];
            let r2 = (d * d).sum(c) + 0.01;
            (d * (m[j] / (r2 * r2.sqrt()))).sum(j).order(i, c)
        })
    }))
}

fn stencil() -> Result<Workload> {
    let (u, u_) = normal(F32, [2048, 2048])?;
    let naive = move |at: &[usize]| {
        let u = |i, j| u_[[at[0] + i, at[1] + j]];
        u(0, 1) + u(2, 1) + u(1, 0) + u(1, 2) - 4.0 * u(1, 1)
    };
    Ok(Workload::new(
        1e-5,
        naive,
        move || dims!(|i, j| (u[i + 0, j + 1] + u[i + 2, j + 1] + u[i + 1, j + 0] + u[i + 1, j + 2] - 4 * u[i + 1, j + 1]).order(i, j)),
    ))
}

fn pixel_shuffle() -> Result<Workload> {
    let (x, x_) = normal(F32, [8, 128, 64, 64])?;
    let naive = move |at: &[usize]| x_[[at[0], at[1] * 4 + at[2] % 2 * 2 + at[3] % 2, at[2] / 2, at[3] / 2]];
    Ok(Workload::new(
        0.0,
        naive,
        move || dims!(|b, c, p = 2, q = 2, h, w| x[b, (c, p, q), h, w].order(b, c, (h, p), (w, q))),
    ))
}

fn embedding_bag() -> Result<Workload> {
    let ((table, table_), (ids, ids_)) =
        (normal(F32, [50000, 128])?, with_values(Tensor::randint(0, 50000, [2048, 32])?)?);
    let naive = move |at: &[usize]| sum(32, |s| table_[[ids_[[at[0], s]] as usize, at[1]]]);
    Ok(Workload::new(1e-5, naive, move || dims!(|b, s, f| table[ids[b, s], f].sum(s).order(b, f))))
}

fn scatter_add() -> Result<Workload> {
    let ((x, x_), (ids, ids_)) = (normal(F32, [65536, 64])?, with_values(Tensor::randint(0, 1024, 65536)?)?);
    let naive = move |at: &[usize]| sum(65536, |n| if ids_[n] as usize == at[0] { x_[[n, at[1]]] } else { 0.0 });
    Ok(Workload::new(1e-4, naive, move || {
        let mut out = Tensor::zeros([1024, 64])?;
        dims!(|n, f| out[ids[n], f] += x[n, f])?;
        Ok(out)
    }))
}

fn tiny_call() -> Result<Workload> {
    let ((a, a_), (x, x_), (b, b_)) = (normal(F32, [8, 8])?, normal(F32, 8)?, normal(F32, 8)?);
    let naive = move |at: &[usize]| (sum(8, |j| a_[[at[0], j]] * x_[j]) + b_[at]).tanh();
    Ok(Workload::new(1e-5, naive, move || dims!(|i, j| ((a[i, j] * x[j]).sum(j) + b[i]).tanh().order(i))))
}

/// The limit of the workloads that memory bounds: 16 MB read, and 16 MB written.
fn copy() -> Result<Workload> {
    let (x, x_) = normal(F32, 1 << 22)?;
    Ok(Workload::new(0.0, move |at| x_[at], move || dims!(x * 1)))
}

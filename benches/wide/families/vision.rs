//! Convolutional networks and image processing.

use dimprec::prelude::*;

use crate::input::{normal, uniform, weights};
use crate::program::{Program, family};

family! {
    Open convolution_gradient [3, 70],
    Open depthwise_convolution [3, 90],
    HeldBack max_pool [3, 70],
    Open padded_convolution [3, 60],
    Open batch_norm [3, 130],
    HeldBack bilinear_warp [90, 750],
    Open patch_embedding [3, 100],
    Open sobel_edges [150, 1100],
    HeldBack box_overlaps [170, 1300],
}

fn convolution_gradient(images: usize) -> Program {
    Program::gradient(
        2,
        [normal([images, 12, 22, 22]), weights([20, 12, 3, 3], 108)],
        |[x, w]| expr!(|n, o, c, i, j, p, q| (x[n, c, i + p, j + q] * w[o, c, p, q]).sum((c, p, q)).square().mean((n, o, i, j))),
    )
}

fn depthwise_convolution(images: usize) -> Program {
    Program::new(
        [normal([images, 24, 30, 30]), weights([24, 3, 3], 9)],
        |[x, w]| expr!(|n, c, i, j, p, q| (x[n, c, i + p, j + q] * w[c, p, q]).sum((p, q)).order(n, c, i, j)),
    )
}

fn max_pool(images: usize) -> Program {
    Program::new(
        [normal([images, 20, 45, 45])],
        |[x]| expr!(|n, c, i, j, p = 3, q = 3| x[n, c, 2 * i + p, 2 * j + q].max((p, q)).order(n, c, i, j)),
    )
}

fn padded_convolution(images: usize) -> Program {
    Program::new([normal([images, 20, 28, 28]), weights([24, 20, 3, 3], 180), normal([24])], |[x, w, bias]| {
        expr!(|n, o, c, i = 28, j = 28, p, q| {
            let sums = (x[n, c, pad(i + p - 1), pad(j + q - 1)] * w[o, c, p, q]).sum((c, p, q));
            (sums + bias[o]).relu().order(n, o, i, j)
        })
    })
}

fn batch_norm(images: usize) -> Program {
    Program::new([normal([images, 24, 30, 30]), normal([24]), normal([24])], |[x, gain, bias]| {
        expr!(|n, c, i, j| {
            let x = x[n, c, i, j];
            ((x - x.mean((n, i, j))) / (x.var((n, i, j), 0) + 1e-5).sqrt() * gain[c] + bias[c]).order(n, c, i, j)
        })
    })
}

fn bilinear_warp(side: usize) -> Program {
    Program::new([uniform([side, side], 0.0, 1.0), normal([2, side, side])], |[image, flow]| {
        expr!(|i, j| {
            let (y, x) = (i + flow[0, i, j], j + flow[1, i, j]);
            let (top, left) = (y.floor().to(DType::I64), x.floor().to(DType::I64));
            let (down, right) = (y - y.floor(), x - x.floor());
            let upper = image[clamp(top), clamp(left)] * (1 - right) + image[clamp(top), clamp(left + 1)] * right;
            let lower = image[clamp(top + 1), clamp(left)] * (1 - right) + image[clamp(top + 1), clamp(left + 1)] * right;
            (upper * (1 - down) + lower * down).order(i, j)
        })
    })
    .of_degree(2)
}

fn patch_embedding(images: usize) -> Program {
    Program::new([normal([images, 3, 84, 84]), weights([96, 3, 14, 14], 588), normal([36, 96])], |[x, w, position]| {
        expr!(|n, c, i, j, p, q, f| {
            ((w[f, c, p, q] * x[n, c, (i, p), (j, q)]).sum((c, p, q)) + position[(i, j), f]).order(n, (i, j), f)
        })
    })
}

fn sobel_edges(side: usize) -> Program {
    Program::new([uniform([side, side, 3], 0.0, 1.0), uniform([3], 0.1, 0.6)], |[image, luma]| {
        let gray = expr!(|i, j, c| (image[i, j, c] * luma[c]).sum(c).order(i, j));
        expr!({
            let (across, down) = (gray[.., 2..] - gray[.., ..-2], gray[2..] - gray[..-2]);
            let by_x = across[..-2] + 2 * across[1..-1] + across[2..];
            let by_y = down[.., ..-2] + 2 * down[.., 1..-1] + down[.., 2..];
            (by_x * by_x + by_y * by_y).sqrt()
        })
    })
    .of_degree(2)
}

/// A box is a corner and an extent.
fn box_overlaps(boxes: usize) -> Program {
    Program::new([(); 2].map(|()| uniform([boxes, 2, 2], 0.1, 1.0)), |[a, b]| {
        expr!(|i, j, c| {
            let low = a[i, 0, c].maximum(b[j, 0, c]);
            let high = (a[i, 0, c] + a[i, 1, c]).minimum(b[j, 0, c] + b[j, 1, c]);
            let shared = (high - low).relu().prod(c);
            (shared / (a[i, 1, c].prod(c) + b[j, 1, c].prod(c) - shared)).order(i, j)
        })
    })
    .of_degree(2)
}

//! Partial differential equations and particles.

use dimprec::prelude::*;

use crate::input::{normal, uniform};
use crate::program::{Program, family, zeros_for};

family! {
    Open periodic_stencil [34, 130],
    Open double_functions [11_000, 600_000],
    HeldBack wave_step [230, 1400],
    Open lennard_jones [130, 1100],
    Open burgers_step [25_000, 1_300_000],
    HeldBack gray_scott [150, 1000],
    Open lattice_boltzmann [50, 380],
    Open charge_deposit [9000, 500_000],
    HeldBack conjugate_gradient_step [110, 700],
}

fn periodic_stencil(side: usize) -> Program {
    Program::new([normal([side; 3])], |[u]| {
        expr!(|i, j, k| {
            let around = u[wrap(i - 1), j, k] + u[wrap(i + 1), j, k] + u[i, wrap(j - 1), k] + u[i, wrap(j + 1), k]
                + u[i, j, wrap(k - 1)] + u[i, j, wrap(k + 1)];
            (u[i, j, k] + 0.1 * (around - 6 * u[i, j, k])).order(i, j, k)
        })
    })
    .of_degree(3)
}

fn double_functions(len: usize) -> Program {
    Program::new([uniform([len], 0.1, 9.0).of(DType::F64)], |[x]| expr!(x.sin() * (-x).exp() + x.ln()))
}

fn wave_step(side: usize) -> Program {
    let inner = [side - 4; 2];
    Program::new([normal([side; 2]), normal(inner), uniform(inner, 0.1, 0.3)], |[u, before, speed]| {
        expr!({
            let near = u[1..-3, 2..-2] + u[3..-1, 2..-2] + u[2..-2, 1..-3] + u[2..-2, 3..-1];
            let far = u[..-4, 2..-2] + u[4.., 2..-2] + u[2..-2, ..-4] + u[2..-2, 4..];
            2 * u[2..-2, 2..-2] - before + speed * speed * ((16 * near - far) / 12 - 5 * u[2..-2, 2..-2])
        })
    })
    .of_degree(2)
}

/// Forces in a periodic box of side 10, with a soft core and a cutoff.
fn lennard_jones(particles: usize) -> Program {
    Program::new([uniform([particles, 3], 0.0, 10.0)], |[x]| {
        expr!(|i, j, c| {
            let apart = x[i, c] - x[j, c];
            let d = apart - 10 * (apart / 10).round();
            let r2 = (d * d).sum(c) + 0.8;
            let inverse6 = 1 / (r2 * r2 * r2);
            let strength = if r2 < 16 { 24 * inverse6 * (2 * inverse6 - 1) / r2 } else { 0 };
            (strength * d).sum(j).order(i, c)
        })
    })
    .of_degree(2)
}

fn burgers_step(cells: usize) -> Program {
    Program::new([normal([cells]).of(DType::F64)], |[u]| {
        expr!({
            let (left, right) = (u[..-1], u[1..]);
            let flux = 0.25 * (left * left + right * right) - 0.5 * left.abs().maximum(right.abs()) * (right - left);
            u[1..-1] - 0.1 * (flux[1..] - flux[..-1])
        })
    })
}

fn gray_scott(side: usize) -> Program {
    let laplacian = |x: &Expr| x.roll(0, 1) + x.roll(0, -1) + x.roll(1, 1) + x.roll(1, -1) - x * 4;
    Program::new([(); 2].map(|()| uniform([side; 2], 0.0, 1.0)), move |[u, v]| {
        let (spread_u, spread_v) = (laplacian(u), laplacian(v));
        expr!({
            let reaction = u * v * v;
            (u + 0.16 * spread_u - reaction + 0.035 * (1 - u), v + 0.08 * spread_v + reaction - 0.1 * v)
        })
    })
    .of_degree(2)
}

/// Collides and streams on the lattice D2Q9, whose velocities are `(a - 1, b - 1)`.
fn lattice_boltzmann(side: usize) -> Program {
    Program::new([uniform([3, 3, side, side], 0.1, 0.2)], move |[f]| {
        let collided = expr!(|a, b, i, j| {
            let (f, weight) = (f[a, b, i, j], (4 - 3 * (a - 1).abs()) * (4 - 3 * (b - 1).abs()) / 36);
            let density = f.sum((a, b));
            let (u, v) = ((f * (a - 1)).sum((a, b)) / density, (f * (b - 1)).sum((a, b)) / density);
            let along = (a - 1) * u + (b - 1) * v;
            let rest = weight * density * (1 + 3 * along + 4.5 * along * along - 1.5 * (u * u + v * v));
            (f + 1.2 * (rest - f)).order(a, b, i, j)
        });
        expr!(|a, b, i = side, j = side| collided[a, b, wrap(i - a + 1), wrap(j - b + 1)].order(a, b, i, j))
    })
    .of_degree(2)
}

fn charge_deposit(particles: usize) -> Program {
    Program::statements([normal([particles]), uniform([particles], 0.0, 990.0)], |[charge, x]| {
        let mut grid = zeros_for(charge, &[1000])?;
        dims!(|p, side = 2| {
            let (cell, beyond) = (x[p].floor().to(DType::I64), x[p] - x[p].floor());
            grid[cell + side] += charge[p] * if side == 1 { beyond } else { 1 - beyond }
        })?;
        Ok(grid)
    })
}

fn conjugate_gradient_step(side: usize) -> Program {
    Program::new([(); 3].map(|()| normal([side; 2]).of(DType::F64)), |[p, r, x]| {
        expr!(|i, j| {
            let applied = 4 * p[i, j] - p[pad(i - 1), j] - p[pad(i + 1), j] - p[i, pad(j - 1)] - p[i, pad(j + 1)];
            let before = r[i, j].square().sum((i, j));
            let step = before / (p[i, j] * applied).sum((i, j));
            let residual = r[i, j] - step * applied;
            let direction = residual + residual.square().sum((i, j)) / before * p[i, j];
            (direction.order(i, j), residual.order(i, j), (x[i, j] + step * p[i, j]).order(i, j))
        })
    })
    .of_degree(2)
}

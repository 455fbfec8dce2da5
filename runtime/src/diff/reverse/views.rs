//! Gradients back through views. The transpose of an affine read is another affine read, wherever it can be.

use std::ops::Range;

use super::arithmetic::Arithmetic;
use super::gradient::{Gradient, both};
use super::moves::{scatter, summed};
use super::pieces::Piece;
use super::windows::{self, Window};
use crate::dim::Dim;
use crate::error::Result;
use crate::formula::Formula;
use crate::formula::borders::{index_along, place_within};
use crate::formula::naming::regrouped;
use crate::graph::{Border, bounds_of};
use crate::tensor::{AffineMap, Levels};

/// How a view reads one axis of its source.
struct Read {
    len: usize,
    indices: Range<i64>,
    /// `Fail` if it stays inside the axis.
    border: Border,
    /// Each step with the axis of the view that takes it, the shortest first.
    steps: Vec<(i64, usize)>,
    /// Whether those axes move no other axis of the source.
    is_alone: bool,
}

impl Read {
    fn all(map: &AffineMap, borders: &[Border], source: &Levels, names: &[Dim]) -> Result<Vec<Self>> {
        let moving = || map.links.iter().filter(|link| link.step != 0 && names[usize::from(link.target)].len() > 1);
        let bounds = bounds_of(map, &names.iter().map(Dim::len).collect::<Vec<_>>());
        let read = |((axis, len), indices): ((usize, usize), Range<i64>)| {
            let own = moving().filter(|link| usize::from(link.source) == axis);
            let mut steps: Vec<(i64, usize)> = own.map(|link| (link.step, link.target.into())).collect();
            steps.sort_by_key(|(step, _)| step.unsigned_abs());
            let uses = |target: usize| moving().filter(|link| usize::from(link.target) == target).count();
            let is_alone = steps.iter().all(|&(_, target)| uses(target) == 1);
            let leaves = indices.start < 0 || indices.end > len as i64;
            let border = borders.get(axis).copied().filter(|_| leaves).unwrap_or(Border::Fail);
            Self { len, indices, border, steps, is_alone }
        };
        Ok(source.sizes()?.into_iter().enumerate().zip(bounds).map(read).collect())
    }

    /// If it reads its indices with no gap, whether it reads each of them once.
    fn run(&self, names: &[Dim]) -> Option<bool> {
        let (mut len, mut is_once) = (1, true);
        for &(step, target) in &self.steps {
            let step = step.unsigned_abs() as usize;
            if step > len || !self.is_alone {
                return None;
            }
            (is_once, len) = (is_once && step == len, len + step * (names[target].len() - 1));
        }
        Some(is_once)
    }

    fn is_slice(&self, names: &[Dim]) -> bool {
        self.border == Border::Fail && self.run(names) == Some(true)
    }

    fn window(&self, names: &[Dim], arithmetic: Arithmetic) -> Option<Window> {
        let terms = self.steps.iter().map(|&(step, target)| (step, names[target].clone())).collect();
        let has_gaps = self.run(names).is_none();
        Window::of(terms, self.indices.clone(), (self.border, self.len), has_gaps, arithmetic).filter(|_| self.is_alone)
    }
}

/// Back through a view of `source`, which has these `borders` if it has any.
pub(super) fn view(
    mut gradient: Gradient,
    (map, borders): (&AffineMap, &[Border]),
    source: &Levels,
    arithmetic: Arithmetic,
    batch: &[Dim],
) -> Result<Piece> {
    let reads = Read::all(map, borders, source, &gradient.axes)?;
    let is_read = |target: usize| reads.iter().any(|read| read.steps.iter().any(|step| step.1 == target));
    let repeated = gradient.axes.iter().enumerate().filter(|&(target, dim)| !is_read(target) && !batch.contains(dim));
    let repeated: Vec<Dim> = repeated.map(|(_, dim)| dim.clone()).collect();
    let names = gradient.axes.clone();
    gradient = summed(gradient, &repeated, names.clone(), arithmetic);

    // One scatter takes every axis that is no slice, so that its sum is rounded once.
    let scatters = reads.iter().any(|read| !read.is_slice(&names) && read.window(&names, arithmetic).is_none());
    let (mut axes, mut starts) = (Vec::new(), vec![0; reads.len()]);
    let (mut windows, mut scattered, mut is_covered, mut is_inside) = (Vec::new(), Vec::new(), true, None);
    for (axis, read) in reads.iter().enumerate() {
        let is_whole = read.indices == (0..read.len as i64);
        if let ([(1, target)], true) = (&read.steps[..], is_whole && read.is_slice(&names)) {
            axes.push(gradient.axes[*target].clone());
        } else if read.is_slice(&names) {
            let run = Dim::fresh(read.indices.clone().count());
            gradient = laid_along(gradient, read, &run, batch);
            starts[axis] = read.indices.start as usize;
            axes.push(run);
        } else if scatters {
            is_covered &= is_whole && read.run(&names).is_some();
            let (place, holds) =
                place_within(index_along(&moving(map, &names), axis, &gradient.axes), read.border, read.len);
            is_inside = both(is_inside, holds);
            axes.push(Dim::fresh(read.len));
            scattered.push((axes[axis].clone(), place));
        } else {
            gradient = read.steps.iter().fold(gradient, |gradient, &(_, target)| gradient.untied(target, batch));
            let window = read.window(&gradient.axes, arithmetic).expect("an axis that is not scattered has a window");
            starts[axis] = window.start();
            axes.push(window.reached().clone());
            windows.push(window);
        }
    }
    if let Some(is_inside) = is_inside {
        gradient = gradient.masked(is_inside);
    }
    let gradient = if scatters {
        scatter(gradient, &scattered, axes, is_covered, arithmetic, batch)
    } else {
        Gradient { axes, ..windows::transposed(gradient, &windows, arithmetic) }
    };
    Ok(Piece { gradient, starts })
}

/// `map` without the axes of size 1, which a gradient has been summed over.
fn moving(map: &AffineMap, names: &[Dim]) -> AffineMap {
    let mut moving = map.clone();
    moving.links.retain(|link| link.step != 0 && names[usize::from(link.target)].len() > 1);
    moving
}

/// Puts the entries that `read` takes in their order along `run`.
fn laid_along(mut gradient: Gradient, read: &Read, run: &Dim, batch: &[Dim]) -> Gradient {
    let mut parts = Vec::new();
    for &(step, target) in read.steps.iter().rev() {
        gradient = gradient.untied(target, batch);
        let part = gradient.axes[target].clone();
        if step < 0 {
            gradient = gradient.moved(|values| values.flip(&part));
        }
        parts.push(part);
    }
    gradient.moved(|values: &Formula| regrouped(values, &parts, std::slice::from_ref(run)))
}

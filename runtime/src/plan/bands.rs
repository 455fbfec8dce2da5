//! Skips what an affine mask rules out. Its rows are cut in bands, and each is computed over the columns that it needs.
//!
//! That takes some operands to be finite, as 0 times NaN is not 0. They are checked, so a plan with bands is a quick one.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::masks::{Mask, Masks, Narrowed};
use super::order::members;
use super::values::{Edge, Edges, Home, Op, Program, flat_map, identity};
use crate::error::Result;
use crate::graph::{Check, Combine, Fold};
use crate::tensor::{AffineMap, Shape, Strides, row_major};

/// With this many bands, a triangle takes 9/16 of the work of its square.
const BANDS: usize = 8;
const LEAST_ROWS: usize = 64;
/// Bands start at multiples of this many rows and columns.
const ALIGNMENT: usize = 16;
/// The greatest share of the work that bands may leave.
const MOST_LEFT: f64 = 0.8;

/// Some rows, and the columns that the mask keeps in any of them.
type Band = [Range<usize>; 2];
/// The axes of a value that are the rows and the columns of a mask, if it has them.
type Roles = [Option<usize>; 2];

struct Bander<'a> {
    program: &'a mut Program,
    /// By mask.
    bands: Vec<Vec<Band>>,
    /// For each value that stands for a narrowed reduction: that reduction.
    originals: FxHashMap<usize, (usize, Narrowed)>,
    /// For each value that is made of a narrowed reduction, element by element: its mask.
    followers: FxHashMap<usize, usize>,
    /// By value, roles, mask and band.
    parts: FxHashMap<(usize, Roles, usize, usize), usize>,
}

pub(crate) fn skip_masked(program: &mut Program) -> Result<()> {
    let found = Masks::of(program);
    let bands: Vec<Vec<Band>> = found.masks.iter().map(|mask| bands_of(mask).unwrap_or_default()).collect();
    if bands.iter().all(Vec::is_empty) {
        return Ok(());
    }
    let (values, mut new_ids, mut guards) = (std::mem::take(&mut program.values), Vec::new(), Vec::new());
    let (originals, followers, parts) = Default::default();
    let mut bander = Bander { program, bands, originals, followers, parts };
    for (old, mut value) in values.into_iter().enumerate() {
        value.inputs.iter_mut().for_each(|input| input.value = new_ids[input.value]);
        if let Some((_, position)) = found.guards[old].filter(|&(mask, _)| !bander.bands[mask].is_empty()) {
            guards.push(bander.program.guard(&value.inputs[position], &value.domain)?);
        }
        bander.program.region = value.region;
        let id = bander.program.values.len();
        let followed = value.inputs.iter().find_map(|input| bander.followers.get(&input.value).copied());
        bander.followers.extend(followed.filter(|_| value.op.is_elementwise()).map(|mask| (id, mask)));
        bander.program.values.push(value);
        new_ids.push(match found.narrowed[old].filter(|narrowed| !bander.bands[narrowed.mask].is_empty()) {
            Some(narrowed) => bander.in_bands(id, narrowed)?,
            None => id,
        });
    }
    program.roots.iter_mut().for_each(|root| *root = new_ids[*root]);
    program.roots.extend(guards);
    program.scatter_targets.iter_mut().for_each(|(id, _)| *id = new_ids[*id]);
    Ok(())
}

/// `None` if they would save too little.
fn bands_of(mask: &Mask) -> Option<Vec<Band>> {
    let reduced = mask.reduced.filter(|_| !mask.is_read_whole)?;
    let ([row_step, step], [rows, columns]) =
        ([1 - reduced, reduced].map(|k| i128::from(mask.steps[k])), [1 - reduced, reduced].map(|k| mask.sizes[k]));
    let height = rows.div_ceil(BANDS).max(LEAST_ROWS).next_multiple_of(ALIGNMENT);
    let count = (rows + height / 2) / height;
    if count < 2 || columns < LEAST_ROWS {
        return None;
    }
    let band = |number: usize| {
        let rows = number * height..if number + 1 == count { rows } else { (number + 1) * height };
        let most = i128::from(mask.offset) + (row_step * rows.start as i128).max(row_step * (rows.end - 1) as i128);
        // No band is empty, so a row that is all ruled out still gives what it would have.
        let kept = if step < 0 {
            let end = (most.div_euclid(-step) + 1).clamp(1, columns as i128) as usize;
            0..end.next_multiple_of(ALIGNMENT).min(columns)
        } else {
            let start = (-most.div_euclid(step)).clamp(0, (columns - ALIGNMENT) as i128) as usize;
            start / ALIGNMENT * ALIGNMENT..columns
        };
        [rows, kept]
    };
    let bands: Vec<Band> = (0..count).map(band).collect();
    let left: f64 = bands.iter().map(|[rows, kept]| rows.len() as f64 * kept.len() as f64).sum();
    (left <= MOST_LEFT * rows as f64 * columns as f64).then_some(bands)
}

impl Bander<'_> {
    /// A value that equals the reduction `id`, and is made of its bands.
    fn in_bands(&mut self, id: usize, narrowed: Narrowed) -> Result<usize> {
        let value = &mut self.program.values[id];
        let (dtype, shape, home) = (value.dtype, value.shape.clone(), value.home.take());
        let (buffer, strides) = (self.program.add_array(dtype, &shape)?, row_major(&shape));
        let mut parts = Edges::new();
        for band in 0..self.bands[narrowed.mask].len() {
            let part = self.part(id, narrowed.axes.map(Some), narrowed.mask, band);
            let own = self.program.values[part].shape.clone();
            let offset = strides[narrowed.axes[0]] * self.bands[narrowed.mask][band][0].start as isize;
            let edge = Edge { value: part, map: identity(&own) };
            parts.push(self.program.store_at(edge, dtype, &own, Home::fixed(buffer, offset, strides.clone())));
        }
        let memory =
            Edge { value: self.program.add_memory(dtype, buffer, 0, parts), map: flat_map(0, &strides, &shape) };
        let whole = self.program.add(Op::Copy, dtype, &shape, &shape, Edges::from_iter([memory])).value;
        (self.program.values[whole].stored, self.program.values[whole].home) = (home.is_some(), home);
        self.originals.insert(whole, (id, narrowed));
        self.followers.insert(whole, narrowed.mask);
        Ok(whole)
    }

    /// A copy of value `id` over one band.
    fn part(&mut self, id: usize, roles: Roles, mask: usize, band: usize) -> usize {
        if let Some(&part) = self.parts.get(&(id, roles, mask, band)) {
            return part;
        }
        let mut value = self.program.values[id].clone();
        let mut shift = identity(&value.domain);
        for (axis, range) in roles.iter().zip(&self.bands[mask][band]) {
            let Some(axis) = *axis else { continue };
            (shift.offsets[axis], value.domain[axis]) = (range.start as i64, range.len());
        }
        value.shape = Shape::from_slice(&value.domain[..value.shape.len()]);
        for input in &mut value.inputs {
            match self.source_in_band(input, roles, mask) {
                Some((source, own)) => input.value = self.part(source, own, mask, band),
                None => *input = input.through(&shift),
            }
        }
        self.program.values.push(value);
        self.parts.insert((id, roles, mask, band), self.program.values.len() - 1);
        self.program.values.len() - 1
    }

    /// The value to copy for a reader with these roles, and its own. `None` if it is better read where it is.
    fn source_in_band(&self, edge: &Edge, roles: Roles, mask: usize) -> Option<(usize, Roles)> {
        let value = &self.program.values[edge.value];
        let mut own = [None; 2];
        for (k, axis) in roles.into_iter().enumerate() {
            if let Some(axis) = axis.filter(|axis| edge.map.target_axes() >> axis & 1 == 1) {
                own[k] = Some(edge.map.plain_source(axis)?);
            }
        }
        if let Some(&(original, narrowed)) = self.originals.get(&edge.value) {
            let is_own_band = narrowed.mask == mask && own == [Some(narrowed.axes[0]), None];
            return is_own_band.then_some((original, narrowed.axes.map(Some)));
        }
        // What has no inputs is a function of its position.
        let is_separable = matches!(value.op, Op::Reduce { .. } | Op::Product(..)) || value.op.is_elementwise();
        let is_wanted = own[0].is_some() && (own[1].is_some() || self.followers.get(&edge.value) == Some(&mask));
        (is_wanted && is_separable && !value.inputs.is_empty() && value.home.is_none()).then_some((edge.value, own))
    }
}

impl Program {
    /// A root that checks that all that `edge` reads over `domain` is finite.
    fn guard(&mut self, edge: &Edge, domain: &[usize]) -> Result<usize> {
        let (dtype, mut embedding, mut sizes) =
            (self.values[edge.value].dtype.working(), AffineMap::origin(domain.len()), Shape::new());
        for axis in members(edge.map.target_axes()) {
            embedding.link(axis, sizes.len(), 1);
            sizes.push(domain[axis]);
        }
        let checked =
            self.add(Op::Check(Check::Finite, 0), dtype, &sizes, &sizes, Edges::from_iter([edge.through(&embedding)]));
        let op = Op::Reduce { fold: Fold::Free(Combine::Max), key: 0 };
        let greatest = self.add(op, dtype, &[], &sizes, Edges::from_iter([checked]));
        let home = Home::fixed(self.add_array(dtype, &[])?, 0, Strides::new());
        Ok(self.store_at(greatest, dtype, &[], home).value)
    }
}

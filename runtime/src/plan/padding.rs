//! A read that leaves its source is an affine read of a padded copy, which is made of an inside and its borders.
//!
//! Reads that are near each other, as in a stencil, share one copy. Only the pieces that they reach are written.

use rustc_hash::FxHashMap;

use super::layout::order_in_memory;
use super::sketch::{Entry, Sketch};
use super::values::{Buffer, Edge, Edges, Home, Program, without_unit_axes};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Border, Borders, Bounds, Stretch, bounds_of, volume_within};
use crate::tensor::{AffineMap, Shape, Strides, strides_in_order};

/// Two reads share a copy if it is at most this many times the larger of them, and this many elements more.
const SHARED_GROWTH: [f64; 2] = [1.5, 256.0];
/// How many of the latest frames of one shape a read may join.
const RECENT: usize = 8;

/// The indices that a padded copy holds.
#[derive(Clone)]
struct Frame {
    bounds: Bounds,
    /// `Fail` on the axes that it does not leave.
    borders: Borders,
    /// The elements of its largest read.
    largest: f64,
}

struct Padded {
    buffer: Buffer,
    strides: Strides,
    pieces: FxHashMap<Vec<Stretch>, Edge>,
}

pub(super) struct Padding {
    frames: Vec<Frame>,
    /// The frame of each entry that leaves its source. Which source that is, is not known until views are folded.
    frame_of: FxHashMap<usize, usize>,
    copies: FxHashMap<(usize, Edge), Padded>,
}

impl Frame {
    fn of(entry: &Entry, lens: &[usize]) -> Option<Self> {
        let (bounds, mut borders) = (bounds_of(&entry.inputs[0].1, &entry.shape), entry.borders.clone());
        for ((border, range), &len) in borders.iter_mut().zip(&bounds).zip(lens) {
            if range.start >= 0 && range.end <= len as i64 {
                *border = Border::Fail;
            }
        }
        let leaves = borders.iter().any(|&border| border != Border::Fail);
        leaves.then(|| Self { largest: volume_within(&bounds), bounds, borders })
    }

    fn joined(&self, other: &Self) -> Option<Self> {
        let mut joined = Self { largest: self.largest.max(other.largest), ..self.clone() };
        for (axis, range) in other.bounds.iter().enumerate() {
            let own = &mut joined.bounds[axis];
            *own = own.start.min(range.start)..own.end.max(range.end);
            match (self.borders[axis], other.borders[axis]) {
                (Border::Fail, border) => joined.borders[axis] = border,
                (own, border) if border == Border::Fail || border == own => {}
                _ => return None,
            }
        }
        (volume_within(&joined.bounds) <= joined.largest * SHARED_GROWTH[0] + SHARED_GROWTH[1]).then_some(joined)
    }
}

impl Padding {
    pub fn of(sketch: &Sketch) -> Self {
        let mut padding = Self { frames: Vec::new(), frame_of: FxHashMap::default(), copies: FxHashMap::default() };
        let mut by_shape = FxHashMap::<&Shape, Vec<usize>>::default();
        for (number, entry) in sketch.entries.iter().enumerate() {
            if entry.borders.is_empty() || entry.shape.contains(&0) {
                continue;
            }
            let lens = &sketch.entries[entry.inputs[0].0].shape;
            let Some(own) = Frame::of(entry, lens) else { continue };
            let (known, frames) = (by_shape.entry(lens).or_default(), &mut padding.frames);
            let shared = known.iter().rev().take(RECENT).find_map(|&frame| Some((frame, frames[frame].joined(&own)?)));
            let frame = if let Some((frame, joined)) = shared {
                frames[frame] = joined;
                frame
            } else {
                known.push(frames.len());
                frames.push(own);
                frames.len() - 1
            };
            padding.frame_of.insert(number, frame);
        }
        padding
    }

    /// The edge that reads entry `number`, if that leaves its `source`, which has the sizes `lens`.
    pub fn read(
        &mut self,
        program: &mut Program,
        (number, entry): (usize, &Entry),
        (source, lens): (&Edge, &[usize]),
    ) -> Result<Option<Edge>> {
        let Some(&frame) = self.frame_of.get(&number) else { return Ok(None) };
        let (Frame { bounds, borders, .. }, map, key) =
            (&self.frames[frame], &entry.inputs[0].1, (frame, source.clone()));
        let sizes: Shape = bounds.iter().map(|range| (range.end - range.start) as usize).collect();
        if !self.copies.contains_key(&key) {
            let buffer = program.add_array(entry.dtype, &sizes)?;
            let strides = strides_in_order(&sizes, &order_in_memory(program, source, lens.len()));
            self.copies.insert(key.clone(), Padded { buffer, strides, pieces: FxHashMap::default() });
        }
        let Some(Padded { buffer, strides, pieces }) = self.copies.get_mut(&key) else { return Ok(None) };
        let origin: isize = bounds.iter().zip(&*strides).map(|(range, stride)| range.start as isize * stride).sum();

        let mut reached: Vec<Vec<Stretch>> = vec![Vec::new()];
        for (axis, range) in bounds_of(map, &entry.shape).into_iter().enumerate() {
            let is_reached = |own: &Stretch| own.indices.start < range.end && range.start < own.indices.end;
            let stretches: Vec<Stretch> =
                borders[axis].stretches(bounds[axis].clone(), lens[axis]).filter(is_reached).collect();
            let extended =
                |piece: Vec<Stretch>| stretches.iter().map(move |own| [&piece[..], std::slice::from_ref(own)].concat());
            reached = reached.into_iter().flat_map(extended).collect();
        }
        let mut parts = Edges::new();
        for piece in reached {
            let store = |piece: &Vec<Stretch>| {
                let start: isize =
                    piece.iter().zip(&*strides).map(|(own, stride)| own.indices.start as isize * stride).sum();
                store_piece(program, source, entry.dtype, piece, Home::fixed(*buffer, start - origin, strides.clone()))
            };
            parts.push(pieces.entry(piece).or_insert_with_key(store).clone());
        }
        let mut flat = AffineMap::origin(1);
        flat.offsets[0] = -origin as i64;
        strides.iter().enumerate().for_each(|(axis, &stride)| flat.link(0, axis, stride as i64));
        let value = program.add_memory(entry.dtype, *buffer, 0, parts);
        Ok(Some(Edge { value, map: without_unit_axes(flat.through(map), &entry.shape) }))
    }
}

fn store_piece(program: &mut Program, source: &Edge, dtype: DType, piece: &[Stretch], home: Home) -> Edge {
    let sizes: Shape = piece.iter().map(|own| (own.indices.end - own.indices.start) as usize).collect();
    let mut map = AffineMap::origin(piece.len());
    for (axis, stretch) in piece.iter().enumerate() {
        let Some((first, step)) = stretch.place else {
            let zero = program.literal(0, dtype);
            return program.store_at(zero, dtype, &sizes, home);
        };
        map.offsets[axis] = first;
        map.link(axis, axis, step);
    }
    program.store_at(source.through(&without_unit_axes(map, &sizes)), dtype, &sizes, home)
}

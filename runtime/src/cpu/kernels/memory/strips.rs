//! Transposes for AVX2, whose shuffles are cheap only inside each half of a vector.
//!
//! A strip is a vector's worth of runs of 16 bytes. Loads and stores put the runs in their halves, so that shuffles
//! need not. The last strip in each direction overlaps the one before it, so that none is short.

use std::arch::x86_64::*;

use crate::cpu::kernels::lanes::vector::prefetch;
use crate::cpu::kernels::lanes::{Span, Tile};

/// The bytes in half a vector.
const HALF: usize = 16;
const LINE: usize = 64;

/// Whether [`transpose`] can copy this tile, of elements of 4 or 8 bytes, into dense rows.
pub(super) fn suits(size: usize, tile: Tile, from: Span) -> bool {
    let is_across = from.row == size as isize && from.step != 0 && from.step != size as isize;
    is_across && tile.end.min(tile.len) * size >= HALF && tile.end.max(tile.len) * size >= 2 * HALF
}

/// # Safety
/// The CPU must have AVX2, the tile must [suit](suits), and the spans must hold it and lie apart.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn transpose(size: usize, tile: Tile, from: Span, to: Span) {
    // SAFETY: the caller's contract is passed on.
    unsafe { if size == 4 { in_strips::<4>(tile, from, to) } else { in_strips::<2>(tile, from, to) } }
}

/// `N` elements fill half a vector.
#[target_feature(enable = "avx2")]
unsafe fn in_strips<const N: usize>(tile: Tile, from: Span, to: Span) {
    let starts = |len: usize, step: usize| (0..len.div_ceil(step)).map(move |k| (k * step).min(len - step));
    let corner = |span: Span, row: usize, column: usize| Span { start: span.at(row, column), ..span };
    if tile.len >= 2 * N {
        for column in starts(tile.len, 2 * N) {
            for row in starts(tile.end, N) {
                let (from, to) = (corner(from, row, column), corner(to, row, column));
                // The runs are too short for the hardware to fetch ahead, so those of the next strip are asked for.
                if from.ahead != 0 && row % (LINE / HALF * N) == 0 {
                    (2 * N..4 * N).for_each(|k| prefetch(from.at(0, k), 1));
                }
                // SAFETY: `N` rows of `2 N` elements from this corner are inside the tile.
                unsafe {
                    let runs = std::array::from_fn(|k| _mm256_loadu2_m128(from.at(0, N + k) as _, from.at(0, k) as _));
                    for (k, vector) in in_halves::<N>(runs).into_iter().enumerate() {
                        _mm256_storeu_ps(to.at(k, 0) as _, vector);
                    }
                }
            }
        }
        return;
    }
    for row in starts(tile.end, 2 * N) {
        for column in starts(tile.len, N) {
            let (from, to) = (corner(from, row, column), corner(to, row, column));
            // SAFETY: `2 N` rows of `N` elements from this corner are inside the tile.
            unsafe {
                let columns = std::array::from_fn(|k| _mm256_loadu_ps(from.at(0, k) as _));
                for (k, runs) in in_halves::<N>(columns).into_iter().enumerate() {
                    _mm256_storeu2_m128(to.at(N + k, 0) as _, to.at(k, 0) as _, runs);
                }
            }
        }
    }
}

/// Transposes the square that the low halves make, and that of the high ones.
#[inline]
#[target_feature(enable = "avx2")]
fn in_halves<const N: usize>(mut vectors: [__m256; N]) -> [__m256; N] {
    for _ in 0..N.ilog2() {
        let before = vectors;
        for k in 0..N / 2 {
            let (a, b) = (before[k], before[k + N / 2]);
            (vectors[2 * k], vectors[2 * k + 1]) = match N {
                2 => (_mm256_shuffle_ps::<0x44>(a, b), _mm256_shuffle_ps::<0xee>(a, b)),
                _ => (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b)),
            };
        }
    }
    vectors
}

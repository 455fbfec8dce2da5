//! Products of `BF16` by AVX512-BF16, which takes two terms into a total with one instruction.
//!
//! Two neighbours along the depth are treated as one 32-bit element, so the layouts are those of `F32`.

use std::arch::asm;
use std::arch::x86_64::__m512;

use fearless_simd::prelude::*;
use fearless_simd::{Avx512, f32x16};

use super::inner::{InnerStep, Position, broadcast};
use super::matrices::{Arithmetic, Matrices};
use super::outer::{NARROW_ROWS, Panels, WIDE_ROWS, kernel};
use super::pack;
use super::stored::Native;
use crate::cpu::kernels::lanes::vector::prefetch;
use crate::cpu::kernels::lanes::{Isa, Span};
use crate::dtype::DType;

type Vector = f32x16<Avx512>;

const SIZE: isize = size_of::<u16>() as isize;
const PANEL_VECTORS: usize = 4;
/// The bits of 2^-56. The instruction flushes subnormals. From here up, the last place of an operand is at least
/// 2^-63, so every product and sum is a multiple of the least normal number.
const LEAST_SAFE: u16 = (127 - 56) << 7;
const MAGNITUDE: u16 = 0x7fff;

/// Proof that this CPU has the instruction.
#[derive(Clone, Copy)]
pub(super) struct PairDot(Avx512);

impl PairDot {
    /// Whether the instruction is there, and gives the right sums for these values.
    pub unsafe fn for_block(isa: Isa, arithmetic: Arithmetic, block: &Matrices) -> Option<Self> {
        let (Isa::Avx512(simd), &Matrices { rows, columns, depth, left, right, .. }) = (isa, block) else {
            return None;
        };
        let suits = arithmetic.pairing.is_product()
            && [arithmetic.left, arithmetic.right] == [DType::BF16; 2]
            && depth.is_multiple_of(2)
            && left.step == SIZE
            && (right.step == SIZE || (right.row == SIZE && (right.start | right.step) % (2 * SIZE) == 0))
            && is_x86_feature_detected!("avx512bf16");
        let (runs, size) =
            if right.step == SIZE { (right, [depth, columns]) } else { (right.transposed(), [columns, depth]) };
        // SAFETY: the caller vouches for both operands, and `simd` for the instructions.
        (suits && unsafe { !has_tiny(left, [rows, depth]) && !has_tiny(runs, size) }).then_some(Self(simd))
    }

    /// Packs the right operand of `part` into `depth / 2` rows of pairs.
    pub unsafe fn pack(self, part: &Matrices, panel: Span) {
        let (right, size) = (part.right, [part.depth / 2, part.columns]);
        // SAFETY: the caller vouches for the operand and the panel. The `F32`s only carry bits.
        unsafe {
            if right.step == SIZE {
                interleave(right, size, panel);
            } else {
                pack::copy(Isa::Avx512(self.0), DType::F32, size, Span { row: 2 * SIZE, ..right }, panel);
            }
        }
    }

    /// Runs panels of any width up to a whole one.
    pub unsafe fn run(self, panels: &Panels) {
        // SAFETY: the caller's contract is passed on.
        unsafe {
            if panels.first.columns == PANEL_VECTORS * Vector::LEN {
                return kernel::<_, Vector, Native, WIDE_ROWS, PANEL_VECTORS>(self.0, self, panels);
            }
            for column in (0..panels.first.columns).step_by(Vector::LEN) {
                let part = Panels { first: panels.first.columns_from(column, Vector::LEN), ..*panels };
                kernel::<_, Vector, Native, NARROW_ROWS, 1>(self.0, self, &part);
            }
        }
    }
}

impl InnerStep<Avx512, Vector> for PairDot {
    #[inline(always)]
    unsafe fn advance<const R: usize, const N: usize>(
        self,
        simd: Avx512,
        totals: &mut [[Vector; N]; R],
        left: [isize; R],
        right: [Vector; N],
        _: Position,
    ) {
        for row in 0..R {
            // SAFETY: the caller vouches for the addresses, and `self` for the instruction.
            unsafe {
                let a: Vector = broadcast(simd, left[row]);
                for n in 0..N {
                    totals[row][n] = add_pairs(totals[row][n].into(), a.into(), right[n].into()).simd_into(simd);
                }
            }
        }
    }
}

/// `_mm512_dpbf16_ps`, which would not be inlined into kernels that are compiled for plain AVX-512.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn add_pairs(mut total: __m512, a: __m512, b: __m512) -> __m512 {
    // SAFETY: the caller vouches for the instruction, which touches only these registers.
    unsafe {
        asm!(
            "vdpbf16ps {}, {}, {}",
            inout(zmm_reg) total,
            in(zmm_reg) a,
            in(zmm_reg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    total
}

/// Whether any value in these dense rows is below [`LEAST_SAFE`] and not zero.
#[target_feature(enable = "avx512f,avx512bw,avx512vl")]
unsafe fn has_tiny(span: Span, [rows, len]: [usize; 2]) -> bool {
    use std::arch::x86_64::*;
    const LANES: usize = 32;
    const ROWS_AHEAD: usize = 4;
    let mut least = _mm512_set1_epi16(-1);
    for row in 0..rows {
        for column in (0..len).step_by(LANES) {
            let mask = u32::MAX >> LANES.saturating_sub(len - column);
            prefetch(span.at(row + ROWS_AHEAD, column), 1);
            // SAFETY: the caller vouches for the row, and lanes past its end are masked.
            let bits = unsafe { _mm512_maskz_loadu_epi16(mask, span.at(row, column) as _) };
            let magnitudes = _mm512_and_si512(bits, _mm512_set1_epi16(MAGNITUDE as i16));
            // Taking 1 away makes zero the greatest.
            least = _mm512_min_epu16(least, _mm512_sub_epi16(magnitudes, _mm512_set1_epi16(1)));
        }
    }
    _mm512_cmplt_epu16_mask(least, _mm512_set1_epi16(LEAST_SAFE as i16 - 1)) != 0
}

/// Weaves each two dense rows into one row of pairs.
#[target_feature(enable = "avx512f,avx512bw,avx512vl")]
unsafe fn interleave(from: Span, [pairs, len]: [usize; 2], to: Span) {
    for pair in 0..pairs {
        let (even, odd) = (from.at(2 * pair, 0) as *const u16, from.at(2 * pair + 1, 0) as *const u16);
        let target = to.at(pair, 0) as *mut u32;
        for k in 0..len {
            // SAFETY: the caller vouches for the three rows.
            unsafe { target.add(k).write(u32::from(even.add(k).read()) | u32::from(odd.add(k).read()) << 16) };
        }
    }
}

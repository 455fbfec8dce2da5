//! Arithmetic on one float at a time, with its draws from the thread's stream.

use std::cell::{Cell, RefCell};

use super::Policy;
use super::stream::{bits_at, next_key};
use crate::dtype::Float;
use crate::format::{Bitwise, Chop, ExactOp};

/// A chop, made ready for many operations.
#[derive(Clone, Copy)]
pub(crate) struct Scalars {
    pub chop: Chop,
    quick: Option<Bitwise>,
}

thread_local! {
    /// A loop most often has one chop.
    static LATEST: Cell<Option<Scalars>> = const { Cell::new(None) };
    /// The scope's chop, unless the settings have changed since.
    static IN_FORCE: RefCell<Option<Scalars>> = const { RefCell::new(None) };
    static IS_STALE: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn settings_have_changed() {
    IS_STALE.set(true);
}

impl Scalars {
    /// Lends `job` the scope's chop where it lies, since a copy takes longer than an operation. It must enter no scope.
    #[inline(always)]
    pub fn in_force<T>(job: impl FnOnce(Option<&Self>) -> T) -> T {
        #[cold]
        fn refresh() {
            IN_FORCE.set(Policy::current().chop().map(Scalars::of));
            IS_STALE.set(false);
        }
        if IS_STALE.get() {
            refresh();
        }
        let own = IN_FORCE.with(std::ptr::from_ref);
        // SAFETY: it has no destructor, so it lasts as long as this thread. A closure would keep `job` out of line.
        job(unsafe { &*own }.borrow().as_ref())
    }

    #[inline(always)]
    pub fn of(chop: Chop) -> Self {
        LATEST.get().filter(|latest| latest.chop == chop).unwrap_or_else(|| Self::prepared(chop))
    }

    #[cold]
    fn prepared(chop: Chop) -> Self {
        let own = Self { chop, quick: Bitwise::new(chop).filter(|_| !chop.flips()) };
        LATEST.set(Some(own));
        own
    }

    /// The exact result of `op`, rounded once.
    #[inline(always)]
    pub fn compute(&self, op: ExactOp, operands: [f64; 3]) -> f64 {
        let key = if self.chop.draws() { next_key() } else { 0 };
        let quickly = |quick: &Bitwise| quick.compute(op, operands, if key == 0 { 0.0 } else { draw(key, 0) });
        self.quick.as_ref().and_then(quickly).unwrap_or_else(|| by_definition(self.chop, op, operands, key))
    }

    /// `x` as an operation reads it.
    #[inline(always)]
    pub fn operand(&self, x: f64) -> f64 {
        #[inline(never)]
        fn rounded(own: &Scalars, x: f64) -> f64 {
            let chop = own.chop.for_operands();
            let is_held = chop.rounding.is_random() && chop.round(x, 0.0) == x && x != 0.0;
            if is_held { x } else { Scalars { chop, ..*own }.compute(ExactOp::Keep, [x, 0.0, 0.0]) }
        }
        if self.quick.as_ref().is_some_and(|quick| quick.holds(x) || x.to_bits() == 0) { x } else { rounded(self, x) }
    }
}

fn draw(key: u64, position: u64) -> f64 {
    (bits_at(key, position) >> 11) as i64 as f64 * (f64::EPSILON / 2.0)
}

#[inline(never)]
fn by_definition(chop: Chop, op: ExactOp, operands: [f64; 3], key: u64) -> f64 {
    chop.flip_bit(chop.compute(op, operands, draw(key, 0)), draw(key, 1 << 60))
}

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident($($operand:ident),*) $op:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name<T: Float>(self $(, $operand: T)*) -> T {
            let (given, mut operands) = ([$($operand.into()),*], [0.0; 3]);
            operands[..given.len()].copy_from_slice(&given);
            T::nearest(Scalars::of(self).compute(ExactOp::$op, operands))
        }
    )*};
}

/// Arithmetic on plain floats. The operands enter as they are, and the exact result is rounded once.
///
/// ```
/// # use dimprec::prelude::*;
/// let chop = Chop::new(Format::FP64).rounding(Rounding::Up);
/// assert_eq!(chop.add(1.0, 1e-300), 1.0 + f64::EPSILON);
/// ```
impl Chop {
    operations! {
        /// Rounds one float. An `f32` gets the nearest value that it can hold, if the format has more.
        apply(x) Keep;
        /// `a + b`.
        add(a, b) Add;
        /// `a - b`.
        sub(a, b) Sub;
        /// `a * b`.
        mul(a, b) Mul;
        /// `a / b`.
        div(a, b) Div;
        /// The square root.
        sqrt(x) Sqrt;
        /// `a * b + c`.
        mul_add(a, b, c) MulAdd;
    }
}

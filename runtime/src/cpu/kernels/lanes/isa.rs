//! Which vector instructions the kernels use.

use std::cell::Cell;
use std::fmt;
use std::sync::LazyLock;

use fearless_simd::Level;

#[cfg(target_arch = "x86_64")]
pub(crate) type Baseline = fearless_simd::Sse2;
#[cfg(target_arch = "aarch64")]
pub(crate) type Baseline = fearless_simd::Neon;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) type Baseline = fearless_simd::Fallback;

/// Proof that this CPU has a set of instructions.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    Baseline(Baseline),
}

impl Isa {
    #[inline]
    pub(crate) fn vector_bytes(self) -> usize {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => 64,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => 32,
            Self::Baseline(_) => 16,
        }
    }
}

/// Compiles `$body` once per instruction set, and runs the one for `$isa`. In it, `S` names the type of `$simd`.
macro_rules! dispatch {
    ($isa:expr, $simd:pat => $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::kernels::Isa::Avx512(token) => $crate::cpu::kernels::lanes::dispatch!(@with token: fearless_simd::Avx512, $simd => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::kernels::Isa::Avx2(token) => $crate::cpu::kernels::lanes::dispatch!(@with token: fearless_simd::Avx2, $simd => $body),
            $crate::cpu::kernels::Isa::Baseline(token) => $crate::cpu::kernels::lanes::dispatch!(@with token: $crate::cpu::kernels::lanes::isa::Baseline, $simd => $body),
        }
    };
    (@with $token:ident: $type:ty, $simd:pat => $body:expr) => {{
        type S = $type;
        <S as fearless_simd::Simd>::vectorize($token, #[inline(always)] move || { let $simd = $token; $body })
    }};
}

pub(crate) use dispatch;

/// A set of vector instructions that this CPU has: `avx512`, `avx2`, `neon` or `portable`.
///
/// The kernels use the best one, unless the environment variable `DIMPREC_ISA` names another.
///
/// ```
/// # use dimprec::{InstructionSet, prelude::*};
/// for set in InstructionSet::available() {
///     let sum = set.scope(|| tensor![1.0, 2.0].sum(0).eval())?;
///     assert_eq!(sum.item::<f32>()?, 3.0);
/// }
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(pub(crate) Isa);

thread_local! {
    static CHOSEN: Cell<Option<InstructionSet>> = const { Cell::new(None) };
}

impl InstructionSet {
    /// Those that this CPU has, the best first.
    pub fn available() -> Vec<Self> {
        let level = Level::new();
        #[cfg(target_arch = "x86_64")]
        let sets =
            [level.as_avx512().map(Isa::Avx512), level.as_avx2().map(Isa::Avx2), level.as_sse2().map(Isa::Baseline)];
        #[cfg(target_arch = "aarch64")]
        let sets = [level.as_neon().map(Isa::Baseline)];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let sets = [level.is_fallback().then(|| Isa::Baseline(Baseline::new()))];
        sets.into_iter().flatten().map(Self).collect()
    }

    /// The one that an evaluation started here would use.
    pub fn current() -> Self {
        static DEFAULT: LazyLock<InstructionSet> = LazyLock::new(|| {
            let (sets, named) = (InstructionSet::available(), std::env::var("DIMPREC_ISA").unwrap_or_default());
            *sets.iter().find(|set| set.to_string() == named).unwrap_or(&sets[0])
        });
        CHOSEN.get().unwrap_or_else(|| *DEFAULT)
    }

    /// Uses this one for the evaluations that `job` starts on this thread.
    pub fn scope<T>(self, job: impl FnOnce() -> T) -> T {
        struct Restore(Option<InstructionSet>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CHOSEN.set(self.0);
            }
        }
        let _restore = Restore(CHOSEN.replace(Some(self)));
        job()
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self.0 {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(_) => "avx2",
            Isa::Baseline(_) if cfg!(target_arch = "aarch64") => "neon",
            Isa::Baseline(_) => "portable",
        })
    }
}

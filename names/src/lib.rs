//! The keys and values of dimprec's settings, as text. Use them through that crate.
//!
//! `prec!` checks its settings with this parser, and the runtime reads them with it, so every name and every range
//! stands here alone. What it gives is plain data, which has been checked. An error is its message.

mod formats;
mod settings;
mod tables;
mod units;
mod words;

pub use formats::{Chop, Format, Modifier, Quantizer, Scaled};
pub use settings::{Key, Setting, settings};
pub use tables::mode;
pub use units::{Feature, Unit};
pub use words::nearest;

/// A value, or the message that says what is wrong and how to fix it.
pub type Result<T> = std::result::Result<T, String>;

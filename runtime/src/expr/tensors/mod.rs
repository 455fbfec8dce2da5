//! Making tensors, reading them out, and writing into them.

mod assign;
mod checks;
mod compact;
mod construct;
mod floats;
mod literal;
mod readout;
mod target;
mod windows;

pub use assign::{Assign, Assignment};
pub use literal::literal;
pub use target::Target;

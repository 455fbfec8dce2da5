//! What the library does, through its public API.

mod random_programs;

//! The programs. Every third of a family but the loops is held back. Each lists its floats before its indices.

mod dynamic;
mod graphs;
mod loops;
mod networks;
mod physics;
mod recurrent;
mod signals;
mod statistics;
mod transformers;
mod vision;

use crate::program::Entry;

pub fn all() -> impl Iterator<Item = Entry> {
    let families = [
        transformers::PROGRAMS,
        vision::PROGRAMS,
        recurrent::PROGRAMS,
        graphs::PROGRAMS,
        physics::PROGRAMS,
        signals::PROGRAMS,
        statistics::PROGRAMS,
        networks::PROGRAMS,
        dynamic::PROGRAMS,
        loops::PROGRAMS,
    ];
    families.into_iter().flatten().copied()
}

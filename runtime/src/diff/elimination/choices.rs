//! The orders that an elimination can take, and what it costs.

/// The order in which to eliminate vertices. They are numbered from 1 as the traced function makes them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Elimination {
    /// Rising order, which is forward mode.
    Forward,
    /// Falling order, which is reverse mode.
    Reverse,
    /// Always the vertex that is cheapest now; in a tie, the highest.
    Markowitz,
    /// The cheapest order that a seeded search of bounded length finds. It is never dearer than the three above.
    Search,
    /// These vertices, which must be all but the outputs.
    Order(Vec<usize>),
}

/// The arithmetic of an elimination, for one entry of a batch. Computing the partial derivatives is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// Multiplications. Those by +1 and -1 count, though they are not executed.
    pub muls: usize,
    /// Additions of edges that meet.
    pub adds: usize,
}

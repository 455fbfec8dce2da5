//! Tiles, and where their elements lie.

/// Where the elements of a tile lie: an address, and the bytes to the next row and to the next element.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub start: isize,
    pub row: isize,
    pub step: isize,
    /// For a stream, how many bytes ahead to fetch, and otherwise 0.
    pub ahead: isize,
}

impl Span {
    #[inline(always)]
    pub fn new(start: isize, row: isize, step: isize) -> Self {
        Self { start, row, step, ahead: 0 }
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> isize {
        let offset = self.row.wrapping_mul(row as isize).wrapping_add(self.step.wrapping_mul(column as isize));
        self.start.wrapping_add(offset)
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { row: self.step, step: self.row, ..self }
    }
}

/// The rows `first..end`, each of `len` elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tile {
    pub first: usize,
    pub end: usize,
    pub len: usize,
}

impl Tile {
    #[inline(always)]
    pub fn new(rows: usize, len: usize) -> Self {
        Self { first: 0, end: rows, len }
    }

    #[inline(always)]
    pub fn rows(self) -> std::ops::Range<usize> {
        self.first..self.end
    }

    /// One long row, if in every span each row starts where the last one ended.
    #[inline(always)]
    pub fn flattened<'a>(self, mut spans: impl Iterator<Item = &'a Span>) -> Self {
        let joins = self.first == 0 && self.end > 1 && spans.all(|span| span.row == span.step * self.len as isize);
        if joins { Self::new(1, self.end * self.len) } else { self }
    }
}

/// The place of a span in a kernel's table.
pub(crate) type Slot = u32;

/// The spans of one call.
#[derive(Clone, Copy)]
pub(crate) struct Spans<'a> {
    pub table: &'a [Span],
    pub slots: &'a [Slot],
}

impl Spans<'_> {
    #[inline(always)]
    pub fn get(self, position: usize) -> Span {
        let span = &self.table[self.slots[position] as usize];
        // The start has just been written, and a wider load of it would wait for every earlier store to finish.
        // SAFETY: it is a reference.
        Span { start: unsafe { std::ptr::read_volatile(&span.start) }, ..*span }
    }

    #[inline(always)]
    pub fn first<const N: usize>(self) -> [Span; N] {
        std::array::from_fn(|position| self.get(position))
    }

    #[inline(always)]
    pub fn last(self) -> Span {
        self.get(self.slots.len() - 1)
    }
}

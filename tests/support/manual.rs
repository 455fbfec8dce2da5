//! The snippets of the manual, as doctests.

macro_rules! pages {
    ($($name:ident $path:literal),* $(,)?) => {$(
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme "../../README.md",
    architecture "../../docs/architecture.md",
    coming_from "../../docs/coming-from.md",
    coming_from_chop "../../docs/coming-from-chop.md",
    debugging "../../docs/debugging.md",
    derivatives "../../docs/derivatives.md",
    examples "../../docs/examples.md",
    files "../../docs/files.md",
    formats "../../docs/formats.md",
    loops "../../docs/loops.md",
    mixed "../../docs/mixed.md",
    numerics "../../docs/numerics.md",
    performance "../../docs/performance.md",
    precision "../../docs/precision.md",
    reference "../../docs/reference.md",
    tutorial "../../docs/tutorial.md",
}

//! Naming axes: by dim, dim list, position, or a tuple of them.

use std::ops::RangeFull;

use smallvec::SmallVec;

use super::integer::{Integer, for_integers};
use super::tuples::for_tuples;
use crate::dim::{Dim, DimList};
use crate::error::{Result, ensure};
use crate::graph::AxisList;
use crate::sealed::Sealed;
use crate::tensor::Levels;

#[derive(Clone, Debug)]
pub enum Name {
    Dim(Dim),
    List(DimList),
    Position(i64),
    EveryPosition,
    /// The names up to the matching `Close` are a pack.
    Open,
    Close,
}

/// Axes as the caller named them.
#[derive(Clone, Debug, Default)]
pub struct Named(pub(crate) SmallVec<[Name; 4]>);

/// One or more axes: a [`Dim`], a [`DimList`], a positional number, `..` for all positional axes, or a tuple,
/// array or `Vec` of these. In `order`, an inner tuple is a pack.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name an axis",
    note = "an axis is a dim, a dim list, a positional number, or a tuple of them",
    note = "`max` and `min` take an axis; to compare with a value, use `maximum` or `minimum`"
)]
pub trait Axes: Sealed {
    #[doc(hidden)]
    fn name_into(&self, names: &mut Named, is_nested: bool);
}

impl Named {
    #[inline]
    pub(crate) fn of(axes: &(impl Axes + ?Sized)) -> Self {
        let mut names = Self::default();
        axes.name_into(&mut names, false);
        names
    }

    /// The axes in the order named, none of them twice.
    #[inline]
    pub(crate) fn resolve(&self, levels: &Levels) -> Result<AxisList> {
        if let [Name::Dim(dim)] = &self.0[..] {
            return levels.axis_of(dim).map(|axis| AxisList::from_buf_and_len([axis; 4], 1));
        }
        Ok(self.resolve_groups(levels)?.0)
    }

    /// The axes, and how many of them each pack or lone axis has.
    pub(crate) fn resolve_groups(&self, levels: &Levels) -> Result<(AxisList, AxisList)> {
        let (mut axes, mut groups, mut depth) = (AxisList::new(), AxisList::new(), 0);
        for name in &self.0 {
            let before = axes.len();
            match name {
                Name::Dim(dim) => axes.push(levels.axis_of(dim)?),
                Name::List(list) => {
                    list.resolve()?.iter().try_for_each(|dim| levels.axis_of(dim).map(|axis| axes.push(axis)))?
                }
                Name::Position(position) => axes.push(levels.axis_at(*position)?),
                Name::EveryPosition => axes.extend(levels.dims.len()..levels.rank()),
                Name::Open if depth == 0 => (depth, _) = (1, groups.push(0)),
                Name::Open => depth += 1,
                Name::Close => depth -= 1,
            }
            match groups.last_mut().filter(|_| depth > 0) {
                Some(pack) => *pack += axes.len() - before,
                None => (before..axes.len()).for_each(|_| groups.push(1)),
            }
        }
        for (k, &axis) in axes.iter().enumerate() {
            let name = || {
                levels
                    .dims
                    .get(axis)
                    .map_or_else(|| format!("axis {}", axis - levels.dims.len()), |dim| format!("`{dim}`"))
            };
            ensure!(!axes[..k].contains(&axis), BadAxis, "{} is named twice; name each axis once", name());
        }
        Ok((axes, groups))
    }

    /// The dims, where only dims can be meant.
    pub(crate) fn dims(&self) -> Result<Vec<Dim>> {
        let mut dims = Vec::new();
        for name in &self.0 {
            match name {
                Name::Dim(dim) => dims.push(dim.clone()),
                Name::List(list) => dims.extend_from_slice(list.resolve()?),
                _ => {
                    ensure!(
                        matches!(name, Name::Open | Name::Close),
                        BadAxis,
                        "a dim is needed here, not a positional axis"
                    );
                }
            }
        }
        Ok(dims)
    }

    fn group(&mut self, is_nested: bool, members: impl FnOnce(&mut Self)) {
        if !is_nested {
            return members(self);
        }
        self.0.push(Name::Open);
        members(self);
        self.0.push(Name::Close);
    }
}

macro_rules! single {
    ($($type:ty => |$value:pat_param| $name:expr;)*) => {$(
        impl Axes for $type {
            #[inline]
            fn name_into(&self, names: &mut Named, _: bool) {
                let $value = self;
                names.0.push($name);
            }
        }
    )*};
}

single! {
    Dim => |dim| Name::Dim(dim.clone());
    DimList => |list| Name::List(list.clone());
    RangeFull => |_| Name::EveryPosition;
}

macro_rules! positions {
    ($($type:ty),*) => { single! { $($type => |position| Name::Position(position.saturated());)* } };
}

for_integers!(positions);

impl<T: Axes + ?Sized> Axes for &T {
    #[inline]
    fn name_into(&self, names: &mut Named, is_nested: bool) {
        T::name_into(self, names, is_nested);
    }
}

impl Axes for () {
    fn name_into(&self, names: &mut Named, is_nested: bool) {
        names.group(is_nested, |_| {});
    }
}

macro_rules! sequences {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<T: Axes, $($generics)*> Axes for $type {
            fn name_into(&self, names: &mut Named, is_nested: bool) {
                names.group(is_nested, |names| self.iter().for_each(|member| member.name_into(names, true)));
            }
        }
    )*};
}

sequences!([] [T], [] Vec<T>, [const N: usize] [T; N]);

macro_rules! tuple_axes {
    ($($name:ident $index:tt),+) => {
        impl<$($name: Axes),+> Axes for ($($name,)+) {
            fn name_into(&self, names: &mut Named, is_nested: bool) {
                names.group(is_nested, |names| { $(self.$index.name_into(names, true);)+ });
            }
        }
    };
}

for_tuples!(tuple_axes);

/// Its members stay apart, even inside a tuple.
impl Axes for Named {
    fn name_into(&self, names: &mut Named, _: bool) {
        names.0.extend(self.0.iter().cloned());
    }
}

/// The dims that `axes` names.
pub(crate) fn dims_named(axes: &impl Axes) -> Result<Vec<Dim>> {
    Named::of(axes).dims()
}

crate::sealed::seal!((Named));

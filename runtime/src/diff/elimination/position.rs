//! Where along an axis a term lands, as a function of dims, and substituting such functions for dims.

use crate::dim::Dim;
use crate::error::{Result, Site};
use crate::expr::{Affine, Expr, Item, Structure};
use crate::graph::rename;

#[derive(Clone)]
pub(super) enum Position {
    Affine(Affine),
    Computed(Expr),
}

/// Dims, and what each is replaced by, all at once.
#[derive(Default)]
pub(super) struct Substitution<'a>(pub Vec<(&'a Dim, &'a Position)>);

impl Position {
    pub fn dim(dim: &Dim) -> Self {
        Self::Affine(Affine::dim(dim))
    }

    /// The dim that this is, if it is just that.
    pub fn as_dim(&self) -> Option<&Dim> {
        match self {
            Self::Affine(Affine { offset: 0, terms }) if terms.len() == 1 && terms[0].0 == 1 => Some(&terms[0].1),
            _ => None,
        }
    }

    pub fn dims(&self) -> Vec<Dim> {
        match self {
            Self::Affine(affine) => affine.terms.iter().map(|term| term.1.clone()).collect(),
            Self::Computed(index) => index.dims().unwrap_or_default(),
        }
    }

    pub fn expr(&self) -> Expr {
        match self {
            Self::Affine(Affine { offset, terms }) => {
                terms.iter().fold(Expr::from(offset), |sum, (step, dim)| sum + *step * dim)
            }
            Self::Computed(index) => index.clone(),
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Affine(a), Self::Affine(b)) if a == b)
    }
}

impl<'a> Substitution<'a> {
    pub fn new(dims: &'a [Dim], positions: &'a [Position]) -> Self {
        Self(dims.iter().zip(positions).filter(|(dim, position)| position.as_dim() != Some(dim)).collect())
    }

    fn get(&self, dim: &Dim) -> Option<&'a Position> {
        self.0.iter().find(|entry| entry.0 == dim).map(|entry| entry.1)
    }

    pub fn of_expr(&self, values: &Expr) -> Result<Expr> {
        if self.0.is_empty() {
            return Ok(values.clone());
        }
        let node = values.node()?;
        let replaced: Vec<(&Dim, &Position)> =
            node.levels.dims.iter().filter_map(|dim| Some((dim, self.get(dim)?))).collect();
        // A dim may stand for a shorter run of a longer axis, which is no renaming.
        if replaced.iter().all(|(dim, position)| position.as_dim().is_some_and(|new| new.size() == dim.size())) {
            let new = |dim: &Dim| self.get(dim).and_then(Position::as_dim).unwrap_or(dim).clone();
            return rename(node.clone(), new, Site::caller()).map(Expr::from);
        }
        let (dims, items): (Vec<&Dim>, Vec<Item>) =
            replaced.into_iter().map(|(dim, position)| (dim, Item::of(position.expr()))).unzip();
        Ok(values.order(dims).at(items))
    }

    pub fn of_option(&self, values: Option<&Expr>) -> Result<Option<Expr>> {
        values.map(|values| self.of_expr(values)).transpose()
    }

    pub fn of_position(&self, position: &Position) -> Result<Position> {
        if let Some(dim) = position.as_dim() {
            return Ok(self.get(dim).unwrap_or(position).clone());
        }
        let affine = |Affine { offset, terms }: &Affine| {
            terms.iter().try_fold(Affine { offset: *offset, ..Affine::default() }, |sum, (step, dim)| {
                match self.get(dim) {
                    None => sum.plus(Affine::dim(dim), *step),
                    Some(Position::Affine(inner)) => sum.plus(inner.clone(), *step),
                    Some(Position::Computed(_)) => None,
                }
            })
        };
        match if let Position::Affine(own) = position { affine(own) } else { None } {
            Some(affine) => Ok(Position::Affine(affine)),
            None => self.of_expr(&position.expr()).map(Position::Computed),
        }
    }
}

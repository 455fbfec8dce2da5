//! Sums under a chop and under `accumulate` and `products`.

use super::cast;
use super::operation::{Operation, exactness, holding, round_node};
use crate::dtype::DType;
use crate::error::Result;
use crate::format::{Chop, ExactOp, Format};
use crate::graph::{Combine, Elementwise, Fold, Inputs, Node, NodeData, Op, Role, only};
use crate::limits::MAX_FACTORS;
use crate::precision::next_key;

fn product(factors: Inputs, like: &Node) -> Result<Node> {
    let dtype = factors[0].dtype;
    Ok(Node::from(NodeData::joining(Op::Map(Elementwise::Mul), factors, dtype)?).with(|data| data.weak = like.weak))
}

/// Rebuilds each factor of a product, keeping a square a square.
fn each_factor(product: &Node, mut rebuild: impl FnMut(&Node) -> Result<Node>) -> Result<Inputs> {
    let (a, b) = (&product.inputs[0], &product.inputs[1]);
    let first = rebuild(a)?;
    let second = if a.id() == b.id() { first.clone() } else { rebuild(b)? };
    Ok(Inputs::from_iter([first, second]))
}

impl Operation {
    /// What a sum adds up: its operand, or the product behind it if this same chop rounded that.
    #[inline]
    pub fn summand(&self, operand: Node) -> Result<Node> {
        // A cast to a wider accumulator must not hide the product from it.
        if self.chop.is_none()
            && operand.dtype != self.working
            && operand.is_map(Elementwise::Mul)
            && !operand.dtype.is_discrete()
        {
            return Ok(operand);
        }
        match self.chop.map(|chop| unrounded(&operand, chop, &mut { MAX_FACTORS })).transpose()?.flatten() {
            Some(product) => Ok(product),
            None => Ok(self.operands(only(operand))?.swap_remove(0)),
        }
    }

    /// How to add up `summand`, the node that the fold reads, and the fold's random key.
    #[inline]
    pub fn accumulation(&self, summand: Node) -> Result<(Fold, Node, u64)> {
        let (accumulate, products) = (self.settings.accumulate(), self.settings.products());
        if summand.dtype.is_discrete() || accumulate.or(products).is_none() {
            return Ok((Fold::Free(Combine::Sum), summand, 0));
        }
        let chop = accumulate.unwrap_or(Chop::new(Format::of_dtype(self.working)));
        let is_product = summand.is_map(Elementwise::Mul);
        // Only two real factors fit in one fused multiply-add; other products are exact for longer in 64 bits.
        let is_long = is_product
            && (summand.dtype.is_complex()
                || (products.is_none() && summand.inputs.iter().any(|factor| factor.is_map(Elementwise::Mul))));
        let formats = [Some(chop.format()), products.map(Chop::format), is_long.then_some(Format::FP64)];
        let working = formats.into_iter().flatten().fold(summand.dtype, holding);
        let addends = self.addends(&summand, working, products, &mut { MAX_FACTORS })?;
        let exact = if addends.is_map(Elementwise::Mul) && !working.is_complex() {
            ExactOp::MulAdd
        } else {
            exactness(ExactOp::Add, chop, working, std::slice::from_ref(&addends))
        };
        Ok((Fold::Rounded { chop, exact }, addends, if chop.rounding.is_random() { next_key() } else { 0 }))
    }

    /// Ends a sum. With no chop, an accumulator's own rounding still gets a node, which is where `audit` looks.
    #[inline]
    pub fn finish_sum(&self, total: Node) -> Node {
        match self.settings.accumulate().filter(|_| self.chop.is_none() && !total.dtype.is_discrete()) {
            Some(chop) => self.finish(
                round_node(total, chop, ExactOp::Keep, (Role::Result, self.name, self.site), Some(1)),
                ExactOp::Keep,
            ),
            None => self.finish(total, ExactOp::Keep),
        }
    }

    /// `node` in the working type, with each of its products rounded by `products`.
    fn addends(&self, node: &Node, working: DType, products: Option<Chop>, budget: &mut usize) -> Result<Node> {
        if !node.is_map(Elementwise::Mul) || *budget <= 1 {
            return cast(node, working, self.site);
        }
        *budget -= 1;
        let factors = each_factor(node, |factor| self.addends(factor, working, products, budget))?;
        let Some(chop) = products else { return product(factors, node) };
        let exact = exactness(ExactOp::Mul, chop, working, &factors);
        Ok(round_node(product(factors, node)?, chop, exact, (Role::Explicit, "products", self.site), None))
    }
}

/// The product that `node` is the rounding of, with its factors' own products unrounded too.
fn unrounded(node: &Node, chop: Chop, budget: &mut usize) -> Result<Option<Node>> {
    let is_widened = matches!(node.op, Op::Cast) && node.dtype >= node.inputs[0].dtype;
    let rounded = if is_widened { &node.inputs[0] } else { node };
    let is_result = matches!(&rounded.op, Op::Round(round) if round.role == Role::Result && round.chop == chop);
    if !is_result || !rounded.inputs[0].is_map(Elementwise::Mul) || *budget <= 1 {
        return Ok(None);
    }
    *budget -= 1;
    let own = &rounded.inputs[0];
    let factors = each_factor(own, |factor| {
        Ok(unrounded(factor, chop, budget)?
            .map_or_else(|| factor.clone(), |inner| super::operation::exactly(&inner, factor.dtype)))
    })?;
    product(factors, own).map(Some)
}

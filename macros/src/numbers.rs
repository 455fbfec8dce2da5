//! Methods of the language that Rust numbers have too. A macro sees no types, so the runtime tells the two apart.

use crate::ast::{Argument, Axes, CallArgument, Item, Node};
use crate::operations::Parameter;

/// Whether this could be made of Rust numbers and dims alone.
pub fn may_be_number(node: &Node) -> bool {
    match node {
        Node::Dim(_) | Node::Local(_) | Node::Rust(_) => true,
        Node::Index { base, index } => {
            let picks = |item: &Item| match item {
                Item::Computed(None, index) => is_entry(index) && may_be_number(index),
                _ => matches!(item, Item::Rust(_)),
            };
            may_be_number(base) && index.items.iter().all(picks)
        }
        Node::Operation { receiver, name, arguments } => {
            let keeps_numbers = |argument: &Argument| match argument {
                Argument::Operand(operand) => may_be_number(operand),
                Argument::Axes(Parameter::Named, _) => true,
                Argument::Axes(_, Axes::Rust(_)) => name == "max" || name == "min",
                _ => false,
            };
            receiver.as_deref().is_none_or(may_be_number) && arguments.iter().all(keeps_numbers)
        }
        Node::Call { arguments, .. } => arguments.iter().all(|argument| matches!(argument, CallArgument::Rust(_))),
        Node::Suffix(inner, _) => may_be_number(inner),
        Node::Block(block) | Node::Prec(_, block) => may_be_number(&block.tail),
        Node::Tuple(_) | Node::Assign(_) | Node::Invalid => false,
    }
}

/// Whether this reads an entry such as `shape[0]`, which is a number to Rust and an array's element to the runtime.
pub fn is_entry(node: &Node) -> bool {
    match node {
        Node::Index { .. } => true,
        Node::Operation { receiver, arguments, .. } => {
            receiver.as_deref().is_some_and(is_entry)
                || arguments.iter().any(|argument| matches!(argument, Argument::Operand(operand) if is_entry(operand)))
        }
        Node::Block(block) | Node::Prec(_, block) => is_entry(&block.tail),
        _ => false,
    }
}

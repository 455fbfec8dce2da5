//! A parsed `dims!` or `expr!`.

use proc_macro2::{Ident, Span, TokenStream};

use crate::operations::Parameter;
use crate::settings::Settings;

pub struct Declaration {
    pub name: Ident,
    pub size: Option<TokenStream>,
    pub is_list: bool,
}

pub struct Block {
    pub statements: Vec<Statement>,
    pub tail: Box<Node>,
}

pub enum Statement {
    Let { pattern: TokenStream, names: Vec<Ident>, bindings: Vec<Binding>, is_single: bool, value: Node },
    Rust(Rust),
}

/// A variable that a `let` makes, and that owns its value.
pub struct Binding {
    pub name: Ident,
    pub is_mutable: bool,
}

/// A mention of a header dim: its token, and its place in the header.
#[derive(Clone)]
pub struct DimUse {
    pub token: Ident,
    pub dim: usize,
}

/// Plain Rust.
pub struct Rust {
    pub tokens: TokenStream,
    /// Whether it names memory that can be borrowed, and is not a temporary.
    pub is_place: bool,
    /// The header dims that it names, and the `let` names.
    pub dims: Vec<usize>,
    pub locals: Vec<Ident>,
}

pub enum Node {
    Dim(DimUse),
    Local(Ident),
    Rust(Rust),
    Index {
        base: Box<Node>,
        index: Index,
    },
    /// A method or, with no receiver, a function of the language. Operators and `if` are methods too.
    Operation {
        receiver: Option<Box<Node>>,
        name: Ident,
        arguments: Vec<Argument>,
    },
    /// A call of a Rust function, or of a Rust method: `path` is then a dot and its name.
    Call {
        receiver: Option<Box<Node>>,
        path: TokenStream,
        arguments: Vec<CallArgument>,
        span: Span,
    },
    /// `?`, or a field.
    Suffix(Box<Node>, TokenStream),
    Tuple(Vec<Node>),
    Block(Block),
    Prec(Settings, Block),
    Assign(Assign),
    /// Its error has been reported.
    Invalid,
}

pub struct Assign {
    pub root: Rust,
    pub chain: Vec<Index>,
    /// The name of the runtime's variant, at the operator.
    pub operator: Ident,
    pub value: Box<Node>,
}

pub struct Index {
    pub items: Vec<Item>,
    pub span: Span,
}

pub enum Item {
    Dim(DimUse),
    Pack(Vec<Axes>, Span),
    Ellipsis(TokenStream),
    Slice {
        start: Option<Rust>,
        end: Option<Rust>,
        is_inclusive: bool,
        step: Option<Rust>,
    },
    /// A Rust range, and its step.
    Stepped(Rust, Rust),
    /// With the name of `wrap`, `clamp` or `pad`, if it is one.
    Computed(Option<Ident>, Node),
    Rust(Rust),
}

pub enum Axes {
    Dim(DimUse),
    Group(Vec<Axes>),
    Rust(Rust),
}

pub enum Argument {
    Operand(Node),
    Rust(Rust),
    Item(Item),
    Parts(Vec<(Node, Option<Axes>)>),
    /// A Rust list of parts.
    PartList(Rust),
    Axes(Parameter, Axes),
}

pub enum CallArgument {
    Rust(Rust),
    Dim(DimUse),
    Expr(Node),
    /// `&e`.
    Evaluated(Node),
}

impl Block {
    /// The assignment that this ends in.
    pub fn assignment(&self) -> Option<&Assign> {
        match &*self.tail {
            Node::Assign(assign) => Some(assign),
            Node::Block(block) | Node::Prec(_, block) => block.assignment(),
            _ => None,
        }
    }
}

//! What can be proved wrong before the program runs. Whatever might be right passes.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, Span};

use crate::ast::{
    Argument, Assign, Axes, Block, CallArgument, Declaration, DimUse, Index, Item, Node, Rust, Statement,
};
use crate::errors::Errors;
use crate::operations::{self, Parameter};

/// The header dims of a value. A dim list may be empty, so it is never certain.
#[derive(Clone, Default)]
struct Carried {
    /// Each with the token that brought it in.
    certain: BTreeMap<usize, Ident>,
    possible: BTreeSet<usize>,
    /// An error was reported inside it, so nothing more is said of it.
    is_poisoned: bool,
}

impl Carried {
    fn merge(&mut self, other: Self) {
        for (dim, token) in other.certain {
            self.certain.entry(dim).or_insert(token);
        }
        self.possible.extend(other.possible);
        self.is_poisoned |= other.is_poisoned;
    }

    /// What Rust code may make of these values.
    fn uncertain(self) -> Self {
        Self { certain: BTreeMap::new(), ..self }
    }
}

struct Checker<'a> {
    header: &'a [Declaration],
    errors: &'a mut Errors,
    locals: Vec<(Ident, Carried)>,
    /// The dims that may have a size by now, and the lists that may have a length.
    maybe_sized: BTreeSet<usize>,
    /// The dims that Rust code has held, and so may return from any later call.
    escaped: BTreeSet<usize>,
}

pub fn check(header: &[Declaration], mentions: &[Ident], body: &Block, errors: &mut Errors) {
    check_declared_once(header, errors);
    // A dim that nothing names is a leftover, or a typo for one that is named.
    for (position, Declaration { name, .. }) in header.iter().enumerate() {
        if !mentions.contains(name)
            && !name.to_string().starts_with('_')
            && header[..position].iter().all(|earlier| earlier.name != *name)
        {
            errors.on(name, format!("the dim `{name}` is never used; remove it from the header"));
        }
    }
    let maybe_sized = (0..header.len()).filter(|&dim| header[dim].size.is_some()).collect();
    let mut checker = Checker { header, errors, locals: Vec::new(), maybe_sized, escaped: BTreeSet::new() };
    checker.block(body, true);
}

/// The second of two dims with one name would hide the first.
pub fn check_declared_once(header: &[Declaration], errors: &mut Errors) {
    for (position, Declaration { name, .. }) in header.iter().enumerate() {
        if header[..position].iter().any(|earlier| earlier.name == *name) {
            errors.on(name, format!("the dim `{name}` is declared twice; rename or remove one"));
        }
    }
}

impl Checker<'_> {
    fn block(&mut self, block: &Block, is_result: bool) -> Carried {
        let outer = self.locals.len();
        for statement in &block.statements {
            match statement {
                Statement::Let { names, value: Node::Tuple(members), .. } if names.len() == members.len() => {
                    let members: Vec<Carried> = members.iter().map(|member| self.node(member)).collect();
                    self.locals.extend(names.iter().cloned().zip(members));
                }
                Statement::Let { names, value, .. } => {
                    let carried = self.node(value);
                    self.locals.extend(names.iter().map(|name| (name.clone(), carried.clone())));
                }
                Statement::Rust(rust) => drop(self.rust(rust)),
            }
        }
        let carried = if is_result { self.result(&block.tail) } else { self.node(&block.tail) };
        self.locals.truncate(outer);
        carried
    }

    /// A header dim means nothing outside its macro, so no result may carry one.
    fn result(&mut self, result: &Node) -> Carried {
        match result {
            Node::Tuple(members) => members.iter().for_each(|member| drop(self.result(member))),
            Node::Prec(_, block) => drop(self.block(block, true)),
            _ => {
                let carried = self.node(result);
                for token in carried.certain.values().filter(|_| !carried.is_poisoned) {
                    self.errors.on(
                        token,
                        format!("the result still carries `{token}`; sum over `{token}` or add it to `order`"),
                    );
                }
            }
        }
        Carried::default()
    }

    fn node(&mut self, node: &Node) -> Carried {
        match node {
            Node::Dim(dim) => self.carrying(dim),
            Node::Local(name) => self.local(name),
            Node::Rust(rust) => self.rust(rust),
            Node::Index { base, index } => {
                let mut carried = self.node(base);
                carried.merge(self.index(index));
                carried
            }
            Node::Operation { receiver, name, arguments } => {
                let mut carried = receiver.as_ref().map(|receiver| self.node(receiver)).unwrap_or_default();
                arguments.iter().for_each(|argument| self.argument(name, argument, &mut carried));
                if operations::is_derivative(&name.to_string()) { self.escape(carried, true) } else { carried }
            }
            Node::Call { receiver, arguments, .. } => self.call(receiver.as_deref(), arguments),
            Node::Suffix(inner, _) => self.node(inner),
            Node::Tuple(members) => members.iter().fold(Carried::default(), |mut all, member| {
                all.merge(self.node(member).uncertain());
                all
            }),
            Node::Block(block) | Node::Prec(_, block) => self.block(block, false),
            Node::Assign(assign) => self.assign(assign),
            Node::Invalid => {
                self.maybe_sized.extend(0..self.header.len());
                Carried { is_poisoned: true, ..Carried::default() }
            }
        }
    }

    fn carrying(&self, DimUse { token, dim }: &DimUse) -> Carried {
        let certain = (!self.header[*dim].is_list).then(|| (*dim, token.clone()));
        Carried { certain: certain.into_iter().collect(), possible: [*dim].into(), is_poisoned: false }
    }

    fn local(&self, name: &Ident) -> Carried {
        self.locals.iter().rfind(|local| local.0 == *name).map(|local| local.1.clone()).unwrap_or_default()
    }

    /// Rust code may size, add or remove any dim that it is given.
    fn rust(&mut self, rust: &Rust) -> Carried {
        let mut carried = Carried { possible: rust.dims.iter().copied().collect(), ..Carried::default() };
        rust.locals.iter().for_each(|name| carried.merge(self.local(name).uncertain()));
        self.escape(carried, !rust.is_place)
    }

    fn escape(&mut self, mut carried: Carried, runs_code: bool) -> Carried {
        self.maybe_sized.extend(&carried.possible);
        self.escaped.extend(&carried.possible);
        carried.possible.extend(self.escaped.iter().filter(|_| runs_code));
        carried.uncertain()
    }

    fn call(&mut self, receiver: Option<&Node>, arguments: &[CallArgument]) -> Carried {
        let mut carried = receiver.map(|receiver| self.node(receiver)).unwrap_or_default();
        for argument in arguments {
            carried.merge(match argument {
                CallArgument::Rust(rust) => self.rust(rust),
                CallArgument::Dim(dim) => self.carrying(dim),
                CallArgument::Expr(node) | CallArgument::Evaluated(node) => self.node(node),
            });
        }
        self.escape(carried, true)
    }

    fn argument(&mut self, operation: &Ident, argument: &Argument, carried: &mut Carried) {
        match argument {
            Argument::Operand(node) => carried.merge(self.node(node)),
            Argument::Rust(rust) | Argument::PartList(rust) => carried.merge(self.rust(rust)),
            Argument::Item(item) => carried.merge(self.items(std::slice::from_ref(item))),
            Argument::Parts(parts) => {
                for (part, own) in parts {
                    let mut part = self.node(part);
                    own.iter().for_each(|own| self.take_axes(operation, own, true, &mut part));
                    carried.merge(part);
                }
            }
            Argument::Axes(Parameter::Added, axes) => {
                if let (Axes::Group(members), true) = (axes, operation == "split") {
                    self.check_pack(members, operation.span());
                }
                carried.merge(self.bind(axes));
            }
            Argument::Axes(Parameter::Named, axes) => drop(self.leaves(axes)),
            Argument::Axes(parameter, axes) => {
                self.take_axes(operation, axes, *parameter == Parameter::Removed, carried)
            }
        }
    }

    /// The header dims that `axes` names outright, and those that its Rust parts may name.
    fn leaves<'n>(&mut self, axes: &'n Axes) -> (Vec<&'n DimUse>, BTreeSet<usize>) {
        match axes {
            Axes::Dim(dim) => (vec![dim], BTreeSet::new()),
            Axes::Rust(rust) => (Vec::new(), self.rust(rust).possible),
            Axes::Group(members) => members.iter().fold(Default::default(), |(mut named, mut hidden), member| {
                let (more_named, more_hidden) = self.leaves(member);
                named.extend(more_named);
                hidden.extend(more_hidden);
                (named, hidden)
            }),
        }
    }

    fn bind(&mut self, axes: &Axes) -> Carried {
        let (named, possible) = self.leaves(axes);
        let mut carried = Carried { possible, ..Carried::default() };
        named.into_iter().for_each(|dim| carried.merge(self.carrying(dim)));
        self.maybe_sized.extend(&carried.possible);
        carried
    }

    /// An operation can run along an axis only if its operand has that axis, and only once.
    fn take_axes(&mut self, operation: &Ident, axes: &Axes, removes: bool, carried: &mut Carried) {
        let (named, hidden) = self.leaves(axes);
        let was_poisoned = carried.is_poisoned;
        for (position, DimUse { token, dim }) in
            named.iter().enumerate().filter(|(_, own)| !self.header[own.dim].is_list)
        {
            let message = if named[..position].iter().any(|earlier| earlier.dim == *dim) {
                format!("`{operation}` names `{token}` twice; remove one")
            } else if !carried.possible.contains(dim) && !was_poisoned {
                format!(
                    "`{operation}` names `{token}`, which its operand lacks; index the operand with `{token}`, or use `expand({token})`"
                )
            } else {
                continue;
            };
            self.errors.on(token, message);
            carried.is_poisoned = true;
        }
        // Needing a size may infer it.
        self.maybe_sized.extend(named.iter().map(|own| own.dim));
        if removes {
            carried.certain.retain(|dim, _| !hidden.contains(dim) && named.iter().all(|own| own.dim != *dim));
            carried.possible.retain(|dim| named.iter().all(|own| own.dim != *dim));
        }
    }

    fn index(&mut self, index: &Index) -> Carried {
        self.items(&index.items)
    }

    fn items(&mut self, items: &[Item]) -> Carried {
        // Items are all computed before any of them binds.
        let mut carried = Carried::default();
        for item in items {
            match item {
                Item::Computed(_, node) => carried.merge(self.node(node)),
                Item::Rust(rust) => carried.merge(self.rust(rust)),
                Item::Slice { step: Some(step), .. } | Item::Stepped(_, step) => self.check_step(step),
                _ => {}
            }
        }
        self.check_one_open_item(items);
        for item in items {
            match item {
                Item::Dim(dim) => carried.merge(self.bind(&Axes::Dim(dim.clone()))),
                Item::Pack(members, span) => {
                    self.check_pack(members, *span);
                    members.iter().for_each(|member| carried.merge(self.bind(member)));
                }
                _ => {}
            }
        }
        carried
    }

    fn check_step(&mut self, step: &Rust) {
        if syn::parse2::<syn::LitInt>(step.tokens.clone())
            .is_ok_and(|step| step.base10_digits().trim_start_matches('-') == "0")
        {
            self.errors.on(&step.tokens, "a slice cannot have step 0; use 1 to take every entry");
        }
    }

    /// Two items that each take the spare axes could share them in many ways.
    fn check_one_open_item(&mut self, items: &[Item]) {
        let open = items.iter().filter_map(|item| match item {
            Item::Ellipsis(dots) => Some(dots.clone()),
            Item::Dim(DimUse { token, dim }) if self.header[*dim].is_list && !self.maybe_sized.contains(dim) => {
                Some(quote::quote!(#token))
            }
            _ => None,
        });
        for extra in open.skip(1).collect::<Vec<_>>() {
            self.errors.on(extra, "an index may have only one `...` or dim list of unknown length; name the other axes, or bind the list earlier");
        }
    }

    /// One equation fixes only one size.
    fn check_pack(&mut self, members: &[Axes], span: Span) {
        let unknown = members.iter().filter_map(|member| match member {
            Axes::Dim(own) if !self.header[own.dim].is_list && !self.maybe_sized.contains(&own.dim) => Some(&own.token),
            _ => None,
        });
        if let [first, second, ..] = unknown.collect::<Vec<_>>()[..] {
            let message = format!(
                "neither `{first}` nor `{second}` has a size here, so this pack cannot be split; declare one as `{first} = size`"
            );
            self.errors.at(span, message);
        }
    }

    /// Each element of the target gets one value, so the right side may not vary along a dim that the left lacks.
    fn assign(&mut self, Assign { chain, value, .. }: &Assign) -> Carried {
        // The target binds what it can before the right side, and the rest after it.
        let errors = std::mem::take(self.errors);
        let sized_before = self.maybe_sized.clone();
        chain.iter().for_each(|index| drop(self.index(index)));
        let target_is_settled = std::mem::replace(self.errors, errors).into_expression().is_none();
        if !target_is_settled {
            let packed = chain
                .iter()
                .flat_map(|index| &index.items)
                .filter_map(|item| if let Item::Pack(members, _) = item { Some(members) } else { None });
            for member in packed.flatten() {
                if let Axes::Dim(own) = member
                    && !sized_before.contains(&own.dim)
                {
                    self.maybe_sized.remove(&own.dim);
                }
            }
        }
        let right = self.node(value);
        let mut left = Carried::default();
        chain.iter().for_each(|index| left.merge(self.index(index)));
        for (_, token) in right
            .certain
            .iter()
            .filter(|(dim, _)| !left.possible.contains(dim) && !left.is_poisoned && !right.is_poisoned)
        {
            self.errors.on(token, format!("the right side carries `{token}`, which the left lacks; sum over `{token}`, or index the left with it"));
        }
        Carried::default()
    }
}

//! `dims.jsonl`, through the methods.

use std::collections::BTreeMap;

use dimprec::prelude::*;
use dimprec::{Assign, Ellipsis, Item, convert::Axes};
use serde_json::Value;

use crate::{integer, list, sizes, text};

#[derive(Default)]
struct Names {
    dims: BTreeMap<String, Dim>,
    lists: BTreeMap<String, DimList>,
}

impl Names {
    fn new(case: &Value) -> Self {
        let mut names = Self::default();
        for (name, size) in case["sizes"].as_object().unwrap() {
            names.dims.insert(name.clone(), Dim::sized(name, integer(size) as usize));
        }
        for (name, len) in case["lists"].as_object().unwrap() {
            let members =
                len.as_u64().map(|len| (0..len).map(|k| names.named(&format!("{name}{k}"))).collect::<Vec<_>>());
            names
                .lists
                .insert(name.clone(), members.map_or_else(|| DimList::new(name), |members| DimList::of(name, members)));
        }
        names
    }

    fn named(&mut self, name: &str) -> Dim {
        let member =
            self.lists.values().flat_map(|list| list.dims().unwrap_or_default()).find(|dim| dim.name() == name);
        member.cloned().unwrap_or_else(|| self.dims.entry(name.to_owned()).or_insert_with(|| Dim::new(name)).clone())
    }

    fn pack(&mut self, names: &Value) -> Vec<Dim> {
        list(names).iter().map(|name| self.named(text(name))).collect()
    }

    fn tensor(&mut self, tensor: &Value) -> Result<Expr> {
        let values = Tensor::from_vec(list(&tensor["values"]).iter().map(integer).collect(), sizes(&tensor["shape"]))?;
        let mut item = |name: &Value| name.as_str().map_or(Item::of(..), |name| Item::of(self.named(name)));
        Ok(values.at(list(&tensor["dims"]).iter().map(&mut item).collect::<Vec<_>>()))
    }

    fn item(&mut self, item: &Value) -> Item {
        let Some((kind, body)) = item.as_object().and_then(|item| item.iter().next()) else {
            return if item == "ellipsis" { Item::of(Ellipsis) } else { Item::of(NewAxis) };
        };
        match kind.as_str() {
            "dim" => Item::of(self.named(text(body))),
            "pack" => Item::of((self.pack(body),)),
            "list" => Item::of(&self.lists[text(body)]),
            "int" => Item::of(integer(body)),
            "tensor" => Item::of(self.tensor(body)),
            "slice" => {
                let range = match (body[0].as_i64(), body[1].as_i64()) {
                    (Some(start), Some(end)) => Item::of(start..end),
                    (Some(start), None) => Item::of(start..),
                    (None, Some(end)) => Item::of(..end),
                    (None, None) => Item::of(..),
                };
                Item::stepped(range, integer(&body[2]))
            }
            _ => {
                let terms = list(&body["terms"]).iter().map(|term| integer(&term[0]) * self.named(text(&term[1])));
                Item::of(terms.fold(Expr::from(integer(&body["offset"])), |sum, term| sum + term))
            }
        }
    }

    fn items(&mut self, items: &Value) -> Vec<Item> {
        list(items).iter().map(|item| self.item(item)).collect()
    }

    fn axis(&mut self, axis: &Value) -> Box<dyn Axes> {
        let (kind, body) = axis.as_object().unwrap().iter().next().unwrap();
        match kind.as_str() {
            "dim" => Box::new(self.named(text(body))),
            "pack" => Box::new(self.pack(body)),
            "list" => Box::new(self.lists[text(body)].clone()),
            _ => Box::new(integer(body)),
        }
    }
}

fn run(case: &Value, names: &mut Names) -> Result<Tensor> {
    let shape = sizes(&case["shape"]);
    let mut source = Tensor::from_vec((0..shape.iter().product::<usize>() as i64).collect(), shape)?;
    let bind = names.items(&case["bind"]);
    source.at(&bind).shape()?;
    let index = names.items(&case["index"]);
    if case["op"] == "get" {
        let indexed = source.at(bind).at(index);
        let axes: Vec<_> = list(&case["order"]).iter().map(|axis| names.axis(axis)).collect();
        return indexed.order(axes.iter().map(|axis| &**axis).collect::<Vec<_>>()).eval();
    }
    let value = case["value"]["int"]
        .as_i64()
        .map_or_else(|| names.tensor(&case["value"]["tensor"]), |value| Ok(value.into()))?;
    let before = source.to_vec::<i64>()?;
    let result = source.assign_through(&[bind, index], Assign::Set, value);
    assert!(result.is_ok() || source.to_vec::<i64>()? == before, "a failed assignment wrote");
    result.map(|()| source)
}

fn kind(error: &Error) -> &'static str {
    match error {
        Error::SizeMismatch(_) => "size_mismatch",
        Error::PackAmbiguous(_) => "pack_ambiguous",
        Error::PackIndivisible(_) => "pack_indivisible",
        Error::PackMismatch(_) => "pack_mismatch",
        Error::MultipleEllipsis(_) => "multiple_ellipsis",
        Error::TooManyIndices(_) => "too_many_indices",
        Error::OutOfBounds(_) => "out_of_bounds",
        Error::ShapeMismatch(_) => "shape_mismatch",
        Error::ExtraDim(_) => "value_extra_dim",
        Error::ZeroStep(_) => "zero_step",
        Error::UnboundDim(_) => "unbound_dim",
        Error::BadAxis(_) => "bad_order",
        _ => "other",
    }
}

pub fn check(case: &Value) {
    let (mut names, expect) = (Names::new(case), &case["expect"]);
    match run(case, &mut names) {
        Err(error) => assert_eq!(kind(&error), expect["error"], "{error}\n{case}"),
        Ok(result) => {
            assert!(expect["error"].is_null(), "no error in {case}");
            assert_eq!(result.shape(), sizes(&expect["shape"]), "{case}");
            assert_eq!(
                result.to_vec::<i64>().unwrap(),
                list(&expect["values"]).iter().map(integer).collect::<Vec<_>>(),
                "{case}"
            );
            for (name, size) in expect["sizes"].as_object().unwrap() {
                assert_eq!(names.named(name).size(), Some(integer(size) as usize), "the size of {name} in {case}");
            }
        }
    }
}

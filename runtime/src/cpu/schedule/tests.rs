//! The printer and the verifier of each form, on small graphs that are built by hand and then broken.

use super::passes::compile;
use super::tasks::{Plan, Task, Work};
use super::{Allocation, Nest, verify};
use crate::dtype::DType::{self, F32, F64, I64};
use crate::error::{Result, Site};
use crate::graph::{
    self, Combine, Context, Draws, Elementwise, Kind, Listing, Node, NodeData, Op, Operation, Update, verify_rounded,
    verify_written,
};
use crate::plan::values::Program;
use crate::plan::{self, Extents, Sketch, import};
use crate::rounding::Caution;
use crate::tensor::{AffineMap, Levels, row_major};

fn node(op: Op, inputs: &[&Node], shape: &[usize], dtype: DType) -> Node {
    NodeData::new(op, inputs.iter().copied().cloned().collect(), Levels::positional(shape), dtype).into()
}

fn source(slot: u32, shape: &[usize], dtype: DType) -> Node {
    node(Op::Source { slot, offset: None, strides: row_major(shape) }, &[], shape, dtype)
}

fn map(op: Elementwise, inputs: &[&Node]) -> Node {
    node(Op::Map(op), inputs, &inputs[0].levels.shape, inputs[0].dtype)
}

fn reduce(combine: Combine, input: &Node, axis: usize) -> Node {
    node(Op::reduce(combine, [axis][..].into()), &[input], &input.levels.without(&[axis]).shape, input.dtype)
}

fn written_sum(a: &Node, b: &Node) -> Node {
    let operation = Operation::new(Kind::Map(Elementwise::Add), F32, Context::here(Site::caller()));
    graph::written(operation, [a.clone(), b.clone()].into_iter().collect(), a.levels.clone(), F32).into()
}

/// `x[i + first] + y[i]`, for an `x` of 8 and a `y` of 6.
fn shifted_sum(first: i64) -> Node {
    let mut shift = AffineMap::from_axes([0]);
    shift.offsets[0] = first;
    let view = node(Op::View { map: shift, site: None }, &[&source(0, &[8], F32)], &[6], F32);
    map(Elementwise::Add, &[&view, &source(1, &[6], F32)])
}

#[track_caller]
fn assert_rejected(verdict: Result<()>, text: &str) {
    let flaw = verdict.expect_err("the form is broken").to_string();
    assert!(flaw.contains(text), "{flaw:?} lacks {text:?}");
}

fn program_of(root: Node) -> (Program, Extents) {
    let sketch = Sketch::new(&[root], &Default::default(), None, 0).unwrap();
    (import(&sketch).unwrap(), Extents::of(&sketch))
}

fn plan_of(root: &Node) -> Plan {
    compile(std::slice::from_ref(root), Caution::Quick, None, 0).unwrap().plan
}

#[track_caller]
fn assert_plan_rejected(root: &Node, damage: impl FnOnce(&mut Plan), text: &str) {
    let (mut plan, (_, extents)) = (plan_of(root), program_of(root.clone()));
    verify::verify(&plan, &extents).unwrap();
    damage(&mut plan);
    assert_rejected(verify::verify(&plan, &extents), text);
}

fn last_task(plan: &mut Plan) -> &mut Task {
    plan.groups.last_mut().unwrap().tasks.last_mut().unwrap()
}

fn last_nest(plan: &mut Plan) -> &mut Nest {
    let Work::Nest(nest) = &mut last_task(plan).work else { panic!("the task is no nest") };
    nest
}

#[test]
fn a_graph_prints_each_node_once() {
    let sum = shifted_sum(2);
    let want = "\
%0: F32 [][8] = source 0 at 0 strides [1]
%1: F32 [][6] = view [i0 + 2] %0
%2: F32 [][6] = source 1 at 0 strides [1]
%3: F32 [][6] = + %1 %2
%4: F32 [][6] = * %3 %3
roots %4 %3
";
    assert_eq!(Listing(&[map(Elementwise::Mul, &[&sum, &sum]), sum]).to_string(), want);
    let x = source(0, &[3], F32);
    let listing = Listing(&[crate::prec!(chop = e4m3, round = up => written_sum(&x, &x))]).to_string();
    assert!(listing.contains(&format!("%1: F32 [][3] = written + chop (e4m3 up) at {}", file!())), "{listing}");
}

#[test]
fn a_program_prints_its_edges_and_homes() {
    let want = "\
array 0: 6 x F32
v0: F32 [] = Memory, in Source(0) at 0 strides [1]
v1: F32 [] = Memory, in Source(1) at 0 strides [1]
v2: F32 [6] = Map(Add) v0[i0 + 2] v1[i0]
v3: F32 [6] = Copy v2[i0], in Array(0) at 0 strides [1]
roots v3
";
    assert_eq!(program_of(shifted_sum(2)).0.to_string(), want);
}

#[test]
fn a_plan_prints_its_operands_and_stages() {
    let want = "\
heap bytes [24], arena bytes 0, outputs [0]
group 0: allocates [0], frees []
  task 0: map F32 [6]
    s0 reads Source(0) at 8, row 0 step 4
    s1 reads Source(1) at 0, row 0 step 4
    s2 writes Heap(0) at 0, row 0 step 4
    tile 1 x 6, scratch bytes 0, planes 0
      machine F32: Load [0, 0]; Add [1, 1]; Store [2, 2];
";
    assert_eq!(plan_of(&shifted_sum(2)).to_string(), want);
}

#[test]
fn a_graph_with_wrong_shapes_is_rejected() {
    let (x, y) = (source(0, &[3], F32), source(1, &[4], F32));
    verify_written(&[written_sum(&x, &x), shifted_sum(2)]).unwrap();
    assert_rejected(verify_written(&[written_sum(&x, &y)]), "%2: it has dims [] and shape [3]");
    assert_rejected(verify_written(&[shifted_sum(3)]), "%1: it has");
    assert_rejected(verify_written(&[node(Op::Reshape, &[&x], &[2, 2], F32)]), "do not fit");
    assert_rejected(verify_written(&[node(Op::Concat { axis: 0 }, &[&x, &y], &[8], F32)]), "do not fit");
    assert_rejected(verify_written(&[node(Op::Cast, &[&x, &x], &[3], F32)]), "2 inputs");
}

#[test]
fn a_rounded_graph_has_only_primitives_whose_types_agree() {
    let (x, wide) = (source(0, &[3], F32), source(1, &[3], F64));
    verify_rounded(&[shifted_sum(2)]).unwrap();
    assert_rejected(verify_rounded(&[written_sum(&x, &x)]), "not a primitive");
    assert_rejected(verify_rounded(&[map(Elementwise::Add, &[&x, &wide])]), "work in [F32, F64]");
    assert_rejected(verify_rounded(&[node(Op::Gather, &[&x, &x], &[3], F32)]), "work in [F32, F32]");
}

#[test]
fn a_broken_program_is_rejected() {
    let verdict = |damage: fn(&mut Program)| {
        let (mut program, extents) = program_of(shifted_sum(2));
        damage(&mut program);
        plan::verify(&program, &extents)
    };
    verdict(|_| {}).unwrap();
    assert_rejected(verdict(|program| program.values[2].inputs[0].map.offsets[0] = 3), "bytes 12..36 of Source(0)");
    assert_rejected(verdict(|program| program.values[3].inputs[0].map.offsets[0] = -1), "v3: it reads outside v2");
    assert_rejected(verdict(|program| program.values[3].inputs[0].map.offsets.push(0)), "wrong axes");
    assert_rejected(verdict(|program| program.values[2].inputs[0].value = 3), "comes after");
    assert_rejected(verdict(|program| program.values[1].dtype = I64), "work in [F32, I64]");
    assert_rejected(verdict(|program| program.values[2].domain[0] = 5), "its domain");
    assert_rejected(verdict(|program| program.arrays[0].len = 5), "of Array(0), which has 0..20");
}

#[test]
fn a_task_that_leaves_its_buffer_is_rejected() {
    let root = shifted_sum(2);
    assert_plan_rejected(&root, |plan| last_task(plan).operands[0].offset += 4, "bytes 12..36 of Source(0)");
    assert_plan_rejected(&root, |plan| last_nest(plan).spans[1].step = -4, "bytes -20..4 of Source(1)");
    assert_plan_rejected(&root, |plan| plan.heap[0] -= 1, "of Heap(0), which has 0..23");
    assert_plan_rejected(&root, |plan| plan.groups[0].allocated.clear(), "of Heap(0), which has 0..0");
    assert_plan_rejected(&root, |plan| last_task(plan).operands[2].buffer = Allocation::Source(0), "writes Source(0)");
}

#[test]
fn the_last_tile_and_the_scratch_are_checked() {
    let x = source(0, &[100_001], F32);
    let root = map(Elementwise::Sin, &[&map(Elementwise::Neg, &[&x])]);
    let lengthen = |plan: &mut Plan| last_nest(plan).cells[0].side.as_mut().unwrap().1 += 1;
    assert_plan_rejected(&root, lengthen, "bytes 0..400008");
    assert_plan_rejected(&root, |plan| last_nest(plan).scratch_bytes /= 2, "of the scratch");
    let sums = reduce(Combine::Sum, &map(Elementwise::Sin, &[&source(0, &[1000, 200], F32)]), 0);
    assert_plan_rejected(&sums, |plan| last_nest(plan).totals.as_mut().unwrap().len = 199, "of the scratch");
}

#[test]
fn every_block_is_checked() {
    let x = source(0, &[1001, 512], F32);
    let greatest = reduce(Combine::Max, &x, 1);
    let spread = node(Op::View { map: AffineMap::from_axes([0]), site: None }, &[&greatest], &[1001, 512], F32);
    let root = map(Elementwise::Sub, &[&x, &spread]);
    assert_plan_rejected(&root, |plan| plan.groups[0].blocks[0] += 1, "of Source(0)");
    assert_plan_rejected(&root, |plan| plan.groups[0].short_tasks = None, "of Source(0)");
    assert_plan_rejected(&root, |plan| plan.groups[0].local_bytes /= 2, "of Local(0)");
}

#[test]
fn picked_axes_partial_results_products_and_sorts_are_checked() {
    let (table, ids) = (source(0, &[10], F32), source(1, &[4000], I64));
    let gather = node(Op::Gather, &[&table, &ids], &[4000], F32);
    assert_plan_rejected(&gather, |plan| last_task(plan).operands[0].offset += 4, "bytes 4..44 of Source(0)");

    let add = Op::Scatter { update: Update::Add, draws: Draws::default() };
    let scatter = node(add, &[&table, &source(2, &[4000], F32), &ids], &[10], F32);
    assert_plan_rejected(&scatter, |plan| last_nest(plan).partials.as_mut().unwrap().len -= 1, "of a partial result");

    let terms = [&source(0, &[20, 30, 1], F32), &source(1, &[30, 40], F32)];
    let product = reduce(Combine::Sum, &node(Op::Map(Elementwise::Mul), &terms, &[20, 30, 40], F32), 1);
    let deepen = |plan: &mut Plan| {
        let Work::Product(product) = &mut last_task(plan).work else { panic!("the task is no product") };
        product.matrices.depth += 1;
    };
    assert_plan_rejected(&product, deepen, "of Source(0)");

    let sort = node(Op::Argsort { axis: 0, descending: false }, &[&table], &[10], I64);
    assert_plan_rejected(&sort, |plan| plan.heap[0] -= 8, "bytes 0..80 of Heap(0)");
}

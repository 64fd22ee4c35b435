//! Makes one call of a plugin out of several that differ only in their constants, as
//! `jsonparse(value, 'a')` and `jsonparse(value, 'b')` do.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field};
use wasmhost_functions::expr::{Expr, Form, Node};

use crate::plan::{Graph, Operation, Slots, Step};

/// The steps that it adds have no live slots yet.
pub fn apply(graph: &mut Graph, slots: &Slots) {
    graph.edges.iter_mut().for_each(|edge| share_calls(&mut edge.steps, slots));
}

fn share_calls(steps: &mut Vec<Step>, slots: &Slots) {
    let mut at = 0;
    while let Some(step) = steps.get_mut(at) {
        if let Operation::Union(branches) = &mut step.operation {
            branches.iter_mut().for_each(|branch| share_calls(branch, slots));
        }
        let calls = certain_calls(&mut steps[at..=at]).into_iter().map(|call| call.clone());
        for call in Vec::from_iter(calls) {
            if let Some(shared) = share(&call, &mut steps[at..], slots) {
                steps.insert(at, shared.into());
                at += 1;
            }
        }
        at += 1;
    }
}

/// The step that computes all variants of `call`, if `steps` have several. They then read from it.
fn share(call: &Expr, steps: &mut [Step], slots: &Slots) -> Option<Operation> {
    let mut variants = certain_calls(steps);
    variants.retain(|other| are_variants(call, other));
    let (Node::Plugin(callee), 2..) = (&call.node, variants.len()) else { return None };
    let fields = (0..variants.len()).map(|_| Field::new("", call.data_type.clone(), true));
    let (slot, all) = slots.reserve(&DataType::Struct(fields.collect()));
    let (mut inputs, mut calls) = (Vec::new(), Vec::new());
    for (place, variant) in variants.into_iter().enumerate() {
        inputs.append(&mut variant.inputs);
        calls.push(variant.logical.clone());
        let field = (all.clone())
            .map(call.data_type.clone(), move |all, _| Ok(all.as_struct().column(place).clone()));
        *variant = Expr { logical: variant.logical.take(), ..field };
    }
    let all = Expr::new(Node::Variants(callee.clone()), inputs, all.data_type);
    Some(Operation::Compute(slot, all.meaning(Form::Function("struct".into()), calls)))
}

/// The calls that are made for every row that enters `steps`, unless its record is rejected.
fn certain_calls(steps: &mut [Step]) -> Vec<&mut Expr> {
    let mut calls = Vec::new();
    for step in steps {
        let is_last = matches!(step.operation, Operation::Filter(..));
        let Some(expr) = step.operation.expr_mut() else { break };
        collect(expr, &mut calls);
        if is_last {
            break;
        }
    }
    calls
}

fn collect<'a>(expr: &'a mut Expr, calls: &mut Vec<&'a mut Expr>) {
    let certain_inputs = match expr.node {
        Node::Plugin(_) if are_variants(expr, expr) => return calls.push(expr),
        Node::Plugin(_) | Node::Call(_) | Node::Binding(_) => usize::MAX,
        Node::Case | Node::Coalesce | Node::Until(_) => 1,
        _ => 0,
    };
    expr.inputs.iter_mut().take(certain_inputs).for_each(|input| collect(input, calls));
}

fn are_variants(a: &Expr, b: &Expr) -> bool {
    let (Node::Plugin(ours), Node::Plugin(theirs)) = (&a.node, &b.node) else { return false };
    let is_constant = |input: &Expr| input.as_constant().is_some();
    ours == theirs
        && a.inputs.iter().any(is_constant)
        && (a.inputs.iter().zip(&b.inputs))
            .all(|(a, b)| is_constant(a) && is_constant(b) || are_same(a, b))
}

fn are_same(a: &Expr, b: &Expr) -> bool {
    a.logical.is_some() && a.logical == b.logical
}

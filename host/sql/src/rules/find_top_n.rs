//! Makes a top-N of a rank that is then filtered, so that it need not number, or even keep, the rest.
//! The filter stays.

use std::collections::BTreeSet;

use wasmhost_functions::expr::{Form, Logical, Node, Slot};

use crate::plan::{Graph, Operation, Operator, Origin, Step, TopN, WindowFunction};

pub fn apply(graph: &mut Graph) {
    for edge in &graph.edges {
        let Origin::Operator(id) = edge.from else { continue };
        if let Operator::Over(over) = &graph.operators[&id]
            && let [WindowFunction::Rank(rank)] = over.functions[..]
            && over.rows.release.is_none_or(|it| it.closes_partition)
            && let Some(limit) = limit(&edge.steps, over.results.slots[0])
        {
            let (rows, result) = (over.rows.clone(), Some(over.results.slots[0]));
            let top = TopN { rows, rank, result, limit: Some(limit), ..TopN::default() };
            graph.operators.insert(id, Operator::TopN(top));
        }
    }
}

/// The highest number in the slot `rank` that the `steps` let pass.
fn limit(steps: &[Step], rank: Slot) -> Option<usize> {
    let (mut copies, mut limits) = (BTreeSet::from([rank]), Vec::new());
    for step in steps {
        match &step.operation {
            Operation::Compute(slot, expr) => {
                if matches!(expr.node, Node::Column(of) if copies.contains(&of)) {
                    copies.insert(*slot);
                }
            }
            Operation::Filter(filter) => {
                limits
                    .extend(filter.condition.logical.as_ref().and_then(|it| highest(it, &copies)));
            }
            _ => {}
        }
    }
    limits.into_iter().min()
}

fn highest(condition: &Logical, ranks: &BTreeSet<Slot>) -> Option<usize> {
    let Form::Operator(symbol) = &condition.form else { return None };
    let is_rank = |it: &Logical| matches!(it.form, Form::Column(slot) if ranks.contains(&slot));
    let number = |it: &Logical| match &it.form {
        Form::Literal(digits) => digits.parse::<usize>().ok(),
        _ => None,
    };
    match (symbol.as_str(), condition.arguments.as_slice()) {
        ("AND", all) => all.iter().filter_map(|it| highest(it, ranks)).min(),
        ("<=" | "=", [rank, most]) | ("BETWEEN", [rank, _, most]) if is_rank(rank) => number(most),
        (">=" | "=", [most, rank]) if is_rank(rank) => number(most),
        ("<", [rank, more]) | (">", [more, rank]) if is_rank(rank) => number(more)?.checked_sub(1),
        _ => None,
    }
}

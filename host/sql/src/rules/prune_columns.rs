//! Drops the columns and scans that nothing needs, notes after each step which slots are live,
//! and has operators and ledgers keep only those.

use std::collections::BTreeSet;

use wasmhost_functions::expr::Slot;

use crate::plan::{Change, Graph, Operation, Operator, OperatorId, Origin, Slots, Step, Target};

pub fn apply(graph: &mut Graph, slots: &Slots) {
    let output = BTreeSet::from_iter(graph.output.iter().copied());
    for edge in graph.edges_into_mut(Target::Output) {
        edge.live = Vec::from_iter(prune(&mut edge.steps, output.clone()));
    }
    for id in Vec::from_iter(graph.operators.keys().rev().copied()) {
        let live = graph.edges_from(Origin::Operator(id)).flat_map(|edge| edge.live.clone());
        let live = Vec::from_iter(live);
        graph.operators.entry(id).and_modify(|operator| operator.keep(&live, slots));
        let operator = &graph.operators[&id];
        let is_unused = matches!(operator, Operator::Scan(scan) if !live.contains(&scan.result) && scan.timers.is_none());
        for edge in &mut graph.edges {
            let Target::Operator(to, input) = edge.to else { continue };
            if to == id {
                let inputs = if is_unused { Vec::new() } else { operator.inputs(input) };
                let needed = inputs.iter().copied().chain(operator.passes(&live)).collect();
                edge.live = Vec::from_iter(prune(&mut edge.steps, needed));
                edge.ledger = (edge.change == Change::Upsert).then(|| slots.columns(inputs));
            }
        }
        if is_unused {
            bypass(graph, id);
        }
    }
}

/// Leaves those of `steps` that the `live` slots need, and gives the slots that these read.
fn prune(steps: &mut Vec<Step>, mut live: BTreeSet<Slot>) -> BTreeSet<Slot> {
    for Step { mut operation, number, .. } in std::mem::take(steps).into_iter().rev() {
        let is_optional = matches!(operation, Operation::Compute(..) | Operation::Watermark(_));
        if is_optional && !operation.fills().iter().any(|slot| live.contains(slot)) {
            continue;
        }
        let after = Vec::from_iter(live.iter().copied());
        if let Operation::Union(branches) = &mut operation {
            live = branches.iter_mut().flat_map(|branch| prune(branch, live.clone())).collect();
        }
        operation.reads(&mut live);
        operation.fills().iter().for_each(|slot| _ = live.remove(slot));
        steps.push(Step { live: after, number, ..operation.into() });
    }
    steps.reverse();
    live
}

/// Takes an operator out, and has each edge that led to it go on as the one that left it.
fn bypass(graph: &mut Graph, id: OperatorId) {
    graph.operators.remove(&id);
    let Some(out) = graph.edges.extract_if(.., |it| it.from == Origin::Operator(id)).next() else {
        return;
    };
    for edge in graph.edges_into_mut(Target::Operator(id, 0)) {
        edge.steps.extend(out.steps.iter().cloned());
        (edge.to, edge.change) = (out.to, out.change);
    }
}

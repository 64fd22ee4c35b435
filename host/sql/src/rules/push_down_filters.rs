//! Filters as early as can be, as Spark does. Fewer rows are then computed, and a column that would
//! fail on the rows that a later filter drops works as it does there.
//!
//! A filter never passes an earlier one, which may be its guard, nor an operator. Nor does it pass a
//! step that repeats rows if it depends on a volatile value, which all those rows would then share.

use std::collections::BTreeSet;

use wasmhost_functions::expr::Expr;

use crate::plan::{Graph, Operation, Step};

pub fn apply(graph: &mut Graph) {
    for edge in &mut graph.edges {
        for step in std::mem::take(&mut edge.steps) {
            match &step.operation {
                Operation::Filter(filter) if !filter.is_pinned => hoist(step, &mut edge.steps),
                // So that a record moves the watermark whatever else becomes of it.
                Operation::Watermark(_) => hoist(step, &mut edge.steps),
                _ => edge.steps.push(step),
            }
        }
    }
}

/// Adds `step` to `steps` as early as it can go, with the columns that it needs.
fn hoist(step: Step, steps: &mut Vec<Step>) {
    let is_volatile = |step: &Step| step.operation.expr().is_some_and(Expr::is_volatile);
    let mut needed = BTreeSet::new();
    step.operation.reads(&mut needed);
    let mut passes_joins = matches!(step.operation, Operation::Filter(_)) && !is_volatile(&step);
    // Both are in reverse order.
    let (mut ahead, mut behind) = (vec![step], Vec::new());
    while let Some(last) = steps.last() {
        let is_needed = last.operation.fills().iter().any(|slot| needed.contains(slot));
        let side = match last.operation {
            Operation::Compute(..) if is_needed => {
                last.operation.reads(&mut needed);
                passes_joins &= !is_volatile(last);
                &mut ahead
            }
            Operation::Compute(..) => &mut behind,
            Operation::Explode { .. } | Operation::Join(_) if passes_joins && !is_needed => {
                &mut behind
            }
            _ => break,
        };
        side.extend(steps.pop());
    }
    steps.extend(behind.into_iter().chain(ahead).rev());
}

//! Moves a filter that needs only one side of a join ahead of that join, which then keeps fewer rows.

use std::collections::BTreeSet;

use crate::plan::{Graph, JoinKind, Operation, Operator, Origin, Step, Target};

pub fn apply(graph: &mut Graph) {
    for (&id, operator) in graph.operators.iter().rev() {
        let Operator::Join(join) = operator else { continue };
        let side_of = |step: &Step| {
            let Operation::Filter(filter) = &step.operation else { return None };
            let mut read = BTreeSet::new();
            filter.condition.reads(&mut read);
            let rights = read.iter().filter(|slot| join.pairing.brought.contains(slot)).count();
            match join.pairing.kind {
                _ if filter.is_pinned || filter.condition.may_vary() => None,
                _ if filter.condition.is_volatile() => None,
                JoinKind::Mark(slot) if read.contains(&slot) => None,
                JoinKind::Full => None,
                JoinKind::Inner if rights == read.len() => Some(1),
                _ => (rights == 0).then_some(0),
            }
        };
        let mut moved = Vec::new();
        for edge in graph.edges.iter_mut().filter(|edge| edge.from == Origin::Operator(id)) {
            // None passes a filter that stays, which may be its guard.
            let sides = Vec::from_iter(edge.steps.iter().map_while(side_of));
            let count = sides.len();
            moved.extend(sides.into_iter().zip(edge.steps.drain(..count)));
        }
        for (side, step) in moved {
            let inputs = graph.edges.iter_mut().filter(|it| it.to == Target::Operator(id, side));
            inputs.for_each(|edge| edge.steps.push(step.clone()));
        }
    }
}

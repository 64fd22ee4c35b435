//! The columns that Spark is to compute: those that logical expressions read.
//!
//! A graph has others too, such as the inputs of its accumulators, which Spark makes in its own way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wasmhost_core::output::is_added;
use wasmhost_functions::expr::{Logical, Slot};

use crate::plan::{Graph, Operation, Operator, Step};

pub struct Needs<'a> {
    /// The expressions that fill each slot: several, after a union.
    definitions: BTreeMap<Slot, Vec<&'a Option<Arc<Logical>>>>,
    slots: BTreeSet<Slot>,
}

impl<'a> Needs<'a> {
    /// Those of a `graph` whose columns in `output` are needed.
    pub fn of(graph: &'a Graph, output: impl IntoIterator<Item = Slot>) -> Self {
        let mut needs = Self { definitions: BTreeMap::new(), slots: output.into_iter().collect() };
        needs.add_graph(graph);
        let mut waiting = Vec::from_iter(needs.slots.clone());
        while let Some(slot) = waiting.pop() {
            let definitions = needs.definitions.get(&slot).into_iter().flatten().copied().flatten();
            let read = definitions.flat_map(|it| it.reads());
            waiting.extend(read.filter(|slot| needs.slots.insert(*slot)));
        }
        needs
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.slots.contains(&slot)
    }

    /// What fills `slot`, unless that has been pruned or is no expression.
    pub fn definition(&self, slot: Slot) -> Option<&'a Option<Arc<Logical>>> {
        self.definitions.get(&slot).map(|all| all[0])
    }

    fn add_graph(&mut self, graph: &'a Graph) {
        graph.steps().for_each(|step| self.add_step(step));
        for operator in graph.operators.values() {
            match operator {
                Operator::Aggregate(it) => {
                    self.slots.extend(it.keys.iter().map(|key| key.input));
                    it.calls.iter().for_each(|(_, call)| self.add_reads(call));
                }
                Operator::IntervalJoin(it) => {
                    self.slots.extend(it.sides.iter().flat_map(|side| &side.columns));
                }
                Operator::Join(it) => self.add_reads(&it.on),
                Operator::Distinct(it) => {
                    self.slots
                        .extend(it.keys.iter().copied().chain(it.expiry.map(|(time, _)| time)));
                }
                Operator::Sort(it) => self.slots.extend(it.keys.iter().map(|key| key.slot)),
                _ => {}
            }
        }
    }

    fn add_step(&mut self, step: &'a Step) {
        match &step.operation {
            Operation::Compute(slot, expr) => {
                self.definitions.entry(*slot).or_default().push(&expr.logical);
            }
            Operation::Filter(filter) => self.add_reads(&filter.condition.logical),
            Operation::Explode { array, .. } => {
                self.definition(*array).into_iter().for_each(|generator| self.add_reads(generator));
            }
            Operation::Join(join) => self.add_reads(&join.on),
            Operation::Watermark(assigner) => _ = self.slots.insert(assigner.input),
            Operation::Union(all) => all.iter().flatten().for_each(|it| self.add_step(it)),
        }
    }

    fn add_reads(&mut self, expr: &Option<Arc<Logical>>) {
        self.slots.extend(expr.iter().flat_map(|it| it.reads()));
    }
}

/// The slots of the columns that a sink is given. The key of a group is in its record.
pub fn output(graph: &Graph) -> impl Iterator<Item = Slot> {
    let columns = graph.output.iter().zip(graph.schema.fields());
    columns.filter(|(_, field)| !is_added(field)).map(|(slot, _)| *slot)
}

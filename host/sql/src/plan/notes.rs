//! What planning has learned about a query's text, which its `translation` cannot see for itself.

use std::collections::{HashMap, HashSet};

use wasmhost_core::declaration::Span;
use wasmhost_functions::expr::Slot;

use crate::plan::{Operation, Step};

#[derive(Default)]
pub struct Notes {
    /// The names that stand for an earlier column of their own SELECT.
    pub aliases: HashSet<Span>,
    /// For each SELECT that aggregates, the fingerprints of its keys in the order written.
    pub keys: HashMap<Span, Vec<String>>,
    /// The selected columns, with the slots that they were given.
    pub columns: HashMap<Span, Vec<Slot>>,
    /// Some `GROUP BY all` means a column of that name.
    pub groups_by_column_all: bool,
    /// The calls of plugins that have the fields of a STRUCT rearranged for them.
    pub by_name: HashSet<Span>,
    computed: HashSet<Slot>,
}

impl Notes {
    /// Notes the steps that the query has kept.
    pub fn keep(&mut self, steps: &[Step]) {
        for step in steps {
            match &step.operation {
                Operation::Compute(slot, _) => _ = self.computed.insert(*slot),
                Operation::Union(branches) => branches.iter().for_each(|branch| self.keep(branch)),
                _ => {}
            }
        }
    }

    /// Whether the query has no use for the selected column that stands here.
    pub fn is_unused(&self, column: Span) -> bool {
        let slots = self.columns.get(&column).filter(|_| column != Span::empty());
        slots.is_some_and(|slots| !slots.iter().any(|slot| self.computed.contains(slot)))
    }
}

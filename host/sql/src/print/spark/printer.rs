//! What the printing of one query keeps track of.

use std::sync::Arc;

use serde::Serialize;
use wasmhost_core::Diagnostic;
use wasmhost_functions::expr::Logical;

use super::needs::{Needs, output};
use crate::bind::Planned;
use crate::plan::{Plan, Query, SourceId};

/// The first row with each key. Spark's SQL has no way to say that of a stream.
#[derive(Debug, Serialize)]
pub struct DistinctView {
    /// What the statements after it call it.
    pub name: String,
    /// The statement that gives all rows.
    pub sql: String,
    /// The names of the columns that tell rows apart.
    pub keys: Vec<String>,
    /// Whether rows are copies only if their times are within the watermark's delay.
    pub is_within_watermark: bool,
}

pub struct Printer<'a> {
    pub plan: &'a Plan,
    pub query: &'a Query,
    /// Those of the graph at hand.
    pub needs: Needs<'a>,
    /// The sources that have been read, in order.
    pub sources: Vec<SourceId>,
    /// What holds of the rows that the expression at hand is computed for. Spark computes a lateral
    /// view for the others too.
    pub guards: Vec<String>,
    pub distinct: Vec<DistinctView>,
    /// Whether a group whose aggregate fails is rejected. That takes another state.
    pub tries_totals: bool,
    names: usize,
}

impl<'a> Printer<'a> {
    pub fn new(plan: &'a Plan, query: &'a Query, tries_totals: bool) -> Self {
        let needs = Needs::of(&query.graph, output(&query.graph));
        let (sources, guards, distinct) = Default::default();
        Self { plan, query, needs, sources, guards, distinct, tries_totals, names: 0 }
    }

    /// No two columns of a statement have one name, so none needs a qualifier.
    pub fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("c{}", self.names)
    }
}

/// Refuses by name what Spark cannot do in the same way.
pub fn not_on_spark(what: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("{what} is not supported with --master"))
}

/// Refuses an expression that has no logical form.
pub fn known(logical: &Option<Arc<Logical>>) -> Planned<&Logical> {
    logical.as_deref().ok_or_else(|| not_on_spark("an expression of this query"))
}

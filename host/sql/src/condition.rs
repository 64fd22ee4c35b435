//! A condition on the rows of a sink, as `rebuild --where` gives one.

use std::path::Path;

use arrow::datatypes::{DataType, SchemaRef};
use wasmhost_core::declaration::{Declaration, Kind, Name};
use wasmhost_core::{Diagnostic, Diagnostics, Error, Result};

use crate::Ends;
use crate::job::Job;
use crate::plan::{Graph, Plan};

/// The graph that takes rows of these `columns` from its one source, and gives whether `text` holds for each.
pub fn plan_condition(text: &str, columns: &SchemaRef) -> Result<Graph> {
    plan(text, columns).map_err(|error| match error {
        Error::Unusable(all) => {
            // Their places are in no text that the user has.
            let unplaced = |it: Diagnostic| {
                let refusal = Diagnostic::new(format!("--where: {}", it.message));
                it.help.into_iter().fold(refusal, Diagnostic::help)
            };
            Error::Unusable(all.into_iter().map(unplaced).collect())
        }
        other => other,
    })
}

fn plan(text: &str, columns: &SchemaRef) -> Result<Graph> {
    let mut diagnostics = Diagnostics::default();
    let query = format!("SELECT ({text}\n) AS holds FROM output");
    let mut job = Job::parse(&query, &|_| None, &mut diagnostics)?;
    job.declare_first(vec![Declaration::new(Kind::Source, Name::new("output"), Name::new(""))]);
    let ends = Ends {
        sources: &[Some(columns.clone())],
        tables: &[],
        is_keyed: |_| false,
        lacks_plugins: false,
        has_only_totals: false,
        base: Path::new(""),
    };
    let mut plan = Plan::new(&job, &ends, &[], &mut diagnostics)?;
    diagnostics.finish()?;
    let is_plain = |graph: &Graph| {
        let types = graph.schema.fields().iter().map(|field| field.data_type());
        graph.operators.is_empty() && plan.lookups.is_empty() && types.eq([&DataType::Boolean])
    };
    let graph = plan.queries.pop().map(|query| query.graph).filter(is_plain);
    let help = "it takes one condition on the sink's columns, such as \"day = '2024-03-01'\"";
    Ok(graph.ok_or_else(|| Diagnostic::new("it is not true or false of each row").help(help))?)
}

//! The condition of `--where`, on the rows of one sink.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use typed_index_collections::TiSlice;
use wasmhost_core::connector::{Condition, Decoded, Encoder, Part};
use wasmhost_core::declaration::OutputMode;
use wasmhost_core::output::Output;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Diagnostic, Failures, Result};
use wasmhost_functions::cast::cast;
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{self, Origin, SourceId};
use wasmhost_sql::plan_condition;

use crate::dataflow::context::Context;
use crate::dataflow::watermark::NO_WATERMARK;
use crate::graph::Graph;
use crate::plugins::Instances;

pub struct Where {
    /// Those of the sink that it goes by, and their places there.
    columns: SchemaRef,
    places: Vec<usize>,
    graph: plan::Graph,
    pool: Pool,
}

impl Where {
    pub fn new(text: &str, output: &Output) -> Result<Self> {
        let (sink, schema) = (&output.declaration, &output.schema);
        let edges = plan_condition(text, schema)?.edges;
        let is_used = |at: &usize| edges.iter().any(|edge| edge.used_columns()[*at]);
        let places = Vec::from_iter((0..schema.fields().len()).filter(is_used));
        // A changed row must not move in or out, and a deleted one has only its key.
        let has_changes = output.mode == OutputMode::Update || !sink.primary_key.is_empty();
        let is_key = |at: usize| {
            output.is_key.get(at) == Some(&true) || output.key.iter().flatten().any(|it| *it == at)
        };
        let problem = match places.iter().find(|at| has_changes && !is_key(**at)) {
            _ if output.mode == OutputMode::Complete => format!("{sink} is a complete table"),
            _ if places.is_empty() => format!("it names no column of {sink}"),
            Some(at) => format!("`{}` is no part of the key of {sink}", schema.field(*at).name()),
            None => {
                let columns = Arc::new(schema.project(&places)?);
                let (graph, pool) = (plan_condition(text, &columns)?, Pool::inline());
                return Ok(Self { columns, places, graph, pool });
            }
        };
        Err(Diagnostic::new(format!("--where: {problem}"))
            .help("leave it out, to rebuild all rows")
            .into())
    }

    /// Whether it holds for each of the sink's `rows`.
    pub fn picks(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        self.holds(&rows.project(&self.places)?)
    }
}

impl Condition for Where {
    fn columns(&self) -> &SchemaRef {
        &self.columns
    }

    fn holds(&self, values: &RecordBatch) -> Result<BooleanArray> {
        let mut failures = Failures::default();
        let columns = values.columns().iter().zip(self.columns.fields());
        let columns = columns.map(|(column, field)| cast(column, field.data_type(), &mut failures));
        let rows = RecordBatch::try_new(self.columns.clone(), columns.collect::<Result<_>>()?)?;
        let mut holds = vec![false; rows.num_rows()];
        let records = Frame::parsed(&Decoded { rows, failures: Failures::default() })?;
        let (graph, plugins) = (
            Graph::new(&self.graph, Vec::new(), NO_WATERMARK, &self.pool)?,
            &mut Instances::new(&[]),
        );
        let context = &mut Context::new(plugins, TiSlice::from_ref(&[]));
        let failed = graph.process(
            Origin::Source(SourceId::from(0)),
            &records,
            context,
            &mut |made, _| {
                let verdicts = made.records.iter().zip(made.rows.column(0).as_boolean());
                verdicts
                    .for_each(|(record, verdict)| holds[*record as usize] = verdict == Some(true));
                Ok(())
            },
        )?;
        failures.absorb(failed, |row| row);
        match failures.into_sorted().pop() {
            Some((_, reason)) => {
                Err(Diagnostic::new(format!("--where fails on a row: {reason}")).into())
            }
            None => Ok(holds.into()),
        }
    }
}

/// Encodes only the rows that meet a condition.
pub struct Filtered(pub Arc<dyn Encoder>, pub Arc<Where>);

impl Encoder for Filtered {
    fn encode(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Vec<Part>> {
        let picked = self.1.picks(rows)?;
        let (places, mut own) =
            (Vec::from_iter(picked.values().set_indices()), Failures::default());
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let parts = self.0.encode(&filter_record_batch(rows, &picked)?, &mut own)?;
        failures.absorb(own, |row| places[row]);
        Ok(parts)
    }
}

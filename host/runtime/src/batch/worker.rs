//! What one worker does with a chunk: decode it, run each query on it, and write the results.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Schema};
use typed_index_collections::TiSlice;
use wasmhost_core::connector::{CommitId, Encoder, Original, Part};
use wasmhost_core::output::{CHANGE_TYPE, Output, delete_field, is_added};
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Frame, Moment};
use wasmhost_sql::plan::{Origin, Plan, QueryId, SinkId, SourceId};

use super::feed::{Takers, Work};
use super::reorder_buffer::{ChunkOutput, Permit, SinkPart};
use super::tally::Tally;
use super::turnstile::Ticket;
use crate::dataflow::context::{Context, Orphan};
use crate::dataflow::lookup::Lookups;
use crate::dataflow::shared::SharedValues;
use crate::dataflow::watermark::ObservedTime;
use crate::graph::{Finished, Graph};
use crate::output::rejections::Rejection;
use crate::plugins::{Instances, PluginSlot};

/// A worker with more output than this waits for its turn to write before it makes more.
const MAX_HELD_BYTES: usize = 4 << 20;

/// What is the same for all workers throughout a batch.
pub struct Batch<'a> {
    pub plan: &'a Plan,
    pub graphs: &'a TiSlice<QueryId, Graph<'a>>,
    /// What rejected records call each query.
    pub names: &'a TiSlice<QueryId, String>,
    pub id: &'a CommitId,
    pub moment: Moment,
    pub lookups: &'a Lookups,
    pub encoders: &'a TiSlice<SinkId, Arc<dyn Encoder>>,
}

pub struct Worker {
    number: usize,
    pub plugins: Instances,
    /// What watermarks have seen in this batch.
    pub observations: Vec<Observation>,
    pub tally: Tally,
}

pub struct Observation {
    pub query: QueryId,
    pub source: SourceId,
    pub time: ObservedTime,
}

/// The records of a chunk that one query has rejected, or with `None`, the parser.
struct Rejected {
    query: Option<QueryId>,
    failures: Failures,
    spent: Vec<u32>,
}

impl Batch<'_> {
    /// The memory that all operators have taken.
    pub fn buffered_bytes(&self) -> usize {
        self.graphs.iter().map(Graph::buffered_bytes).sum()
    }

    /// The parts that `rows` make for a sink, or none if some of the rows fail.
    pub fn encode(
        &self,
        sink: SinkId,
        rows: &RecordBatch,
        failures: &mut Failures,
        tally: &mut Tally,
    ) -> Result<Vec<Part>> {
        let rows = &with_deletes(rows, &self.plan.outputs[sink])?;
        let parts = self.encoders[sink].encode(rows, failures)?;
        if !failures.is_empty() {
            return Ok(Vec::new());
        }
        tally.rows_written[sink] += rows.num_rows() as u64;
        Ok(parts)
    }

    /// The lines that reject these rows of a query.
    pub fn reject(
        &self,
        query: QueryId,
        orphans: Vec<Orphan>,
        tally: &mut Tally,
    ) -> Result<Vec<u8>> {
        let source_id = self.plan.queries[query].first_source();
        let source = &self.plan.sources[source_id].text;
        let query = Some(self.names[query].as_str());
        let mut lines = Vec::new();
        for Orphan { noun, values, reason } in orphans {
            let original =
                &Original::stand_in(format!("{noun} in batch {}", self.id.batch), values);
            tally.reject(&Rejection { source, query, original, reason: &reason }, &mut lines)?;
            tally.rejected_rows[source_id] += 1;
        }
        Ok(lines)
    }
}

/// If another query of their sink has deletes, `rows` need that column too.
fn with_deletes(rows: &RecordBatch, output: &Output) -> Result<RecordBatch> {
    let place = |schema: &Schema| {
        schema.fields().iter().position(|it| it.name() == CHANGE_TYPE && is_added(it))
    };
    let (Some(place), None) = (place(&output.schema), place(rows.schema_ref())) else {
        return Ok(rows.clone());
    };
    let (mut fields, mut columns) = (rows.schema_ref().fields().to_vec(), rows.columns().to_vec());
    fields.insert(place, delete_field().into());
    columns.insert(place, new_null_array(&DataType::Utf8, rows.num_rows()));
    Ok(RecordBatch::try_new(Schema::new(fields).into(), columns)?)
}

impl Worker {
    pub fn new(number: usize, plan: &Plan, plugins: &[Arc<PluginSlot>]) -> Self {
        let (plugins, tally) = (Instances::new(plugins), Tally::new(plan));
        Self { number, plugins, observations: Vec::new(), tally }
    }

    /// `turn` is that of the chunk at the operators, and `permit` at the outputs.
    pub fn process(
        &mut self,
        batch: &Batch,
        work: &Work,
        turn: Ticket<()>,
        permit: Permit,
    ) -> Result<()> {
        let (plan, source) = (batch.plan, work.source);
        let decoded = work.chunk.decode_only(&work.used_columns(plan))?;
        self.tally.records[source] += decoded.rows.num_rows() as u64;
        let records = Frame::parsed(&decoded)?;
        // A record that is for one query stays so, even if this time it cannot be parsed.
        let query = if let Takers::Only(query) = work.takers { Some(query) } else { None };
        let mut rejected = vec![Rejected { query, failures: decoded.failures, spent: Vec::new() }];
        let mut made = ChunkOutput::default();
        let mut orphans = Vec::new();
        let mut shared = SharedValues::default();

        for query in work.queries(plan) {
            if decoded.rows.num_rows() == 0 {
                break;
            }
            let mut context = Context {
                worker: self.number,
                turn: &|| turn.enter(|()| ()),
                moment: Moment { chunk: turn.number(), ..batch.moment },
                splits: &work.splits,
                shared: Some(&mut shared),
                ..Context::new(&mut self.plugins, batch.lookups)
            };
            let sink = plan.queries[query].sink;
            let output = &mut |finished: Finished, failures: &mut Failures| {
                let parts = batch.encode(sink, finished.rows, failures, &mut self.tally)?;
                made.parts.extend(parts.into_iter().map(|part| SinkPart { sink, part }));
                let held: usize = made.parts.iter().map(|it| it.part.size()).sum();
                if held > MAX_HELD_BYTES {
                    permit.write(std::mem::take(&mut made))?;
                }
                Ok(())
            };
            let failures = batch.graphs[query].process(
                Origin::Source(source),
                &records,
                &mut context,
                output,
            )?;
            rejected.push(Rejected { query: Some(query), failures, spent: context.spent });
            orphans.push((query, context.orphans));
            let observed = context.observations.into_iter();
            self.observations.extend(observed.map(|time| Observation { query, source, time }));
            self.tally.add_unmatched(&context.unmatched);
            self.tally.chunks[query] += 1;
        }
        drop((turn, shared));

        made.rejections = self.rejection_lines(batch, work, rejected)?;
        for (query, orphans) in orphans {
            made.rejections.extend(batch.reject(query, orphans, &mut self.tally)?);
        }
        permit.finish(made)
    }

    /// A record gets a line for each query that rejected it, and counts once.
    fn rejection_lines(
        &mut self,
        batch: &Batch,
        work: &Work,
        rejected: Vec<Rejected>,
    ) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        let mut records = BTreeSet::<usize>::new();
        let source = &batch.plan.sources[work.source].text;
        for Rejected { query, failures, mut spent } in
            rejected.into_iter().filter(|it| !it.failures.is_empty())
        {
            let query = query.map(|query| batch.names[query].as_str());
            let (numbers, reasons): (Vec<_>, Vec<_>) = failures.into_sorted().into_iter().unzip();
            spent.sort_unstable();
            for ((mut original, reason), number) in
                work.chunk.originals(&numbers).into_iter().zip(&reasons).zip(&numbers)
            {
                original.is_whole &= spent.binary_search(&(*number as u32)).is_err();
                self.tally.reject(
                    &Rejection { source, query, original: &original, reason },
                    &mut lines,
                )?;
            }
            records.extend(numbers);
        }
        self.tally.rejected[work.source] += records.len() as u64;
        Ok(lines)
    }
}

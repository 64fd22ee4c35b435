//! What one worker does with a chunk: decode it, run each query on it, and write the results.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use wasmhost_core::connector::{CommitId, Encoder, Original, Part};
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Frame, Moment};
use wasmhost_state::Commit;

use super::feed::{Rows, Work};
use super::rejections::Rejection;
use super::relay::{ChunkOutput, Permit};
use super::states::{QueryTurn, Turn};
use crate::operators::aggregate::Groups;
use crate::operators::clock::{NO_WATERMARK, ObservedTime};
use crate::operators::context::{Context, Orphan};
use crate::operators::lookup::Lookup;
use crate::operators::pipeline::{Finished, without};
use crate::plan::{Origin, Plan};
use crate::plugins::{Instances, PluginSlot};

/// A worker with more output than this waits for its turn to write before it makes more.
const MAX_HELD_BYTES: usize = 4 << 20;

/// What is the same for all workers throughout a batch.
pub struct Batch<'a> {
    pub plan: &'a Plan,
    /// What rejected records call each query.
    pub names: &'a [String],
    pub mark: &'a CommitId,
    pub moment: Moment,
    pub max_state_bytes: usize,
    pub lookups: &'a [Lookup],
    pub encoders: &'a [Arc<dyn Encoder>],
}

pub struct Worker {
    pub plugins: Instances,
    /// For each query, the groups of this batch: of each of its aggregates, or of none.
    pub groups: Vec<Vec<Groups>>,
    /// Of the chunk that it is working on.
    pub moment: Moment,
    /// For each query, as it was when the batch began.
    pub watermarks: Vec<i64>,
    /// What clocks have seen in this batch, each with its query and its source.
    pub observations: Vec<(usize, usize, ObservedTime)>,
    /// Those of each query that are still to be written.
    orphans: Vec<(usize, Orphan)>,
    pub tally: Tally,
}

/// What has happened in a batch.
#[derive(Default)]
pub struct Tally {
    /// For each source, the records read.
    pub records: Vec<u64>,
    /// For each source, the records rejected, and the rows that no one record is to blame for.
    pub rejected: Vec<u64>,
    pub rejected_rows: Vec<u64>,
    /// For each lookup, the rows that found no match.
    pub unmatched: Vec<u64>,
    /// For each sink.
    pub rows_written: Vec<u64>,
    /// One rejection, to tell the user of.
    pub example: Option<String>,
}

impl Tally {
    pub fn new(plan: &Plan) -> Self {
        let [records, rejected, rejected_rows] = [(); 3].map(|()| vec![0; plan.sources.len()]);
        Self {
            records,
            rejected,
            rejected_rows,
            unmatched: vec![0; plan.lookups.len()],
            rows_written: vec![0; plan.outputs.len()],
            example: None,
        }
    }

    pub fn all_records(&self) -> u64 {
        self.records.iter().sum()
    }

    pub fn all_rejected(&self) -> u64 {
        self.rejected.iter().chain(&self.rejected_rows).sum()
    }

    pub fn absorb(&mut self, other: Self) {
        let add = |ours: &mut [u64], theirs: Vec<u64>| {
            ours.iter_mut().zip(theirs).for_each(|(a, b)| *a += b)
        };
        add(&mut self.records, other.records);
        add(&mut self.rejected, other.rejected);
        add(&mut self.rejected_rows, other.rejected_rows);
        add(&mut self.unmatched, other.unmatched);
        add(&mut self.rows_written, other.rows_written);
        self.example = self.example.take().or(other.example);
    }

    /// The line that rejects this `kind` of row of the `query`th query.
    pub fn reject_orphan(
        &mut self,
        batch: &Batch,
        query: usize,
        kind: &str,
        orphan: Orphan,
    ) -> Result<Vec<u8>> {
        let (place, mut line) = (batch.plan.queries[query].first_source(), Vec::new());
        let (source, reason) = (&batch.plan.sources[place].text, &orphan.reason);
        let original =
            &Original::stand_in(format!("{kind} in batch {}", batch.mark.batch), orphan.values);
        self.reject(
            &Rejection { source, query: Some(&batch.names[query]), original, reason },
            &mut line,
        )?;
        self.rejected_rows[place] += 1;
        Ok(line)
    }

    /// Adds a rejected record to `lines`.
    pub fn reject(&mut self, rejection: &Rejection, lines: &mut Vec<u8>) -> Result<()> {
        self.example.get_or_insert_with(|| rejection.to_string());
        rejection.write(lines)
    }
}

impl Batch<'_> {
    /// The pieces that `rows` make for an output, or none if some of the rows fail.
    pub fn encode(
        &self,
        output: usize,
        rows: &RecordBatch,
        failures: &mut Failures,
        written: &mut [u64],
    ) -> Result<Vec<Part>> {
        let parts = self.encoders[output].encode(rows, failures)?;
        if !failures.is_empty() {
            return Ok(Vec::new());
        }
        written[output] += rows.num_rows() as u64;
        Ok(parts)
    }
}

impl Worker {
    pub fn new(plan: &Plan, plugins: &[Arc<PluginSlot>]) -> Self {
        Self {
            plugins: Instances::new(plugins),
            groups: plan.queries.iter().map(|_| Vec::new()).collect(),
            moment: Moment::now(0),
            watermarks: vec![NO_WATERMARK; plan.queries.len()],
            observations: Vec::new(),
            orphans: Vec::new(),
            tally: Tally::new(plan),
        }
    }

    pub fn process(
        &mut self,
        batch: &Batch,
        work: &Work,
        turn: Turn,
        permit: Permit,
    ) -> Result<()> {
        let plan = batch.plan;
        let decoded = work.chunk.decode_only(&work.used_columns(plan))?;
        self.tally.records[work.source] += decoded.rows.num_rows() as u64;
        let frame = Frame::parsed(&decoded)?;
        // A record that is for one query stays so, even if this time it cannot be parsed.
        let mut rejected =
            vec![Rejected { query: work.query, failures: decoded.failures, spent: Vec::new() }];
        let mut made = ChunkOutput::default();

        let mut rows_written = std::mem::take(&mut self.tally.rows_written);
        for query in work.queries(plan).filter(|_| decoded.rows.num_rows() > 0) {
            let output = plan.queries[query].output;
            let emit = &mut |finished: Finished, failures: &mut Failures| {
                let parts = batch.encode(output, finished.rows, failures, &mut rows_written)?;
                made.parts.extend(parts.into_iter().map(|part| (output, part)));
                let held: usize = made.parts.iter().map(|(_, part)| part.size()).sum();
                if held > MAX_HELD_BYTES {
                    permit.write(std::mem::take(&mut made))?;
                }
                Ok(())
            };
            let (failures, spent) =
                self.run_query(plan, query, work.rows(&frame), batch.lookups, &turn, emit)?;
            rejected.push(Rejected { query: Some(query), failures, spent });
        }
        drop(turn);
        self.tally.rows_written = rows_written;

        made.rejections = self.rejection_lines(batch, work, rejected)?;
        made.rejections.extend(self.orphan_lines(batch)?);
        permit.finish(made)
    }

    /// Takes records through the `index`th query, into its groups or else to `emit`.
    /// Gives those that failed, and those that cannot be fed in again.
    pub fn run_query(
        &mut self,
        plan: &Plan,
        index: usize,
        Rows { origin, frame, splits }: Rows,
        lookups: &[Lookup],
        turn: &Turn,
        emit: &mut dyn FnMut(Finished, &mut Failures) -> Result<()>,
    ) -> Result<(Failures, Vec<u32>)> {
        let (query, groups) = (&plan.queries[index], &mut self.groups[index]);
        if groups.is_empty() {
            *groups =
                query.groupings.iter().map(|it| it.aggregate.groups()).collect::<Result<_>>()?;
        }
        let states = QueryTurn { turn, place: index, name: query.state_name() };
        let mut context = Context::new(&mut self.plugins, lookups, &mut self.tally.unmatched);
        context.states = Some(&states);
        (context.moment, context.watermark, context.splits) =
            (self.moment, self.watermarks[index], splits);

        let (mut frame, mut failed, mut rejected) = (frame.clone(), None, Failures::default());
        for input in query.inputs.iter().filter(|input| input.origin == origin) {
            // A source that is read twice: only what has gone one way goes the next.
            if let Some(failed) = failed.take() {
                frame = without(frame, failed, &mut rejected)?;
                context.spent.extend(frame.records());
            }
            failed = Some(input.pipeline.run(
                &frame,
                &mut context,
                &mut |finished, context, failures| {
                    let Some(at) = input.aggregate else { return emit(finished, failures) };
                    query.groupings[at].aggregate.fold(
                        &mut groups[at],
                        finished.rows,
                        context,
                        failures,
                    )
                },
            )?);
        }
        if let Origin::Source(source) = origin {
            self.observations.extend(context.observations.drain(..).map(|it| (index, source, it)));
            rejected.absorb(failed.unwrap_or_default(), |record| record);
        } else {
            context.orphan(&frame, failed.unwrap_or_default());
        }
        self.orphans.extend(context.orphans.drain(..).map(|it| (index, it)));
        Ok((rejected, context.spent))
    }

    /// Adds the groups of the `index`th query to those in `commit`, and shows `visit` each page of
    /// them, with the place of its aggregate. Nothing is written to a sink.
    pub fn preview_groups(
        &mut self,
        plan: &Plan,
        index: usize,
        commit: &Commit,
        lookups: &[Lookup],
        visit: &mut dyn FnMut(usize, &RecordBatch, &mut Context) -> Result<()>,
    ) -> Result<()> {
        let (query, all) = (&plan.queries[index], std::mem::take(&mut self.groups[index]));
        let mut context = Context::new(&mut self.plugins, lookups, &mut self.tally.unmatched);
        for (place, (grouping, groups)) in query.groupings.iter().zip(all).enumerate() {
            let stored = commit.groups(query.state_name(), place, 0)?;
            grouping.aggregate.commit(groups, &stored, &mut context, |rows, context| {
                visit(place, &rows, context)
            })?;
        }
        Ok(())
    }

    pub fn orphan_lines(&mut self, batch: &Batch) -> Result<Vec<u8>> {
        let line = |(query, orphan)| self.tally.reject_orphan(batch, query, "a joined row", orphan);
        Ok(self.orphans.drain(..).map(line).collect::<Result<Vec<_>>>()?.concat())
    }

    /// A record gets a line for each query that rejected it, and counts once.
    fn rejection_lines(
        &mut self,
        batch: &Batch,
        work: &Work,
        rejected: Vec<Rejected>,
    ) -> Result<Vec<u8>> {
        let (mut lines, mut records) = (Vec::new(), BTreeSet::<usize>::new());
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

/// The records of a chunk that one query has rejected, or with `None`, the parser.
struct Rejected {
    query: Option<usize>,
    failures: Failures,
    spent: Vec<u32>,
}

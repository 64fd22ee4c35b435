//! What one worker does with a chunk: decode it, run each query on it, and write the results.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use wasmhost_sandbox::{Instance, Plugin};

use super::outputs::Outputs;
use super::rejections::Rejection;
use super::turnstile::Ticket;
use crate::connector::{Chunk, Decoded, Encoder, Mark, Piece};
use crate::operators::aggregate::Groups;
use crate::operators::frame::Frame;
use crate::operators::join::Lookup;
use crate::operators::pipeline::Context;
use crate::plan::Plan;
use crate::{Failures, Result};

/// A worker with more output than this waits for its turn to write before it makes more.
const MOST_HELD_BYTES: usize = 4 << 20;

/// What is the same for all workers throughout a batch.
pub struct Batch<'a> {
    pub plan: &'a Plan,
    pub mark: &'a Mark,
    pub lookups: &'a [Lookup],
    pub encoders: &'a [Arc<dyn Encoder>],
}

pub struct Worker {
    pub plugins: Vec<Instance>,
    /// For each query, the groups of this batch.
    pub groups: Vec<Option<Groups>>,
    pub tally: Tally,
}

/// What has happened in a batch.
#[derive(Default)]
pub struct Tally {
    /// For each source, the records read.
    pub records: Vec<u64>,
    /// For each source, the records or groups rejected.
    pub rejected: Vec<u64>,
    /// For each lookup, the rows that found no match.
    pub unmatched: Vec<u64>,
    pub rows_written: u64,
    /// One rejection, to tell the user of.
    pub example: Option<String>,
}

impl Tally {
    pub fn new(plan: &Plan) -> Self {
        let (records, rejected) = (vec![0; plan.sources.len()], vec![0; plan.sources.len()]);
        Self { records, rejected, unmatched: vec![0; plan.lookups.len()], ..Self::default() }
    }

    pub fn absorb(&mut self, other: Self) {
        let add = |ours: &mut [u64], theirs: Vec<u64>| {
            ours.iter_mut().zip(theirs).for_each(|(a, b)| *a += b)
        };
        add(&mut self.records, other.records);
        add(&mut self.rejected, other.rejected);
        add(&mut self.unmatched, other.unmatched);
        self.rows_written += other.rows_written;
        self.example = self.example.take().or(other.example);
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
        written: &mut u64,
    ) -> Result<Vec<Piece>> {
        let pieces = self.encoders[output].encode(rows, failures)?;
        if !failures.is_empty() {
            return Ok(Vec::new());
        }
        *written += rows.num_rows() as u64;
        Ok(pieces)
    }
}

impl Worker {
    pub fn new(plan: &Plan) -> Self {
        let plugins = plan.plugins.iter().map(Plugin::instance).collect();
        Self {
            plugins,
            groups: plan.queries.iter().map(|_| None).collect(),
            tally: Tally::new(plan),
        }
    }

    /// The memory that its groups take, in bytes.
    pub fn groups_size(&self) -> usize {
        self.groups.iter().flatten().map(Groups::size).sum()
    }

    pub fn process(
        &mut self,
        batch: &Batch,
        source: usize,
        chunk: &dyn Chunk,
        ticket: &Ticket<&mut Outputs>,
    ) -> Result<()> {
        let Decoded { rows, failures } = chunk.decode()?;
        self.tally.records[source] += rows.num_rows() as u64;
        let parsed = failures.survivors(rows.num_rows());
        let mut rejected = vec![(None, failures.into_sorted())];
        let mut held: Vec<(usize, Piece)> = Vec::new();
        let write = |held: &mut Vec<(usize, Piece)>, outputs: &mut Outputs| {
            held.drain(..).try_for_each(|(output, piece)| outputs.write(batch.mark, output, piece))
        };

        let queries = batch.plan.queries.iter().zip(&mut self.groups);
        for (query, groups) in
            queries.filter(|(query, _)| query.source == source && rows.num_rows() > 0)
        {
            if let (Some(grouping), None) = (&query.grouping, &groups) {
                *groups = Some(grouping.aggregate.groups()?);
            }
            let frame = Frame::new(&rows, &query.pipeline.input).filter(&parsed)?;
            let Tally { unmatched, rows_written, .. } = &mut self.tally;
            let mut context =
                Context { plugins: &mut self.plugins, lookups: batch.lookups, unmatched };
            let failures = query.pipeline.run(frame, &mut context, &mut |rows, failures| {
                if let (Some(grouping), Some(groups)) = (&query.grouping, groups.as_mut()) {
                    return grouping.aggregate.fold(groups, rows);
                }
                let pieces = batch.encode(query.output, rows, failures, rows_written)?;
                held.extend(pieces.into_iter().map(|piece| (query.output, piece)));
                if held.iter().map(|(_, piece)| piece.bytes.len()).sum::<usize>() > MOST_HELD_BYTES
                {
                    ticket.enter(|outputs| write(&mut held, outputs))?;
                }
                Ok(())
            })?;
            rejected.push((Some(query.name.as_str()), failures.into_sorted()));
        }

        let lines =
            self.rejection_lines(&batch.plan.sources[source].text, source, chunk, &rejected)?;
        if held.is_empty() && lines.is_empty() {
            return Ok(());
        }
        ticket.enter(|outputs| {
            write(&mut held, outputs).and_then(|()| outputs.reject(batch.mark, &lines))
        })
    }

    /// A record gets a line for each query that rejected it, and counts once.
    fn rejection_lines(
        &mut self,
        name: &str,
        source: usize,
        chunk: &dyn Chunk,
        rejected: &[RejectedBy],
    ) -> Result<Vec<u8>> {
        let (mut lines, mut records) = (Vec::new(), BTreeSet::<usize>::new());
        for (query, failures) in rejected.iter().filter(|(_, failures)| !failures.is_empty()) {
            let numbers: Vec<usize> = failures.iter().map(|(record, _)| *record).collect();
            for (original, (_, reason)) in chunk.originals(&numbers).iter().zip(failures) {
                self.tally.reject(
                    &Rejection { source: name, query: *query, original, reason },
                    &mut lines,
                )?;
            }
            records.extend(numbers);
        }
        self.tally.rejected[source] += records.len() as u64;
        Ok(lines)
    }
}

/// A query, or `None` for the parser, and the records that it rejected, with the reasons.
type RejectedBy<'a> = (Option<&'a str>, Vec<(usize, String)>);

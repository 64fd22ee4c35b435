//! Rejected records as the input of batches.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufReader, Seek};

use tracing::warn;
use typed_index_collections::TiSlice;
use wasmhost_core::connector::{Chunk, CommitId, Decoded, Original};
use wasmhost_core::{IoContext, Result};
use wasmhost_sql::plan::{Plan, QueryId, SourceId};
use wasmhost_state::{Commit, Counter};

use super::files::{RejectedLines, parts};
use super::{Outcome, Request};
use crate::batch::Batches;
use crate::batch::feed::{Feed, Input, Sources, Takers, Work};
use crate::batch::tally::Tally;
use crate::output::Outputs;
use crate::output::rejections::{Line, RejectionLimit};

const CHUNK_BYTES: usize = 256 << 10;
/// A batch holds each file that it takes from open until it has rewritten it.
const MAX_FILES: usize = 128;

/// One request, from its first batch to its last.
pub struct Retry {
    request: Request,
    limit: RejectionLimit,
    /// The files that were there at the start and are not done with. What is rejected again goes
    /// to new ones, so each record is tried once.
    parts: Option<VecDeque<RejectedLines>>,
    /// How many lines at the start of the first of those have been looked at, and stay.
    passed: usize,
    outcome: Outcome,
}

/// One batch of a retry.
struct Taking<'a> {
    retry: &'a mut Retry,
    plan: &'a Plan,
    /// What rejected records call each query.
    names: &'a TiSlice<QueryId, String>,
    sources: &'a mut Sources,
    /// The files that lines were taken from, and last, the one that is being read.
    files: Vec<Reading>,
    /// A record that was taken, and did not fit the last chunk.
    carried: Option<(Address, Original)>,
    /// For each line that was deleted, its source.
    discarded: Vec<String>,
    /// The first batch of this run, and how many of the lines that were taken are that new.
    first_of_run: i64,
    taken_of_run: u64,
}

struct Reading {
    part: RejectedLines,
    reader: BufReader<File>,
    lines: usize,
    /// The numbers of the lines that are to go, in order.
    taken: Vec<usize>,
    is_done: bool,
}

/// A record's source, and the only query that it is for.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Address {
    source: SourceId,
    query: Option<QueryId>,
}

impl Retry {
    pub fn new(request: Request, max_rejected: Option<f64>) -> Self {
        let limit = RejectionLimit::new(max_rejected);
        Self { request, limit, parts: None, passed: 0, outcome: Outcome::default() }
    }

    /// What it has committed so far.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Runs one batch. Gives the outcome if that was the last.
    pub fn advance(
        &mut self,
        batches: &mut Batches,
        sources: &mut Sources,
    ) -> Result<Option<Outcome>> {
        if self.parts.is_none() {
            batches.roll_all()?;
        }
        if let (None, Some(folder)) = (&self.parts, batches.checkpoint.folder()) {
            self.parts = Some(parts(folder, batches.checkpoint.first_batch()?)?.into());
        }
        batches.refresh_tables()?;
        let names = &batches.queries.names.clone();
        let records = batches.reporter.summary.records;
        let first_of_run = batches.first_of_run;
        let mut taking = Taking {
            retry: self,
            plan: batches.plan,
            names,
            sources,
            files: Vec::new(),
            carried: None,
            discarded: Vec::new(),
            first_of_run,
            taken_of_run: 0,
        };
        batches.run(&mut taking, true)?;
        // To the summary of a running job these are no new records, and its own are rejected no
        // longer.
        batches.reporter.summary.records = records;
        batches.reporter.summary.rejected =
            batches.reporter.summary.rejected.saturating_sub(taking.taken_of_run);
        if self.parts.iter().any(|parts| !parts.is_empty()) {
            return Ok(None);
        }
        batches.roll_all().map(|()| Some(self.outcome))
    }
}

impl Taking<'_> {
    /// The next line that the request has not passed over, unless the batch has had its share.
    fn next_line(&mut self) -> Result<Option<(&mut Reading, Vec<u8>)>> {
        loop {
            if let Some(file) = self.files.last_mut().filter(|file| !file.is_done) {
                match file.part.read_line(&mut file.reader)? {
                    Some(line) => {
                        file.lines += 1;
                        if file.lines > self.retry.passed {
                            return Ok(self.files.last_mut().zip(Some(line)));
                        }
                    }
                    None => (file.is_done, self.retry.passed) = (true, 0),
                }
                continue;
            }
            self.files.pop_if(|file| file.taken.is_empty());
            if self.files.len() >= MAX_FILES {
                return Ok(None);
            }
            let parts = self.retry.parts.as_mut();
            let Some(part) = parts.and_then(VecDeque::pop_front) else { return Ok(None) };
            match part.open()? {
                Some(reader) => self.files.push(Reading {
                    part,
                    reader,
                    lines: 0,
                    taken: Vec::new(),
                    is_done: false,
                }),
                None => self.retry.passed = 0,
            }
        }
    }

    /// The next record to feed in. Those to discard are dealt with on the way.
    fn next_record(&mut self) -> Result<Option<(Address, Original)>> {
        let plan = self.plan;
        let names = self.names;
        let request = self.retry.request.clone();
        while let Some((file, json)) = self.next_line()? {
            let line = Line::read(&json);
            if !request.asks_for(line.as_ref().map_or(Line::UNREADABLE, |line| &line.reason)) {
                continue;
            }
            if line.is_none() && !request.discard {
                warn!("{}:{}: {}", file.part.path.display(), file.lines, Line::UNREADABLE);
            }
            if request.discard {
                file.taken.push(file.lines);
                self.discarded
                    .push(line.map(|line| line.source.to_lowercase()).unwrap_or_default());
            } else if let Some(line) =
                line.filter(|line| line.is_whole() && !file.part.is_superseded)
                && let Some(taken) = address(plan, names, &line).zip(line.into_original())
            {
                file.taken.push(file.lines);
                return Ok(Some(taken));
            } else {
                self.retry.outcome.left += 1;
            }
        }
        Ok(None)
    }
}

/// The source and the query of a line, if the job still has them.
fn address(plan: &Plan, names: &TiSlice<QueryId, String>, line: &Line) -> Option<Address> {
    let (source, queries) = line.takers(plan, names)?;
    let query = *queries.first()?;
    Some(Address { source, query: line.query.as_ref().map(|_| query) })
}

impl Input for Taking<'_> {
    fn next(&mut self) -> Result<Option<Work>> {
        let first =
            self.carried.take().map_or_else(|| self.next_record(), |taken| Ok(Some(taken)))?;
        let Some((address @ Address { source, query }, first)) = first else { return Ok(None) };
        let mut bytes = size(&first);
        let mut originals = vec![first];
        while bytes < CHUNK_BYTES {
            match self.next_record()? {
                Some((next, original)) if next == address => {
                    bytes += size(&original);
                    originals.push(original);
                }
                other => {
                    self.carried = other;
                    break;
                }
            }
        }
        let decoded = self.sources[source].decode_again(&originals)?;
        let chunk = Box::new(Again { bytes, originals, decoded });
        let takers = query.map_or(Takers::All, Takers::Only);
        Ok(Some(Work { source, takers, chunk, splits: Vec::new() }))
    }
}

impl Feed for Taking<'_> {
    fn limit(&self) -> &RejectionLimit {
        &self.retry.limit
    }

    fn close(
        &mut self,
        tally: &Tally,
        commit: &Commit,
        outputs: &mut Outputs,
        mark: &CommitId,
    ) -> Result<bool> {
        let Retry { limit, outcome, parts, passed, .. } = &mut *self.retry;
        limit.admit(tally.share_rejected(), tally.example.as_deref())?;
        for (source, name) in self.plan.sources.iter_enumerated() {
            let recovered = tally.records[source].saturating_sub(tally.rejected[source]);
            commit.count(Counter::Recovered, &name.key(), recovered)?;
            outcome.recovered += recovered;
        }
        for run in self.discarded.chunk_by(|a, b| a == b).filter(|run| !run[0].is_empty()) {
            commit.count(Counter::Discarded, &run[0], run.len() as u64)?;
        }
        outcome.rejected += tally.rejected.iter().sum::<u64>();
        outcome.discarded += self.discarded.len() as u64;

        // The batch was full before it came to the carried record, which is the last line read.
        if self.carried.is_some()
            && let Some(file) = self.files.last_mut()
        {
            file.taken.pop();
            file.lines -= 1;
        }
        let has_taken = self.files.iter().any(|file| !file.taken.is_empty());
        for mut file in self.files.drain(..) {
            file.rewrite(outputs, mark)?;
            if file.part.batch >= self.first_of_run {
                self.taken_of_run += file.taken.len() as u64;
            }
            if let (false, Some(parts)) = (file.is_done, parts.as_mut()) {
                *passed = file.lines - file.taken.len();
                parts.push_front(file.part);
            }
        }
        Ok(has_taken)
    }
}

impl Reading {
    /// Stages the file without the lines that were taken.
    fn rewrite(&mut self, outputs: &mut Outputs, mark: &CommitId) -> Result<()> {
        let Self { part, reader, taken, .. } = self;
        if taken.is_empty() {
            return Ok(());
        }
        let Some(rejected) = &mut outputs.rejected else { return Ok(()) };
        rejected.replace(&part.name);
        reader.rewind().doing("read", &part.path)?;
        let mut taken = taken.iter().peekable();
        let mut number = 0;
        while let Some(line) = part.read_line(reader)? {
            number += 1;
            if taken.next_if_eq(&&number).is_none() {
                rejected.keep(mark, &part.name, &line)?;
            }
        }
        Ok(())
    }
}

fn size(original: &Original) -> usize {
    // Its position and context are not small beside a short record.
    original.bytes.len() + 256
}

/// Rejected records as a chunk. One that fails again is kept as it was the first time.
struct Again {
    bytes: usize,
    originals: Vec<Original>,
    decoded: Decoded,
}

impl Chunk for Again {
    fn size(&self) -> usize {
        self.bytes
    }

    fn decode(&self) -> Result<Decoded> {
        Ok(self.decoded.clone())
    }

    fn originals(&self, numbers: &[usize]) -> Vec<Original> {
        numbers.iter().map(|number| self.originals[*number].clone()).collect()
    }
}

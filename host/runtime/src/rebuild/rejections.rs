//! Brings the dead-letter queue in line with a rebuild, so that no retry gives a query a record twice.
//!
//! A line stays for each query that has still not had its record. One without a query stands for all of
//! them, so it may become a line for each of those that were not rebuilt.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Seek, Write};
use std::path::Path;

use wasmhost_core::connector::CommitId;
use wasmhost_core::{IoContext, Result};
use wasmhost_sql::plan::{QueryId, SourceId};

use super::scope::Scope;
use crate::batch::Batches;
use crate::batch::feed::Sources;
use crate::output::rejections::Line;
use crate::output::{BatchOutput, Outputs};
use crate::retry::parts;

/// Lines in a temporary file.
pub struct Spool(File);

impl Spool {
    pub fn new() -> Result<Self> {
        tempfile::tempfile().doing("write to", &std::env::temp_dir()).map(Self)
    }

    pub fn add(&mut self, lines: &[u8]) -> Result<()> {
        self.0.write_all(lines).doing("write to", &std::env::temp_dir())
    }

    /// Shows `visit` each line, with its end.
    fn each(&mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (place, mut line) = (Path::new("a temporary file"), Vec::new());
        self.0.rewind().doing("read", place)?;
        let mut reader = BufReader::new(&self.0);
        while reader.read_until(b'\n', &mut line).doing("read", place)? > 0 {
            visit(&line)?;
            line.clear();
        }
        Ok(())
    }
}

/// What `rejected/` is to hold.
pub struct Revision {
    /// The files that change, each with how many of the `kept` lines are its own.
    files: Vec<(String, usize)>,
    kept: Spool,
    added: Spool,
    /// How many records the rebuild has rejected.
    pub rejected: u64,
}

pub struct Reviser<'a, 'b> {
    pub batches: &'b mut Batches<'a>,
    pub sources: &'b Sources,
    pub scope: &'b Scope,
}

impl Reviser<'_, '_> {
    /// `new` are the rebuild's own rejections.
    pub fn revise(&mut self, new: &mut Spool) -> Result<Revision> {
        let hasher = RandomState::new();
        let key = |it: &Line| {
            hasher.hash_one((&it.source, &it.position, &it.query, &it.reason, it.retry))
        };
        let (mut unlisted, mut rejected) = (HashSet::new(), 0);
        new.each(|json| {
            unlisted.extend(Line::read(json).map(|line| key(&line)));
            Ok(())
        })?;
        let (mut files, mut kept, mut added) = (Vec::new(), Spool::new()?, Spool::new()?);
        let checkpoint = &self.batches.checkpoint;
        let all = checkpoint.folder().map(|folder| parts(folder, checkpoint.first_batch()?));
        for part in all.transpose()?.into_iter().flatten().filter(|part| !part.is_superseded) {
            let (Some(mut reader), mut count) = (part.open()?, 0) else { continue };
            while let Some(json) = part.read_line(&mut reader)? {
                let line = Line::read(&json).filter(|line| !unlisted.remove(&key(line)));
                let revised = line.map(|line| self.revise_old(line)).transpose()?.flatten();
                let mut lines = revised.unwrap_or(json);
                lines.extend(lines.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
                count += lines.iter().filter(|byte| **byte == b'\n').count();
                kept.add(&lines)?;
            }
            files.push((part.name, count));
        }
        new.each(|json| {
            rejected += 1;
            let line = Line::read(json).filter(|line| unlisted.contains(&key(line)));
            line.map_or(Ok(()), |line| added.add(&self.revise_new(line)?))
        })?;
        Ok(Revision { files, kept, added, rejected })
    }

    /// The source of a line, and the queries that a retry would give its record to.
    fn takers(&self, line: &Line) -> Option<(SourceId, Vec<QueryId>)> {
        line.takers(self.batches.plan, &self.batches.queries.names)
    }

    /// Whether all that a query has ever made of a record is replaced.
    fn is_redone(&self, query: QueryId) -> bool {
        let query = &self.batches.plan.queries[query];
        query.state.is_some() || matches!(self.scope.replaced.get(&query.sink), Some(None))
    }

    /// What takes the place of a line that the rebuild has not repeated, unless it stays.
    fn revise_old(&mut self, line: Line) -> Result<Option<Vec<u8>>> {
        let Some((source, takers)) = self.takers(&line) else { return Ok(None) };
        let mut left = Vec::new();
        for &query in &takers {
            let has_had_it = self.scope.queries.contains(&query)
                && (self.is_redone(query) || self.has_replaced_rows(query, source, &line)?);
            left.extend((!has_had_it).then_some(query));
        }
        (left != takers).then(|| self.lines_for(&left, &line, |_| true)).transpose()
    }

    /// Whether a query without state makes a row of the record that meets the condition.
    fn has_replaced_rows(&mut self, query: QueryId, source: SourceId, line: &Line) -> Result<bool> {
        let condition = self.scope.replaced.get(&self.batches.plan.queries[query].sink);
        let original = line.clone().into_original().filter(|original| original.is_whole);
        let (Some(Some(condition)), Some(original)) = (condition, original) else {
            return Ok(false);
        };
        let record = self.sources[source].decode_again(&[original])?;
        let mut made = self.batches.try_records(query, source, &record)?.into_iter();
        made.try_fold(false, |has, rows| Ok(has || condition.picks(&rows)?.true_count() > 0))
    }

    /// The record may still have rows where nothing is replaced, and must then not be retried.
    fn revise_new(&self, line: Line) -> Result<Vec<u8>> {
        let takers = self.takers(&line).map(|(_, takers)| takers).unwrap_or_default();
        let own =
            Vec::from_iter(takers.iter().copied().filter(|it| self.scope.queries.contains(it)));
        if own != takers || !own.iter().all(|query| self.is_redone(*query)) {
            return self.lines_for(&own, &line, |query| self.is_redone(query));
        }
        let mut json = Vec::new();
        line.write(&mut json).map(|()| json)
    }

    fn lines_for(
        &self,
        queries: &[QueryId],
        line: &Line,
        can_retry: impl Fn(QueryId) -> bool,
    ) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        for &id in queries {
            let query = Some(self.batches.queries.names[id].as_str().into());
            let mut own = line.clone();
            (own.query, own.retry) = (query, line.retry.or((!can_retry(id)).then_some(false)));
            own.write(&mut lines)?;
        }
        Ok(lines)
    }
}

impl Revision {
    /// Hands it to `outputs`, for the batch of this `mark` to stage.
    pub fn apply(&mut self, outputs: &mut Outputs, mark: &CommitId) -> Result<()> {
        self.added.each(|line| outputs.reject(mark, line))?;
        let Some(rejected) = &mut outputs.rejected else { return Ok(()) };
        self.files.iter().for_each(|(name, _)| rejected.replace(name));
        let mut names =
            self.files.iter().flat_map(|(name, count)| std::iter::repeat_n(name, *count));
        self.kept
            .each(|line| names.next().map_or(Ok(()), |name| rejected.keep(mark, name, line)))?;
        rejected.roll();
        Ok(())
    }
}

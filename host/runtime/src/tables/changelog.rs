//! Reads the changes of a table that follows a database.
//!
//! Its rows are in the checkpoint, and are committed with the positions in its log. That happens
//! between batches and apart from them, since a table that is too new for a batch is no fault.

use tracing::{debug, warn};
use wasmhost_core::connector::{Chunk, CommitId, Decoded, LiveTable, Poll, Taken, Watch};
use wasmhost_core::declaration::Name;
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::{Error, Result};
use wasmhost_state::{Checkpoint, Counter, TableRows};

use super::edits::{Edited, Note};
use crate::dataflow::edits;
use crate::output::rejections::Rejection;
use crate::output::{BatchOutput, Outputs, Pending};

/// At most so much of the log is committed at a time.
const MAX_COMMIT_BYTES: usize = 32 << 20;

pub struct Changelog {
    table: LiveTable,
    /// What the checkpoint and its rejected records call it. No source has such a name.
    name: String,
    watch: Watch,
    is_open: bool,
    commit_bytes: usize,
    pub rejected: u64,
    pub refused_files: u64,
}

impl Changelog {
    /// A commit takes about `memory_bytes` of the log at most.
    pub fn new(table: LiveTable, name: &Name, watch: &Watch, memory_bytes: usize) -> Self {
        Self {
            table,
            name: format!("{} (table)", name.key()),
            watch: watch.clone(),
            is_open: false,
            commit_bytes: memory_bytes.clamp(1, MAX_COMMIT_BYTES),
            rejected: 0,
            refused_files: 0,
        }
    }

    /// Applies at least all that the log holds now.
    pub fn catch_up(
        &mut self,
        checkpoint: &mut Checkpoint,
        outputs: &mut Outputs,
        note: Note,
    ) -> Result<()> {
        // No sooner than the sources, so that with `--once` it ends no earlier than they do.
        if !std::mem::replace(&mut self.is_open, true) {
            let positions = checkpoint.positions(&self.name)?;
            let is_same = checkpoint.table_rows(&self.name, &self.table.fingerprint)?.is_some();
            if !is_same && !positions.is_empty() {
                warn!("`{}` is declared anew, so its changes are read from the start", self.name);
            }
            self.table
                .log
                .open(if is_same { positions } else { Default::default() }, &self.watch)?;
        }
        self.table.log.mark_end()?;
        loop {
            let poll = self.advance(checkpoint, outputs, note)?;
            if poll == Poll::Ended || self.table.log.has_reached_mark()? {
                return Ok(());
            }
            self.watch.control.sleep(Poll::shortest_wait(&[poll]));
            if self.watch.control.is_stopping() {
                return Err(Error::Stopped);
            }
        }
    }

    /// Applies and commits some of what has arrived, without waiting for more.
    pub fn advance(
        &mut self,
        checkpoint: &mut Checkpoint,
        outputs: &mut Outputs,
        note: Note,
    ) -> Result<Poll> {
        let Self { table: LiveTable { log, key, fingerprint, .. }, name, .. } = self;
        let poll = log.poll()?;
        let mark = CommitId::new(checkpoint.next_batch()?);
        let commit = checkpoint.begin()?;
        let mut stored = commit.claim_table(name, fingerprint)?;
        let mut bytes = 0;
        let mut records = 0;
        let mut rejected = 0;
        let mut example = None;
        while poll == Poll::Ready
            && bytes < self.commit_bytes
            && let Some(Taken { chunk, .. }) = log.next_chunk()?
        {
            let Decoded { rows, mut failures } = chunk.decode()?;
            bytes += chunk.size();
            records += rows.num_rows() as u64;
            edits::apply(
                rows.columns(),
                key,
                &mut Edited { rows: &mut stored, note },
                &mut failures,
            )?;
            let failures = failures.into_sorted();
            rejected += failures.len() as u64;
            outputs.reject(&mark, &rejection_lines(name, &*chunk, failures, &mut example)?)?;
        }
        commit.save_table(stored)?;
        let progress = log.progress()?;
        for (key, position) in &progress.positions {
            commit.set_position(name, key, position.as_deref())?;
        }
        commit.count(Counter::Records, name, records)?;
        commit.count(Counter::Rejected, name, rejected)?;
        let staged = outputs.stage_rejections(&commit)?;
        commit.finish()?;
        if records > 0 {
            debug!("`{name}`: {records} changes in, {rejected} rejected");
            self.watch.control.monitor().note_progress();
            FailurePoint::Committed.pass();
        }
        log.committed();
        outputs.publish(Pending { sinks: Vec::new(), rejected: staged }, checkpoint)?;

        progress.refusals.iter().for_each(|refusal| warn!("`{name}`: {refusal}"));
        example.inspect(|example| {
            warn!("`{name}` may now be out of date: it rejected {rejected}, among them {example}");
        });
        self.rejected += rejected;
        self.refused_files += progress.refusals.len() as u64;
        Ok(poll)
    }

    /// The rows that have been committed.
    pub fn rows(&self, checkpoint: &Checkpoint) -> Result<TableRows> {
        let stored = checkpoint.table_rows(&self.name, &self.table.fingerprint)?;
        stored.ok_or_else(|| Error::Internal("a table was used before it was read".into()))
    }
}

/// The lines that reject the changes of `chunk` that have failed. The first becomes the `example`,
/// unless there is one.
fn rejection_lines(
    table: &str,
    chunk: &dyn Chunk,
    failures: Vec<(usize, String)>,
    example: &mut Option<String>,
) -> Result<Vec<u8>> {
    let (numbers, reasons): (Vec<_>, Vec<_>) = failures.into_iter().unzip();
    let mut lines = Vec::new();
    for (mut original, reason) in chunk.originals(&numbers).into_iter().zip(&reasons) {
        // Out of its turn it would undo later changes.
        original.is_whole = false;
        let rejection = Rejection { source: table, query: None, original: &original, reason };
        rejection.write(&mut lines)?;
        example.get_or_insert_with(|| rejection.to_string());
    }
    Ok(lines)
}

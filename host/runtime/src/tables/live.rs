//! A table that follows a database.
//!
//! Its rows are in the checkpoint, and are committed with the positions in its log. That happens
//! between batches and apart from them, since a table that is too new for a batch is no fault.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use tracing::{debug, warn};
use wasmhost_core::connector::{CommitId, LiveTable, Poll, Taken, Watch};
use wasmhost_core::declaration::Name;
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::{Error, Result};
use wasmhost_state::{Checkpoint, Counter, TableRows};

use super::edits::{self, Touched};
use crate::output::rejections::Rejection;
use crate::output::{Outputs, Pending};

/// So much of the log is committed at a time.
const COMMIT_BYTES: usize = 32 << 20;
/// Joins hold a table in memory, and Arrow's offsets have 32 bits.
const MAX_BYTES: usize = 1 << 30;

pub struct Live {
    table: LiveTable,
    /// What the checkpoint and its rejected records call it. No source has such a name.
    name: String,
    watch: Watch,
    is_open: bool,
    /// `None` if the lookups must be made anew.
    base: Option<Base>,
    /// Whether the rows have changed since the lookups last heard.
    has_news: bool,
    pub rejected: u64,
    pub refused_files: u64,
}

/// The rows that the lookups were last made of, and what has become of them.
struct Base {
    /// Their keys, numbered as the rows were.
    keys: KeySet,
    changed: BTreeSet<Vec<u8>>,
    /// The rows in all patches so far. Once these outnumber the table, a new base is cheaper.
    patched: usize,
}

/// What the lookups must be told.
pub struct Update {
    /// All rows, unless this is a patch. That has all that are new since the last whole update.
    pub rows: RecordBatch,
    /// For a patch, the numbers of the rows of the last whole update that are gone.
    pub gone: Option<Vec<usize>>,
}

impl Live {
    pub fn new(table: LiveTable, name: &Name, watch: &Watch) -> Self {
        Self {
            table,
            name: format!("{} (table)", name.key()),
            watch: watch.clone(),
            is_open: false,
            base: None,
            has_news: true,
            rejected: 0,
            refused_files: 0,
        }
    }

    /// Applies at least all that the log holds now.
    pub fn catch_up(&mut self, checkpoint: &mut Checkpoint, outputs: &mut Outputs) -> Result<()> {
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
            let poll = self.advance(checkpoint, outputs)?;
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
    pub fn advance(&mut self, checkpoint: &mut Checkpoint, outputs: &mut Outputs) -> Result<Poll> {
        let Self { table: LiveTable { log, key, fingerprint, .. }, name, base, has_news, .. } =
            self;
        let (poll, mark) = (log.poll()?, CommitId::new(checkpoint.next_batch()?));
        let commit = checkpoint.begin()?;
        let mut stored = commit.claim_table(name, fingerprint)?;
        let (mut bytes, mut records, mut rejected, mut example) = (0, 0, 0, None);
        while poll == Poll::Ready
            && bytes < COMMIT_BYTES
            && let Some(Taken { chunk, .. }) = log.next_chunk()?
        {
            let decoded = chunk.decode()?;
            (bytes, records) = (bytes + chunk.size(), records + decoded.rows.num_rows() as u64);
            let failures = edits::apply(decoded, key, &mut stored, |touched| {
                *has_news = true;
                base.take_if(|base| !base.note(touched));
            })?;
            let (numbers, reasons): (Vec<_>, Vec<_>) = failures.into_sorted().into_iter().unzip();
            let mut lines = Vec::new();
            for (mut original, reason) in chunk.originals(&numbers).into_iter().zip(&reasons) {
                // Out of its turn it would undo later changes.
                original.is_whole = false;
                let rejection =
                    Rejection { source: name, query: None, original: &original, reason };
                rejection.write(&mut lines)?;
                example.get_or_insert_with(|| rejection.to_string());
            }
            rejected += numbers.len() as u64;
            outputs.reject(&mark, &lines)?;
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

    /// What has changed since the last call. A patch is given only if the lookups `take_patches`.
    pub fn update(
        &mut self,
        checkpoint: &Checkpoint,
        take_patches: bool,
    ) -> Result<Option<Update>> {
        if !std::mem::take(&mut self.has_news) {
            return Ok(None);
        }
        let stored = self.stored(checkpoint)?;
        let Some(base) = self.base.as_mut().filter(|_| take_patches) else {
            let (keys, rows) = self.load(&stored)?;
            self.base = Some(Base { keys, changed: BTreeSet::new(), patched: 0 });
            return Ok(Some(Update { rows, gone: None }));
        };
        base.patched += base.changed.len();
        let gone = base.changed.iter().filter_map(|key| base.keys.find(key)).collect();
        let mut rows = Packed::default();
        let changed = Vec::from_iter(base.changed.iter().map(Vec::as_slice));
        stored.get(&changed, |row| add(&mut rows, row, &self.name))?;
        Ok(Some(Update { rows: self.unpacked(&rows)?, gone: Some(gone) }))
    }

    /// All rows, for lookups that are made out of turn. The next update is then whole too.
    pub fn rows(&mut self, checkpoint: &Checkpoint) -> Result<RecordBatch> {
        self.base = None;
        Ok(self.load(&self.stored(checkpoint)?)?.1)
    }

    fn stored(&self, checkpoint: &Checkpoint) -> Result<TableRows> {
        let stored = checkpoint.table_rows(&self.name, &self.table.fingerprint)?;
        stored.ok_or_else(|| Error::Internal("a table was used before it was read".into()))
    }

    fn load(&self, stored: &TableRows) -> Result<(KeySet, RecordBatch)> {
        let (mut keys, mut rows) = (KeySet::default(), Packed::default());
        stored.scan(|key, row| {
            keys.add(key);
            add(&mut rows, row, &self.name)
        })?;
        Ok((keys, self.unpacked(&rows)?))
    }

    fn unpacked(&self, rows: &Packed) -> Result<RecordBatch> {
        let schema = self.table.columns.clone();
        let columns = unpack(rows.iter().collect(), schema.fields())?;
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

impl Base {
    /// Says whether it is still worth patching.
    fn note(&mut self, touched: Touched) -> bool {
        let Touched::Key(key) = touched else { return false };
        self.changed.insert(key.into());
        self.patched + self.changed.len() <= self.keys.len()
    }
}

fn add(rows: &mut Packed, row: &[u8], table: &str) -> Result<()> {
    if rows.size() + row.len() > MAX_BYTES {
        return Err(Error::Failed(format!(
            "`{table}` has grown past 1 GiB, which is the most for a table; declare fewer columns"
        )));
    }
    rows.push(|bytes| bytes.extend_from_slice(row));
    Ok(())
}

//! Keeps the lookups of a table that follows a database up to date with its [`Changelog`].
//!
//! They are in memory while the table fits its share of `--max-state`, and otherwise on disk. Either
//! kind is patched with the rows that change. A row on which a side fails is all that its join loses.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tracing::{info, warn};
use wasmhost_core::Result;
use wasmhost_core::connector::{LiveTable, Poll, Watch};
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::pool::Pool;
use wasmhost_sql::plan::{Origin, Plan, TableId, TableSide};
use wasmhost_state::{Change, Checkpoint, Entries, Store, TableRows};

use super::changelog::Changelog;
use super::edits::Touched;
use super::index::{self, LeftOut, Pass, sides};
use crate::dataflow::lookup::{Lookup, Lookups};
use crate::dataflow::stored_index::StoredIndex;
use crate::output::Outputs;
use crate::plugins::Instances;

/// Indexing a row in memory takes about so many times its stored size, and so many bytes more.
const MEMORY_PER_STORED_BYTE: usize = 4;
const MEMORY_PER_ROW: usize = 128;
/// So much of a table goes through a side at a time, on its way to an index on disk.
const PAGE_BYTES: usize = 256 << 10;

pub struct Live<'a> {
    plan: &'a Plan,
    pub table: TableId,
    pub log: Changelog,
    columns: SchemaRef,
    news: News,
    /// What each of its lookups may take.
    memory_bytes: usize,
    pool: Pool,
    /// Why a join last had to leave out one of its rows.
    failure: Option<String>,
    /// How often that reason has been a new one.
    pub refused_rows: u64,
    /// How often it has changed.
    pub version: u64,
}

/// What the lookups have yet to hear.
struct News {
    has_any: bool,
    /// `None` if the lookups must be made anew.
    changed: Option<Changed>,
    max_pending_bytes: usize,
}

/// The primary keys whose rows have changed.
enum Changed {
    /// Since the base of the lookups was made.
    InMemory {
        /// The keys of the base, numbered as its rows were.
        base: KeySet,
        keys: BTreeSet<Vec<u8>>,
        /// The rows in all patches so far. Once these outnumber the table, a new base is cheaper.
        patched: usize,
    },
    /// Since the last patch. There may be as many as the table has rows.
    OnDisk(Store),
}

/// Is shown a primary key and its row, and says whether to go on.
type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool>;

impl<'a> Live<'a> {
    /// Each of its lookups may take `memory_bytes`.
    pub fn new(
        plan: &'a Plan,
        id: TableId,
        table: LiveTable,
        watch: &Watch,
        memory_bytes: usize,
        pool: &Pool,
    ) -> Self {
        let max_pending_bytes = memory_bytes / MEMORY_PER_STORED_BYTE;
        Self {
            plan,
            table: id,
            columns: table.columns.clone(),
            log: Changelog::new(table, &plan.tables[id], watch, memory_bytes),
            news: News { has_any: true, changed: None, max_pending_bytes },
            memory_bytes,
            pool: pool.clone(),
            failure: None,
            refused_rows: 0,
            version: 0,
        }
    }

    /// Stores some of the changes that have arrived. The lookups hear of them at the next refresh.
    pub fn follow(&mut self, checkpoint: &mut Checkpoint, outputs: &mut Outputs) -> Result<Poll> {
        self.log.advance(checkpoint, outputs, &mut |touched| self.news.note(touched))
    }

    /// All its rows, however many.
    pub fn all_rows(&self, checkpoint: &Checkpoint) -> Result<RecordBatch> {
        let mut rows = Packed::default();
        self.log.rows(checkpoint)?.scan(|_, row| {
            rows.push_bytes(row);
            Ok(true)
        })?;
        self.unpacked(&rows)
    }

    /// Stores all changes that have arrived, and tells the `lookups`.
    pub fn refresh(
        &mut self,
        lookups: &mut Lookups,
        plugins: &mut Instances,
        checkpoint: &mut Checkpoint,
        outputs: &mut Outputs,
    ) -> Result<()> {
        self.log.catch_up(checkpoint, outputs, &mut |touched| self.news.note(touched))?;
        if !std::mem::take(&mut self.news.has_any) {
            return Ok(());
        }
        self.version += 1;
        if sides(self.plan, self.table).next().is_none() {
            return Ok(());
        }
        let stored = self.log.rows(checkpoint)?;
        let mut left_out = Vec::new();
        let mut changed = self.news.changed.take();
        let is_patched = match &mut changed {
            Some(changed) => self.patch(changed, &stored, lookups, plugins, &mut left_out)?,
            None => false,
        };
        if !is_patched {
            drop(changed);
            changed = self.replace(&stored, lookups, plugins, &mut left_out)?;
        }
        self.news.changed = changed;

        let failure = left_out.into_iter().next().map(|it| it.reason);
        if failure != self.failure
            && let Some(cause) = &failure
        {
            warn!("a join leaves out rows of table `{}`: {cause}", self.plan.tables[self.table]);
            self.refused_rows += 1;
        }
        if failure.is_some() || !is_patched {
            self.failure = failure;
        }
        Ok(())
    }

    /// A lookup for a new version of a plugin, and the first row that it fails on, unless the old
    /// version failed on one too.
    pub fn rebuild(
        &mut self,
        side: &TableSide,
        plugins: &mut Instances,
        checkpoint: &Checkpoint,
    ) -> Result<(Lookup, Option<LeftOut>)> {
        let stored = self.log.rows(checkpoint)?;
        // A patch in memory goes by the numbers of the base's rows, which this lookup will not share.
        self.news.changed.take_if(|it| matches!(it, Changed::InMemory { .. }));
        let loaded = match self.news.changed {
            Some(_) => None,
            None => self.load(|visit| stored.scan(visit))?,
        };
        let (lookup, left_out) =
            self.build(side, loaded.as_ref().map(|it| &it.1), &stored, plugins)?;
        Ok((lookup, if self.failure.is_some() { None } else { left_out }))
    }

    /// Makes all its lookups anew. Gives where to note changes, if those can be patched in.
    fn replace(
        &self,
        stored: &TableRows,
        lookups: &mut Lookups,
        plugins: &mut Instances,
        left_out: &mut Vec<LeftOut>,
    ) -> Result<Option<Changed>> {
        let mut was_on_disk = false;
        for (id, _) in sides(self.plan, self.table) {
            // The old index goes first, so that memory never holds both.
            was_on_disk = std::mem::take(&mut lookups[id]).stored.is_some();
        }
        let (base, rows) = self.load(|visit| stored.scan(visit))?.unzip();
        if rows.is_none() && !was_on_disk {
            let name = &self.plan.tables[self.table];
            info!("table `{name}` is too large for --max-state, so it is indexed on disk");
        }
        for (id, side) in sides(self.plan, self.table) {
            let (lookup, cause) = self.build(side, rows.as_ref(), stored, plugins)?;
            lookups[id] = lookup;
            left_out.extend(cause);
        }
        // Only without operators does what a side makes of a row depend on that row alone.
        if sides(self.plan, self.table).any(|(_, side)| !side.graph.operators.is_empty()) {
            return Ok(None);
        }
        Ok(Some(match base {
            Some(base) => Changed::InMemory { base, keys: BTreeSet::new(), patched: 0 },
            None => Changed::OnDisk(Store::scratch(&self.pool)?),
        }))
    }

    /// In memory if the `rows` are, and otherwise on disk.
    fn build(
        &self,
        side: &TableSide,
        rows: Option<&RecordBatch>,
        stored: &TableRows,
        plugins: &mut Instances,
    ) -> Result<(Lookup, Option<LeftOut>)> {
        if let Some(rows) = rows {
            let (index, left_out) = index::of_table(side, self.table, rows, plugins, &self.pool)?;
            return Ok((index.into(), left_out));
        }
        let mut index = StoredIndex::new(side, self.news.max_pending_bytes, &self.pool)?;
        let left_out = self.add(side, &mut index, plugins, |visit| stored.scan(visit))?;
        Ok((index.into(), left_out))
    }

    /// Says false, and does nothing, if the patch is too large for memory.
    fn patch(
        &self,
        changed: &mut Changed,
        stored: &TableRows,
        lookups: &mut Lookups,
        plugins: &mut Instances,
        left_out: &mut Vec<LeftOut>,
    ) -> Result<bool> {
        match changed {
            Changed::InMemory { base, keys, patched } => {
                let loaded =
                    self.load(|visit| stored.select(keys.iter().map(Vec::as_slice), visit))?;
                let Some((_, rows)) = loaded else { return Ok(false) };
                *patched += keys.len();
                let gone = Vec::from_iter(keys.iter().filter_map(|key| base.find(key)));
                for (id, side) in sides(self.plan, self.table) {
                    let (patch, cause) =
                        index::of_table(side, self.table, &rows, plugins, &self.pool)?;
                    lookups[id].patch(&gone, patch);
                    left_out.extend(cause);
                }
            }
            Changed::OnDisk(keys) => {
                keys.flush()?;
                for (id, side) in sides(self.plan, self.table) {
                    let Some(index) = &mut lookups[id].stored else { return Ok(false) };
                    keys.cursor().scan(&[], |key, _| index.remove(key).map(|()| true))?;
                    left_out.extend(self.add(side, index, plugins, |visit| {
                        keys.cursor()
                            .scan(&[], |key, _| stored.select([key], &mut *visit).map(|()| true))
                    })?);
                }
                keys.clear()?;
            }
        }
        Ok(true)
    }

    /// The rows that `scan` shows, with their keys, unless an index of them would not fit in memory.
    fn load(
        &self,
        scan: impl FnOnce(Visit) -> Result<()>,
    ) -> Result<Option<(KeySet, RecordBatch)>> {
        let mut keys = KeySet::default();
        let mut rows = Packed::default();
        let mut bytes = 0;
        scan(&mut |key, row| {
            keys.add(key);
            rows.push_bytes(row);
            bytes += MEMORY_PER_STORED_BYTE * row.len() + MEMORY_PER_ROW;
            Ok(bytes <= self.memory_bytes)
        })?;
        if bytes > self.memory_bytes { Ok(None) } else { Ok(Some((keys, self.unpacked(&rows)?))) }
    }

    /// Takes the rows that `scan` shows through `side`, into `index`.
    fn add(
        &self,
        side: &TableSide,
        index: &mut StoredIndex,
        plugins: &mut Instances,
        scan: impl FnOnce(Visit) -> Result<()>,
    ) -> Result<Option<LeftOut>> {
        let mut pass = Pass::new(side, plugins, &self.pool)?;
        let mut page = Entries::default();
        let mut take = |Entries { keys, values }| {
            pass.take(Origin::Table(self.table), &self.unpacked(&values)?, &mut |made, _| {
                index.add(made.rows, |row| Some(keys.get(made.records[row] as usize)))
            })
        };
        scan(&mut |key, row| {
            page.push(key, row);
            if page.values.size() >= PAGE_BYTES {
                take(std::mem::take(&mut page))?;
            }
            Ok(true)
        })?;
        take(page)?;
        let left_out = pass.end(&mut |sorted, _| index.add(sorted.rows, |_| None))?;
        index.flush().map(|()| left_out)
    }

    fn unpacked(&self, rows: &Packed) -> Result<RecordBatch> {
        let columns = unpack(rows.iter().collect(), self.columns.fields())?;
        Ok(RecordBatch::try_new(self.columns.clone(), columns)?)
    }
}

impl News {
    fn note(&mut self, touched: Touched) -> Result<()> {
        self.has_any = true;
        match (touched, &mut self.changed) {
            (Touched::Key(key), Some(Changed::InMemory { base, keys, patched }))
                if *patched + keys.len() < base.len() =>
            {
                keys.insert(key.into());
            }
            (Touched::Key(key), Some(Changed::OnDisk(keys))) => {
                keys.put([Change::set(key, &[])]);
                if keys.pending_bytes() > self.max_pending_bytes {
                    keys.flush()?;
                }
            }
            _ => self.changed = None,
        }
        Ok(())
    }
}

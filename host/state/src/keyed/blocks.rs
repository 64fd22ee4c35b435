//! One ordered map, as blocks in SQLite. A key belongs to the first block that ends at or after it.

use std::cmp::Ordering;
use std::sync::{Arc, Mutex};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, Params, params};
use wasmhost_core::packed::compare;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Error, Result, lock};

use super::Change;
use super::block::{Block, Builder, Reader};

/// So many blocks are read, and then merged and written side by side.
const BLOCKS_AT_ONCE: usize = 256;
/// Keys beyond the last block are shared out among the threads in runs of this many.
const NEW_KEYS_AT_ONCE: usize = 4096;
/// Fewer changes are merged sooner than a thread wakes, unless they fall in so many blocks.
const MIN_SHARED_CHANGES: usize = 2 * NEW_KEYS_AT_ONCE;
const MIN_SHARED_BLOCKS: usize = 8;

#[derive(Clone)]
pub struct Blocks {
    pub database: Arc<Mutex<Connection>>,
    pub id: i64,
}

/// A stored block.
pub struct Found {
    pub last: Vec<u8>,
    pub reader: Reader,
}

/// A block as it is stored, after its last key.
type Row = (Vec<u8>, Vec<u8>);

/// The blocks that some changes have made of one, or of none.
struct Merged {
    old_last: Option<Vec<u8>>,
    blocks: Vec<Block>,
}

/// Readies a connection for blocks. SQLite would otherwise compile a search for a range of keys anew
/// for each key.
pub fn keep_query_plans(database: &Connection) -> Result<()> {
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(())
}

impl Blocks {
    /// The block of `key`, unless that is beyond the last.
    pub fn at(&self, key: &[u8]) -> Result<Option<Found>> {
        self.row_at(key)?.map(open).transpose()
    }

    /// The last block that ends before `key`.
    pub fn before(&self, key: &[u8]) -> Result<Option<Found>> {
        let select =
            "SELECT last, data FROM blocks WHERE store = ? AND last < ? ORDER BY last DESC LIMIT 1";
        self.row(select, key)?.map(open).transpose()
    }

    fn row_at(&self, key: &[u8]) -> Result<Option<Row>> {
        let select =
            "SELECT last, data FROM blocks WHERE store = ? AND last >= ? ORDER BY last LIMIT 1";
        self.row(select, key)
    }

    fn row(&self, select: &str, key: &[u8]) -> Result<Option<Row>> {
        let database = lock(&self.database);
        let mut select = database.prepare_cached(select)?;
        Ok(select.query_row(params![self.id, key], |it| it.try_into()).optional()?)
    }

    pub fn last_key(&self) -> Result<Option<Vec<u8>>> {
        let select = "SELECT max(last) FROM blocks WHERE store = ?";
        Ok(lock(&self.database).prepare_cached(select)?.query_one([self.id], |row| row.get(0))?)
    }

    /// Its entries. That reads every block, where counting the blocks reads only an index.
    pub fn count(&self) -> Result<u64> {
        self.number("SELECT coalesce(sum(entries), 0) FROM blocks WHERE store = ?", [self.id])
    }

    /// Its blocks, up to a `limit`.
    pub fn count_blocks(&self, limit: u32) -> Result<u64> {
        let select = "SELECT count(*) FROM (SELECT 1 FROM blocks WHERE store = ? LIMIT ?)";
        self.number(select, (self.id, limit))
    }

    /// The same for those that end at `from` or later, and before `to`.
    pub fn count_between(&self, from: &[u8], to: &[u8], limit: u32) -> Result<u64> {
        let select = "SELECT count(*)
            FROM (SELECT 1 FROM blocks WHERE store = ? AND last >= ? AND last < ? LIMIT ?)";
        self.number(select, (self.id, from, to, limit))
    }

    fn number(&self, select: &str, values: impl Params) -> Result<u64> {
        let database = lock(&self.database);
        Ok(database.prepare_cached(select)?.query_one(values, |row| row.get::<_, i64>(0))? as u64)
    }

    pub fn clear(&self) -> Result<()> {
        lock(&self.database).execute("DELETE FROM blocks WHERE store = ?", [self.id])?;
        Ok(())
    }

    /// Deletes the keys up to and with `end`.
    pub fn clear_through(&self, end: &[u8]) -> Result<()> {
        let delete = "DELETE FROM blocks WHERE store = ? AND last <= ?";
        lock(&self.database).prepare_cached(delete)?.execute(params![self.id, end])?;
        let Some(Found { last, mut reader }) = self.at(end)? else { return Ok(()) };
        let mut rest = Builder::default();
        while reader.advance()? {
            if reader.key() > end {
                rest.push(reader.key(), reader.value());
            }
        }
        let rest = Merged { old_last: Some(last), blocks: rest.finish()? };
        self.replace(&lock(&self.database), rest)
    }

    /// Adds the blocks of a map in another database.
    pub fn copy_from(&self, other: &Self) -> Result<()> {
        let (source, target) = (lock(&other.database), lock(&self.database));
        let mut select =
            source.prepare("SELECT last, entries, data FROM blocks WHERE store = ?")?;
        let mut rows = select.query([other.id])?;
        while let Some(row) = rows.next()? {
            let (last, entries, data): (_, u32, _) = row.try_into()?;
            self.upsert(&target, &Block { last, entries: entries as usize, data })?;
        }
        Ok(())
    }

    /// Applies `changes`, whose keys ascend.
    pub fn write(&self, mut changes: &[Change], pool: &Pool) -> Result<()> {
        if !changes.is_empty() && lock(&self.database).is_autocommit() {
            return Err(Error::Internal("a store is changed outside a commit".into()));
        }
        while !changes.is_empty() {
            let is_large = changes.len() >= MIN_SHARED_CHANGES;
            let shards = self.shards(&mut changes)?;
            // One thread has the database while the others merge.
            let write = |(old, changes)| {
                merge(old, changes)?.map_or(Ok(()), |it| self.replace(&lock(&self.database), it))
            };
            match is_large || shards.len() >= MIN_SHARED_BLOCKS {
                true => pool.map(shards, write).into_iter().collect::<Result<()>>()?,
                false => shards.into_iter().try_for_each(write)?,
            }
        }
        Ok(())
    }

    /// Takes changes off the front, each run of them with the block that it belongs to.
    fn shards<'a>(
        &self,
        changes: &mut &'a [Change],
    ) -> Result<Vec<(Option<Row>, &'a [Change<'a>])>> {
        let (mut shards, mut end) = (Vec::new(), self.last_key()?);
        while let Some(first) = changes.first()
            && shards.len() < BLOCKS_AT_ONCE
        {
            // The last block takes the first keys that are beyond it. `end` is gone from then on.
            let row = end.as_deref().map(|end| self.row_at(end.min(first.key)));
            let row = row.transpose()?.flatten();
            let last = row.as_ref().map(|(last, _)| &**last);
            let mut count = changes.partition_point(|it| Some(it.key) <= last);
            if last == end.as_deref() {
                count = changes.len().min(count + NEW_KEYS_AT_ONCE);
                end = None;
            }
            shards.push((row, changes.split_off(..count).unwrap_or_default()));
        }
        Ok(shards)
    }

    fn replace(&self, database: &Connection, Merged { old_last, blocks }: Merged) -> Result<()> {
        if let Some(last) = old_last.filter(|old| blocks.iter().all(|it| it.last != *old)) {
            let delete = "DELETE FROM blocks WHERE store = ? AND last = ?";
            database.prepare_cached(delete)?.execute(params![self.id, last])?;
        }
        blocks.iter().try_for_each(|block| self.upsert(database, block))
    }

    fn upsert(&self, database: &Connection, Block { last, entries, data }: &Block) -> Result<()> {
        let mut upsert = database.prepare_cached(
            "INSERT INTO blocks VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT DO UPDATE SET entries = ?3, data = ?4",
        )?;
        upsert.execute(params![self.id, last, *entries as i64, data])?;
        Ok(())
    }
}

fn open((last, data): Row) -> Result<Found> {
    Ok(Found { last, reader: Reader::new(data)? })
}

/// `None` if nothing changes.
fn merge(old: Option<Row>, changes: &[Change]) -> Result<Option<Merged>> {
    let (old_last, data) = old.unzip();
    let (mut old, mut merged) = (Reader::new(data.unwrap_or_default())?, Builder::default());
    let (mut has_old, mut is_changed) = (old.advance()?, false);
    for Change { key, value, .. } in changes {
        let was_there = loop {
            match has_old.then(|| compare(old.key(), key)) {
                Some(Ordering::Less) => merged.push(old.key(), old.value()),
                other => break other == Some(Ordering::Equal),
            }
            has_old = old.advance()?;
        };
        is_changed = is_changed || *value != was_there.then(|| old.value());
        if was_there {
            has_old = old.advance()?;
        }
        value.inspect(|value| merged.push(key, value));
    }
    while has_old && is_changed {
        merged.push(old.key(), old.value());
        has_old = old.advance()?;
    }
    is_changed.then(|| Ok(Merged { old_last, blocks: merged.finish()? })).transpose()
}

//! One ordered map, as blocks in SQLite. A key belongs to the first block that ends at or after it.

use std::sync::{Arc, Mutex};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, params};
use wasmhost_core::pool::Pool;
use wasmhost_core::{Error, Result, lock};

use super::block::{Block, Entries, Reader};

/// A flush writes so many edits at a time.
pub const EDITS_AT_ONCE: usize = 1 << 16;
/// So many blocks are read, then merged side by side, and then written.
const BLOCKS_AT_ONCE: usize = 256;
/// Keys beyond the last block are shared out among the threads in runs of this many.
const NEW_KEYS_AT_ONCE: usize = 4096;
/// Fewer blocks are merged sooner than a thread wakes.
const MIN_SHARED_BLOCKS: usize = 8;

/// A key, and its new value or `None` to delete it.
pub type Edit<'a> = (&'a [u8], Option<&'a [u8]>);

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

/// What some edits have made of a block.
struct Merged {
    old_last: Option<Vec<u8>>,
    /// `None` if nothing has changed.
    blocks: Option<Vec<Block>>,
    were_there: Vec<bool>,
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
        self.find("last >= ? ORDER BY last", key)
    }

    /// The last block that ends before `key`.
    pub fn before(&self, key: &[u8]) -> Result<Option<Found>> {
        self.find("last < ? ORDER BY last DESC", key)
    }

    fn find(&self, condition: &str, key: &[u8]) -> Result<Option<Found>> {
        let select =
            format!("SELECT last, data FROM blocks WHERE store = ? AND {condition} LIMIT 1");
        let database = lock(&self.database);
        let found =
            database.prepare_cached(&select)?.query_row(params![self.id, key], |it| it.try_into());
        drop(database);
        found
            .optional()?
            .map(|(last, data)| Ok(Found { last, reader: Reader::new(data)? }))
            .transpose()
    }

    pub fn last_key(&self) -> Result<Option<Vec<u8>>> {
        let select = "SELECT max(last) FROM blocks WHERE store = ?";
        Ok(lock(&self.database).prepare_cached(select)?.query_one([self.id], |row| row.get(0))?)
    }

    pub fn count(&self) -> Result<u64> {
        self.number("SELECT coalesce(sum(entries), 0) FROM blocks WHERE store = ?")
    }

    pub fn count_blocks(&self) -> Result<u64> {
        self.number("SELECT count(*) FROM blocks WHERE store = ?")
    }

    fn number(&self, select: &str) -> Result<u64> {
        let count: i64 = lock(&self.database).query_one(select, [self.id], |row| row.get(0))?;
        Ok(count as u64)
    }

    pub fn clear(&self) -> Result<()> {
        lock(&self.database).execute("DELETE FROM blocks WHERE store = ?", [self.id])?;
        Ok(())
    }

    /// Applies `edits`, whose keys ascend. Says of each whether its key was there.
    pub fn write(&self, mut edits: &[Edit], pool: &Pool) -> Result<Vec<bool>> {
        let mut were_there = Vec::with_capacity(edits.len());
        while !edits.is_empty() {
            let shards = self.shards(&mut edits)?;
            let merge = |(old, edits)| merge(old, edits);
            let merged = match shards.len() {
                ..MIN_SHARED_BLOCKS => shards.into_iter().map(merge).collect(),
                _ => pool.map(shards, merge),
            };
            let database = lock(&self.database);
            if database.is_autocommit() {
                return Err(Error::Internal("a store is changed outside a commit".into()));
            }
            for merged in merged {
                let Merged { old_last, blocks, were_there: own } = merged?;
                were_there.extend(own);
                blocks.iter().try_for_each(|it| self.replace(&database, &old_last, it))?;
            }
        }
        Ok(were_there)
    }

    /// Takes edits off the front, each run of them with the block that it belongs to.
    fn shards<'a>(&self, edits: &mut &'a [Edit]) -> Result<Vec<(Option<Found>, &'a [Edit<'a>])>> {
        let (mut shards, mut end) = (Vec::new(), self.last_key()?);
        while let Some((first, _)) = edits.first()
            && shards.len() < BLOCKS_AT_ONCE
        {
            // The last block takes the first keys that are beyond it. `end` is gone from then on.
            let found = end.as_deref().map(|end| self.at(end.min(first))).transpose()?.flatten();
            let last = found.as_ref().map(|it| &*it.last);
            let mut count = edits.partition_point(|(key, _)| Some(*key) <= last);
            if last == end.as_deref() {
                count = edits.len().min(count + NEW_KEYS_AT_ONCE);
                end = None;
            }
            shards.push((found, edits.split_off(..count).unwrap_or_default()));
        }
        Ok(shards)
    }

    fn replace(&self, database: &Connection, old: &Option<Vec<u8>>, new: &[Block]) -> Result<()> {
        if let Some(last) = old.as_ref().filter(|old| new.iter().all(|it| it.last != **old)) {
            let delete = "DELETE FROM blocks WHERE store = ? AND last = ?";
            database.prepare_cached(delete)?.execute(params![self.id, last])?;
        }
        let mut upsert = database.prepare_cached(
            "INSERT INTO blocks VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT DO UPDATE SET entries = ?3, data = ?4",
        )?;
        for Block { last, entries, data } in new {
            upsert.execute(params![self.id, last, *entries as i64, data])?;
        }
        Ok(())
    }
}

fn merge(old: Option<Found>, edits: &[Edit]) -> Result<Merged> {
    let (old_last, mut old) = old.map_or_else(Default::default, |it| (Some(it.last), it.reader));
    let (mut merged, mut were_there) = (Entries::default(), Vec::with_capacity(edits.len()));
    merged.keys.reserve(edits.len() + old.data().len() / 8, 4 * old.data().len());
    merged.values.reserve(edits.len() + old.data().len() / 8, old.data().len());
    let (mut has_old, mut is_changed) = (old.advance()?, false);
    for (key, value) in edits {
        while has_old && old.key() < *key {
            merged.push(old.key(), old.value());
            has_old = old.advance()?;
        }
        let was_there = has_old && old.key() == *key;
        is_changed |= *value != was_there.then(|| old.value());
        were_there.push(was_there);
        if was_there {
            has_old = old.advance()?;
        }
        value.inspect(|value| merged.push(key, value));
    }
    while has_old && is_changed {
        merged.push(old.key(), old.value());
        has_old = old.advance()?;
    }
    Ok(Merged { old_last, blocks: is_changed.then(|| merged.to_blocks()), were_there })
}

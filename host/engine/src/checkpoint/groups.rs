//! The groups of an aggregate, within a commit.

use rusqlite::{OptionalExtension, Row, params};

use super::states::id_of;
use super::{ChangedStates, Commit, store_name};
use crate::Result;

impl Commit<'_> {
    /// The groups of one of a query's aggregates. Those that are saved count as changed by `batch`.
    pub fn groups(&self, query: &str, place: usize, batch: i64) -> Result<StoredGroups<'_>> {
        let key = params![query, place as i64];
        self.run("INSERT OR IGNORE INTO aggregates (query, place) VALUES (?, ?)", key)?;
        let select = "SELECT id FROM aggregates WHERE query = ? AND place = ?";
        let id = self.0.prepare_cached(select)?.query_one(key, |row| row.get(0))?;
        Ok(StoredGroups { commit: self, query: query.into(), id, batch })
    }
}

/// The stored groups of one aggregate.
pub struct StoredGroups<'a> {
    commit: &'a Commit<'a>,
    query: String,
    id: i64,
    batch: i64,
}

pub struct StoredGroup {
    pub key: Vec<u8>,
    pub totals: Vec<u8>,
    /// The batch that last changed it.
    pub batch: i64,
}

impl StoredGroup {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { key: row.get(0)?, totals: row.get(1)?, batch: row.get(2)? })
    }
}

impl StoredGroups<'_> {
    /// The totals of those of `keys` that have any, each with the place of its key.
    pub fn load(&self, keys: &[&[u8]]) -> Result<Vec<(usize, Vec<u8>)>> {
        let mut select = self
            .commit
            .0
            .prepare_cached("SELECT totals FROM groups WHERE aggregate = ? AND key = ?")?;
        let mut found = Vec::new();
        for (place, key) in keys.iter().enumerate() {
            found.extend(
                select
                    .query_row(params![self.id, key], |row| Ok((place, row.get(0)?)))
                    .optional()?,
            );
        }
        Ok(found)
    }

    /// What a plugin's aggregate has stored for each of `keys`. Empty if nothing.
    pub fn states(&self, meaning: &str, keys: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        ChangedStates::default().load(&self.commit.0, &store_name(&self.query, meaning), keys)
    }

    pub fn save_state(&self, meaning: &str, key: &[u8], state: &[u8]) -> Result<()> {
        let mut one = ChangedStates::default();
        one.set(&store_name(&self.query, meaning), [(key, state, None)].into_iter());
        self.commit.save_states(one)
    }

    /// Forgets the states of one meaning whose keys begin with `key`.
    pub fn forget_states(&self, meaning: &str, key: &[u8]) -> Result<()> {
        let (store, beyond) =
            (id_of(&self.commit.0, &store_name(&self.query, meaning))?, [key, &[2]].concat());
        self.commit.run(
            "DELETE FROM states WHERE store = ? AND key >= ? AND key < ?",
            params![store, key, beyond],
        )
    }

    pub fn save(&self, key: &[u8], totals: &[u8], expires: Option<i64>) -> Result<()> {
        self.commit.run(
            "REPLACE INTO groups VALUES (?, ?, ?, ?, ?)",
            params![self.id, key, totals, self.batch, expires],
        )
    }

    pub fn forget(&self, key: &[u8]) -> Result<()> {
        self.commit.run("DELETE FROM groups WHERE aggregate = ? AND key = ?", params![self.id, key])
    }

    /// Shows `visit` the keys from below `beyond` down to `first`, with their totals, while it says true.
    pub fn backwards(
        &self,
        first: &[u8],
        beyond: &[u8],
        mut visit: impl FnMut(Vec<u8>, Vec<u8>) -> bool,
    ) -> Result<()> {
        let select = "SELECT key, totals FROM groups WHERE aggregate = ? AND key >= ? AND key < ? ORDER BY key DESC";
        let mut select = self.commit.0.prepare_cached(select)?;
        let mut rows = select.query(params![self.id, first, beyond])?;
        while let Some(row) = rows.next()?
            && visit(row.get(0)?, row.get(1)?)
        {}
        Ok(())
    }

    /// Takes out at most `page` of the groups that expire by `watermark`, the earliest first.
    pub fn take_expired(&self, watermark: i64, page: usize) -> Result<Vec<StoredGroup>> {
        let select = "SELECT key, totals, batch FROM groups INDEXED BY closing
                      WHERE aggregate = ? AND expires <= ? ORDER BY expires, key LIMIT ?";
        let mut select = self.commit.0.prepare_cached(select)?;
        let groups = select.query_map([self.id, watermark, page as i64], StoredGroup::read)?;
        let groups = groups.collect::<Result<Vec<_>, _>>()?;
        groups.iter().try_for_each(|group| self.forget(&group.key))?;
        Ok(groups)
    }

    /// Shows `visit` all groups in the order of their keys, `page` at a time.
    pub fn scan(
        &self,
        page: usize,
        mut visit: impl FnMut(&[StoredGroup]) -> Result<()>,
    ) -> Result<()> {
        let select = "SELECT key, totals, batch FROM groups WHERE aggregate = ? ORDER BY key";
        let mut select = self.commit.0.prepare_cached(select)?;
        let mut groups = select.query_map([self.id], StoredGroup::read)?;
        loop {
            match groups.by_ref().take(page).collect::<Result<Vec<_>, _>>()? {
                none if none.is_empty() => return Ok(()),
                some => visit(&some)?,
            }
        }
    }

    /// The first batch whose changes no complete table shows yet.
    pub fn owed_since(&self) -> Result<Option<i64>> {
        Ok(self.commit.0.query_one(
            "SELECT owed_since FROM aggregates WHERE id = ?",
            [self.id],
            |row| row.get(0),
        )?)
    }

    pub fn set_owed_since(&self, batch: Option<i64>) -> Result<()> {
        self.commit
            .run("UPDATE aggregates SET owed_since = ? WHERE id = ?", params![batch, self.id])
    }
}

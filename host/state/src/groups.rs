//! The groups of an aggregate, within a commit.

use rusqlite::{Row, ToSql, params, params_from_iter};
use wasmhost_core::Result;

use crate::states::id_of;
use crate::{ChangedStates, Commit, store_name};

/// Stepping over this many stored groups costs about as much as a new search.
const MAX_STEPS: usize = 3;
/// Starting a statement costs about as much as storing a group.
const SAVED_AT_ONCE: usize = 64;

impl Commit<'_> {
    /// The groups of one of a query's aggregates. Those that are saved count as changed by `batch`.
    pub fn groups(&self, query: &str, place: usize, batch: i64) -> Result<StoredGroups<'_>> {
        let key = params![query, place as i64];
        self.run("INSERT OR IGNORE INTO aggregates (query, place) VALUES (?, ?)", key)?;
        let select = "SELECT id FROM aggregates WHERE query = ? AND place = ?";
        let id = self.database.prepare_cached(select)?.query_one(key, |row| row.get(0))?;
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
    /// The totals of those of the ascending `keys` that have any, each with the place of its key.
    pub fn load(&self, keys: &[&[u8]]) -> Result<Vec<(usize, Vec<u8>)>> {
        let select = "SELECT key, totals FROM groups WHERE aggregate = ? AND key >= ? ORDER BY key";
        let (mut select, mut found) = (self.commit.database.prepare_cached(select)?, Vec::new());
        let mut next = 0;
        while let Some(first) = keys.get(next) {
            let (mut stored, mut steps) = (select.query(params![self.id, first])?, 0);
            while steps < MAX_STEPS && next < keys.len() {
                let Some(row) = stored.next()? else { return Ok(found) };
                let key = row.get_ref(0)?.as_blob().map_err(rusqlite::Error::from)?;
                next += keys[next..].iter().take_while(|wanted| **wanted < key).count();
                steps += 1;
                if keys.get(next) == Some(&key) {
                    found.push((next, row.get(1)?));
                    (next, steps) = (next + 1, 0);
                }
            }
        }
        Ok(found)
    }

    /// What a plugin's aggregate has stored for each of `keys`. Empty if nothing.
    pub fn states(&self, fingerprint: &str, keys: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        ChangedStates::default().load(
            &self.commit.database,
            &store_name(&self.query, fingerprint),
            keys,
        )
    }

    pub fn save_state(&self, fingerprint: &str, key: &[u8], state: &[u8]) -> Result<()> {
        let mut one = ChangedStates::default();
        one.set(&store_name(&self.query, fingerprint), [(key, state, None)].into_iter());
        self.commit.save_states(one)
    }

    /// Forgets the states of one fingerprint whose keys begin with `key`.
    pub fn forget_states(&self, fingerprint: &str, key: &[u8]) -> Result<()> {
        // A packed value begins with 0 or 1, so a 2 is beyond every longer key.
        let (store, beyond) = (
            id_of(&self.commit.database, &store_name(&self.query, fingerprint))?,
            [key, &[2]].concat(),
        );
        self.commit.run(
            "DELETE FROM states WHERE store = ? AND key >= ? AND key < ?",
            params![store, key, beyond],
        )
    }

    /// Each group is its key, its totals and when it expires.
    pub fn save(&self, groups: &[(&[u8], &[u8], Option<i64>)]) -> Result<()> {
        let (many, rest) = groups.split_at(groups.len() / SAVED_AT_ONCE * SAVED_AT_ONCE);
        for (groups, at_once) in [(many, SAVED_AT_ONCE), (rest, 1)] {
            let rows = vec!["(?1, ?2, ?, ?, ?)"; at_once].join(", ");
            let mut replace = self.commit.database.prepare_cached(&format!(
                "REPLACE INTO groups (aggregate, batch, key, totals, expires) VALUES {rows}"
            ))?;
            for some in groups.chunks(at_once) {
                let own = some.iter().flat_map(|it| [&it.0 as &dyn ToSql, &it.1, &it.2]);
                replace.execute(params_from_iter(
                    params![self.id, self.batch].iter().copied().chain(own),
                ))?;
            }
        }
        Ok(())
    }

    pub fn forget(&self, key: &[u8]) -> Result<()> {
        self.commit.run("DELETE FROM groups WHERE aggregate = ? AND key = ?", params![self.id, key])
    }

    /// Shows `visit` the keys from below `beyond` down to `first`, with their totals, while it says
    /// true.
    pub fn backwards(
        &self,
        first: &[u8],
        beyond: &[u8],
        mut visit: impl FnMut(Vec<u8>, Vec<u8>) -> bool,
    ) -> Result<()> {
        let select = "SELECT key, totals FROM groups
                      WHERE aggregate = ? AND key >= ? AND key < ? ORDER BY key DESC";
        let mut select = self.commit.database.prepare_cached(select)?;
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
        let mut select = self.commit.database.prepare_cached(select)?;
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
        let mut select = self.commit.database.prepare_cached(select)?;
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
        Ok(self.commit.database.query_one(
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

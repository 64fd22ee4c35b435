//! The states of scans, DISTINCT and the like: one value for each key, in stores known by name.

use std::collections::{BTreeMap, HashMap};

use rusqlite::{Connection, OptionalExtension, params};
use wasmhost_core::Result;

/// A key, its state, and the watermark at which that is to be forgotten.
pub type Change<'a> = (&'a [u8], &'a [u8], Option<i64>);

type Store = BTreeMap<Vec<u8>, (Vec<u8>, Option<i64>)>;

/// What the batch under way has made of some states. An empty one is to be forgotten.
#[derive(Default)]
pub struct ChangedStates {
    stores: HashMap<String, Store>,
    bytes: usize,
}

impl ChangedStates {
    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set<'a>(&mut self, store: &str, states: impl Iterator<Item = Change<'a>>) {
        let store = self.stores.entry(store.into()).or_default();
        for (key, state, expires) in states {
            self.bytes += state.len();
            match store.insert(key.into(), (state.into(), expires)) {
                Some((old, _)) => self.bytes -= old.len(),
                None => self.bytes += key.len() + 2 * size_of::<Vec<u8>>(),
            }
        }
    }

    /// The state of each key, as changed or else as stored. Empty if it has none.
    pub(super) fn load(
        &self,
        database: &Connection,
        store: &str,
        keys: &[&[u8]],
    ) -> Result<Vec<Vec<u8>>> {
        let (changed, id) = (self.stores.get(store), id_of(database, store)?);
        let mut select =
            database.prepare_cached("SELECT state FROM states WHERE store = ? AND key = ?")?;
        let state = |key: &&[u8]| match changed.and_then(|changed| changed.get(*key)) {
            Some((state, _)) => Ok(state.clone()),
            None => {
                let stored = select.query_row(params![id, key], |row| row.get(0)).optional()?;
                Ok(stored.unwrap_or_default())
            }
        };
        keys.iter().map(state).collect()
    }

    pub(super) fn save(self, database: &Connection) -> Result<()> {
        for (store, states) in self.stores {
            let id = claim_id(database, &store)?;
            let mut replace = database.prepare_cached("REPLACE INTO states VALUES (?, ?, ?, ?)")?;
            let mut delete =
                database.prepare_cached("DELETE FROM states WHERE store = ? AND key = ?")?;
            for (key, (state, expires)) in states {
                match state.is_empty() {
                    true => delete.execute(params![id, key])?,
                    false => replace.execute(params![id, key, state, expires])?,
                };
            }
        }
        Ok(())
    }
}

fn claim_id(database: &Connection, store: &str) -> Result<Option<i64>> {
    database.prepare_cached("INSERT OR IGNORE INTO stores (name) VALUES (?)")?.execute([store])?;
    id_of(database, store)
}

pub(super) fn id_of(database: &Connection, store: &str) -> Result<Option<i64>> {
    let mut select = database.prepare_cached("SELECT id FROM stores WHERE name = ?")?;
    Ok(select.query_row([store], |row| row.get(0)).optional()?)
}

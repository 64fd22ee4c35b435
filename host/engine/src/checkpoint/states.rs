//! The states of plugins' aggregates and scans: one value for each key, in stores known by name.

use std::collections::{BTreeMap, HashMap};

use rusqlite::{Connection, OptionalExtension, params};

use crate::Result;

/// What the batch under way has made of some states. An empty one is to be forgotten.
#[derive(Default)]
pub struct ChangedStates {
    stores: HashMap<String, BTreeMap<Vec<u8>, Vec<u8>>>,
    bytes: usize,
}

impl ChangedStates {
    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set<'a>(&mut self, store: &str, states: impl Iterator<Item = (&'a [u8], &'a [u8])>) {
        let store = self.stores.entry(store.into()).or_default();
        for (key, state) in states {
            self.bytes += state.len();
            match store.insert(key.into(), state.into()) {
                Some(old) => self.bytes -= old.len(),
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
            Some(state) => Ok(state.clone()),
            None => {
                let stored = select.query_row(params![id, key], |row| row.get(0)).optional()?;
                Ok(stored.unwrap_or_default())
            }
        };
        keys.iter().map(state).collect()
    }

    pub(super) fn save(self, database: &Connection) -> Result<()> {
        for (store, states) in self.stores {
            database.execute("INSERT OR IGNORE INTO stores (name) VALUES (?)", [&store])?;
            let id = id_of(database, &store)?;
            let mut replace = database.prepare_cached("REPLACE INTO states VALUES (?, ?, ?)")?;
            let mut delete =
                database.prepare_cached("DELETE FROM states WHERE store = ? AND key = ?")?;
            for (key, state) in states {
                match state.is_empty() {
                    true => delete.execute(params![id, key])?,
                    false => replace.execute(params![id, key, state])?,
                };
            }
        }
        Ok(())
    }
}

fn id_of(database: &Connection, store: &str) -> Result<Option<i64>> {
    let mut select = database.prepare_cached("SELECT id FROM stores WHERE name = ?")?;
    Ok(select.query_row([store], |row| row.get(0)).optional()?)
}

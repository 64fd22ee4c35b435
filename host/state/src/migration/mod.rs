//! Brings a checkpoint of an older format up to date. Other code at most reads past what
//! such a format lacks.
//!
//! Formats 1 and 2 kept a row of SQLite for each entry, in `groups`, `states` and `live_rows`, and
//! format 2 only added to the JSON of format 1. Format 3 lacks only what `releases.sql` adds, and
//! format 4 what `held.sql` does. In format 5 each store is one run, and in format 6 staged files have
//! no checksums, so those two need only a new number. The migration is a part of a run's first commit,
//! so a kill at any point leaves either the old checkpoint or the new one.

mod names;

use rusqlite::{OptionalExtension, Row, params};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::{Diagnostic, Error, Result, from_json};

use self::names::{OldPlace, Shape};
use crate::contents::{Contents, FORMAT};
use crate::descriptor::StateKind;
use crate::entries::{self, Group, JoinRow, RowId, TableRow};
use crate::keyed::{self, Change, Store};
use crate::layout::{Layout, QueryLayout};
use crate::varint::cut_short;

/// So many entries are copied at a time, unless they reach so many bytes first.
const PAGE_ENTRIES: usize = 1 << 16;
const PAGE_BYTES: usize = 16 << 20;

impl Contents {
    /// Whether its state is still to be moved into stores.
    pub(crate) fn lacks_stores(&self) -> Result<bool> {
        Ok(self.format()? < 3)
    }

    /// Whether it still knows only the hashes of its plugins' versions.
    pub(crate) fn lacks_releases(&self) -> Result<bool> {
        Ok(self.format()? < 4)
    }

    /// Whether its sinks have published each batch by itself.
    pub(crate) fn lacks_held(&self) -> Result<bool> {
        Ok(self.format()? < 5)
    }
}

struct OldEntry {
    key: Vec<u8>,
    value: Vec<u8>,
    expires: Option<i64>,
}

/// Refuses a job of this `layout` unless it fits the old checkpoint.
pub fn check(contents: &Contents, layout: &Layout, rebuilt: &[String]) -> Result<()> {
    let help =
        "an older wasmhost wrote it, so run the job once as it was; then `rebuild` can change it";
    match locate(contents, layout) {
        Err(Error::Unusable(all)) => {
            Err(Error::Unusable(all.into_iter().map(|it| it.help(help)).collect()))
        }
        Ok(_) if !rebuilt.is_empty() => {
            Err(Diagnostic::new("the checkpoint must be migrated before a rebuild")
                .help(help)
                .into())
        }
        located => located.map(drop),
    }
}

fn locate(contents: &Contents, layout: &Layout) -> Result<Vec<Vec<OldPlace>>> {
    let shape: String =
        contents.database().query_one("SELECT shape FROM job", [], |it| it.get(0))?;
    Ok(from_json::<Shape>(&shape)?.locate(layout)?)
}

/// Does whatever its format needs. State that is to be moved into stores goes to those of `layout`,
/// and without a layout it is forgotten.
pub fn run(contents: &Contents, layout: Option<&Layout>) -> Result<()> {
    if contents.lacks_stores()? {
        move_to_stores(contents, layout)?;
    }
    if contents.lacks_releases()? {
        contents.database().execute_batch(include_str!("../releases.sql"))?;
    }
    if contents.lacks_held()? {
        contents.database().execute_batch(include_str!("../held.sql"))?;
    }
    if contents.format()? < FORMAT {
        contents.database().pragma_update(None, "user_version", FORMAT)?;
        FailurePoint::Migrated.pass();
    }
    Ok(())
}

fn move_to_stores(contents: &Contents, layout: Option<&Layout>) -> Result<()> {
    contents.database().execute_batch(keyed::SCHEMA)?;
    if let Some(layout) = layout {
        for ((name, query), places) in layout.queries.iter().zip(locate(contents, layout)?) {
            copy_query(contents, name, query, places)?;
        }
    }
    copy_tables(contents)?;
    Ok(contents.database().execute_batch(include_str!("upgrade.sql"))?)
}

fn copy_query(
    contents: &Contents,
    query: &str,
    layout: &QueryLayout,
    places: Vec<OldPlace>,
) -> Result<()> {
    for (own, place) in layout.stores.iter().zip(places) {
        let store = contents.store(own.id);
        match (place, own.descriptor.kind) {
            (OldPlace::Groups(place), _) => copy_groups(contents, query, place, &store)?,
            (OldPlace::Nowhere, _) => {}
            (OldPlace::States(name), kind) => {
                let select = "SELECT id FROM stores WHERE name = ?";
                let name = format!("{query}: {name}");
                let old = contents.database().query_one(select, [name], |it| it.get(0));
                let Some(old) = old.optional()? else { continue };
                copy_states(contents, old, kind, watermark(contents, query, layout)?, &store)?;
            }
        }
        store.flush()?;
        FailurePoint::Migrated.pass();
    }
    Ok(())
}

fn watermark(contents: &Contents, query: &str, layout: &QueryLayout) -> Result<i64> {
    let mut earliest = i64::MAX;
    for (column, source) in &layout.watermarks {
        let stored = contents.watermark(query, column, source)?;
        earliest = earliest.min(stored.map_or(i64::MIN, |(_, watermark)| watermark));
    }
    Ok(earliest)
}

fn copy_groups(contents: &Contents, query: &str, place: usize, store: &Store) -> Result<()> {
    let select = "SELECT id FROM aggregates WHERE query = ? AND place = ?";
    let old = contents.database().query_one(select, params![query, place as i64], |it| it.get(0));
    let Some(old) = old.optional()? else { return Ok(()) };
    let read = |row: &Row| {
        let mut value = Vec::new();
        Group { batch: row.get(3)?, totals: row.get_ref(2)?.as_blob()? }.write(&mut value);
        Ok(value)
    };
    let from = "key, expires, totals, batch FROM groups WHERE aggregate = ?";
    each_page(contents, from, old, read, |page| write(store, page))
}

fn copy_states(
    contents: &Contents,
    old: i64,
    kind: StateKind,
    watermark: i64,
    store: &Store,
) -> Result<()> {
    let is_set = matches!(kind, StateKind::DistinctValues | StateKind::DistinctRows { .. });
    let read = |row: &Row| if is_set { Ok(Vec::new()) } else { row.get(2) };
    each_page(contents, "key, expires, state FROM states WHERE store = ?", old, read, |page| {
        let StateKind::JoinRows { expiry, .. } = kind else { return write(store, page) };
        page.iter().try_for_each(|it| copy_join_log(&it.value, expiry.after, watermark, store))
    })
}

/// A join kept a log of its rows, in which one came again once it had matched. A row was its time,
/// its number, whether it had matched, and its keys and its columns, each after its length.
fn copy_join_log(mut log: &[u8], lifetime: i64, watermark: i64, store: &Store) -> Result<()> {
    fn take<const N: usize>(log: &mut &[u8]) -> Result<[u8; N]> {
        log.split_off(..N).and_then(|bytes| bytes.try_into().ok()).ok_or_else(cut_short)
    }
    fn sized<'a>(log: &mut &'a [u8]) -> Result<&'a [u8]> {
        let length = u32::from_le_bytes(take(log)?);
        log.split_off(..length as usize).ok_or_else(cut_short)
    }
    while !log.is_empty() {
        let time = i64::from_le_bytes(take(&mut log)?);
        let id = RowId { generation: 0, number: u64::from_le_bytes(take(&mut log)?) };
        let is_matched = take(&mut log)? == [1];
        let (mut key, mut value) = (Vec::new(), Vec::new());
        entries::join_key(&mut key, sized(&mut log)?, time, id);
        JoinRow { is_matched, columns: sized(&mut log)? }.write(&mut value);
        let expires = time.saturating_add(lifetime);
        if expires > watermark {
            store.put([Change { key: &key, value: Some(&value), expires: Some(expires) }]);
        }
    }
    store.flush_if_full()
}

fn copy_tables(contents: &Contents) -> Result<()> {
    let tables = {
        let database = contents.database();
        let mut select = database.prepare("SELECT id FROM live_tables")?;
        select.query_map([], |row| row.get(0))?.collect::<Result<Vec<i64>, _>>()?
    };
    for table in tables {
        let store = contents.rows_of(table).store;
        let read = |row: &Row| {
            Ok(TableRow { written: row.get(3)?, columns: row.get_ref(2)?.as_blob()? }.to_bytes())
        };
        let from = "key, NULL, row, written FROM live_rows WHERE owner = ?";
        each_page(contents, from, table, read, |page| write(&store, page))?;
        FailurePoint::Migrated.pass();
    }
    Ok(())
}

/// Shows `visit` the rows of `SELECT {from}`, whose first columns are a key and its expiry.
fn each_page(
    contents: &Contents,
    from: &str,
    owner: i64,
    read_value: impl Fn(&Row) -> rusqlite::Result<Vec<u8>>,
    mut visit: impl FnMut(&[OldEntry]) -> Result<()>,
) -> Result<()> {
    let select = format!("SELECT {from} AND key >= ? ORDER BY key");
    let mut first = Vec::new();
    loop {
        let (mut page, mut bytes) = (Vec::new(), 0);
        {
            let database = contents.database();
            let mut select = database.prepare(&select)?;
            let mut rows = select.query(params![owner, first])?;
            while page.len() < PAGE_ENTRIES
                && bytes < PAGE_BYTES
                && let Some(row) = rows.next()?
            {
                let value = read_value(row)?;
                bytes += value.len();
                page.push(OldEntry { key: row.get(0)?, value, expires: row.get(1)? });
            }
        }
        let Some(last) = page.last() else { return Ok(()) };
        first = [&*last.key, &[0]].concat();
        visit(&page)?;
    }
}

fn write(store: &Store, page: &[OldEntry]) -> Result<()> {
    let changes =
        page.iter().map(|it| Change { expires: it.expires, ..Change::set(&it.key, &it.value) });
    store.write(&Vec::from_iter(changes))
}

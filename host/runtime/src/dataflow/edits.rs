//! Applies a database's changes to the stored rows of a table or a source, by their primary key.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StructArray};
use arrow::datatypes::Decimal128Type;
use foldhash::HashMap;
use wasmhost_core::connector::{HIDDEN_KEY, Order};
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::{Failures, Result};

const NO_OLD_VALUE: &str = "it leaves out a long value, and no row has its key to take that from; \
                            in PostgreSQL, run ALTER TABLE … REPLICA IDENTITY FULL";

/// Where the rows are. Keys and rows are packed, and an order is a place in the database's log.
pub trait Rows {
    /// For each of `keys`, the order of its last change, if that is known.
    fn orders(&self, keys: &[&[u8]]) -> Result<Vec<Option<Order>>>;

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Has the change at index `at` give `key` a row, or take its row away.
    fn set(
        &mut self,
        at: usize,
        key: &[u8],
        row: Option<&[u8]>,
        order: Option<Order>,
    ) -> Result<()>;

    /// Has it take away all rows but those that are known to be newer.
    fn truncate(&mut self, at: usize, order: Option<Order>) -> Result<()>;

    /// Whether there has been a truncation that is newer than this.
    fn is_truncated_since(&self, order: Option<Order>) -> bool;
}

/// Applies changes that have the `columns` of [`edits_schema`](wasmhost_core::connector::edits_schema),
/// except those among the `failures`. Those that fail here are added, and change nothing.
pub fn apply(
    columns: &[ArrayRef],
    key: &[usize],
    stored: &mut dyn Rows,
    failures: &mut Failures,
) -> Result<()> {
    let (before, after) = (columns[0].as_struct(), columns[1].as_struct());
    let kept: &BinaryArray = columns[2].as_binary();
    let truncates = columns[3].as_boolean();
    let keys = |side: &StructArray| {
        Packed::new(&Vec::from_iter(key.iter().map(|at| side.column(*at).clone())), side.len())
    };
    let (old_keys, new_keys) = (keys(before)?, keys(after)?);
    let new_rows = Packed::new(after.columns(), after.len())?;

    let keys_at = |at: usize| {
        let old = before.is_valid(at).then(|| old_keys.get(at));
        [old, after.is_valid(at).then(|| new_keys.get(at))]
    };
    let orders = columns[4].as_primitive::<Decimal128Type>();
    let ordered = (0..orders.len()).filter(|at| orders.is_valid(*at));
    let mut last_orders = last_orders(ordered.flat_map(keys_at).flatten().collect(), stored)?;

    let sound = failures.survivors(after.len());
    for at in sound.values().set_indices() {
        let order = orders.is_valid(at).then(|| Order(orders.value(at)));
        // A truncation goes to one partition, and may overtake the changes in the others.
        if stored.is_truncated_since(order) {
            continue;
        }
        if truncates.value(at) {
            stored.truncate(at, order)?;
            last_orders.retain(|_, last| order.is_some_and(|own| own.precedes(*last)));
        }
        // Debezium sends events again after a crash.
        let is_news = |key: &&[u8]| {
            !order.zip(last_orders.get(key)).is_some_and(|(own, last)| own.is_superseded_by(*last))
        };
        let [old_key, new_key] = keys_at(at);
        let deleted = old_key.filter(|key| Some(*key) != new_key).filter(is_news);
        let written = new_key.filter(is_news);

        let mut completed = None;
        if kept.is_valid(at) {
            if let Some(key) = written {
                completed = complete(after, kept, at, stored, old_key.unwrap_or(key))?;
                if completed.is_none() {
                    failures.push(at, NO_OLD_VALUE);
                    continue;
                }
            } else if let (Some(key), None) = (deleted, new_key)
                && !complete(before, kept, at, stored, key)?.is_some_and(|it| it.is_unchanged)
            {
                failures.push(at, HIDDEN_KEY);
                continue;
            }
        }
        let row = completed.as_ref().map_or(new_rows.get(at), |it| it.row.get(0));
        for (key, row) in [(deleted, None), (written, Some(row))] {
            let Some(key) = key else { continue };
            stored.set(at, key, row, order)?;
            match order {
                Some(order) => last_orders.insert(key, order),
                None => last_orders.remove(key),
            };
        }
    }
    Ok(())
}

/// Where in the database's log the rows of `keys` were written, as far as that is known.
fn last_orders<'a>(keys: Vec<&'a [u8]>, stored: &dyn Rows) -> Result<HashMap<&'a [u8], Order>> {
    let orders = stored.orders(&keys)?;
    Ok(keys.into_iter().zip(orders).filter_map(|(key, order)| Some((key, order?))).collect())
}

/// A row that has the columns which its event left out.
struct Completed {
    row: Packed,
    /// It equals the stored row.
    is_unchanged: bool,
}

/// The row of `side` at index `at`, with the columns that are `kept` from the stored row of `key`, if
/// there is one.
fn complete(
    side: &StructArray,
    kept: &BinaryArray,
    at: usize,
    stored: &dyn Rows,
    key: &[u8],
) -> Result<Option<Completed>> {
    let Some(old) = stored.get(key)? else { return Ok(None) };
    let (new, old) = (side.slice(at, 1), old.as_slice());
    let pairs = unpack(vec![old], new.fields())?.into_iter().zip(new.columns());
    let columns = pairs.zip(kept.value(at));
    let columns = columns.map(|((old, new), kept)| if *kept == 0 { new.clone() } else { old });
    let row = Packed::new(&columns.collect::<Vec<ArrayRef>>(), 1)?;
    Ok(Some(Completed { is_unchanged: row.get(0) == old, row }))
}

//! Applies a database's changes to the stored rows of the table that follows it.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StructArray};
use arrow::datatypes::Decimal128Type;
use wasmhost_core::connector::{Decoded, Order};
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::{Failures, Result};
use wasmhost_state::TableRows;

pub const LACKS_LONG_VALUE: &str = "it leaves out a long value, and no row has its key to take that \
                                    from; in PostgreSQL, run ALTER TABLE … REPLICA IDENTITY FULL";

/// What a change has touched.
pub enum Touched<'a> {
    Key(&'a [u8]),
    All,
}

/// Is told of each change.
pub type Note<'a> = &'a mut dyn FnMut(Touched) -> Result<()>;

/// Applies the records of a chunk, which have the columns of
/// [`edits_schema`](wasmhost_core::connector::edits_schema). Gives those that changed nothing since they
/// failed.
pub fn apply(
    Decoded { rows, mut failures }: Decoded,
    key: &[usize],
    stored: &mut TableRows,
    note: Note,
) -> Result<Failures> {
    let (before, after) = (rows.column(0).as_struct(), rows.column(1).as_struct());
    let kept: &BinaryArray = rows.column(2).as_binary();
    let truncates = rows.column(3).as_boolean();
    let keys = |side: &StructArray| {
        Packed::new(&Vec::from_iter(key.iter().map(|at| side.column(*at).clone())), side.len())
    };
    let (old_keys, new_keys) = (keys(before)?, keys(after)?);
    let new_rows = Packed::new(after.columns(), after.len())?;

    let sound = failures.survivors(rows.num_rows());
    let orders = rows.column(4).as_primitive::<Decimal128Type>().iter();
    let orders = orders.map(|order| order.map(Order)).enumerate();
    for (at, order) in orders.filter(|(at, _)| sound.value(*at)) {
        // A truncation goes to one partition, and may overtake the changes in the others.
        if stored.is_truncated_since(order) {
            continue;
        }
        if truncates.value(at) {
            stored.truncate(order)?;
            note(Touched::All)?;
        }
        let old_key = before.is_valid(at).then(|| old_keys.get(at));
        let new_key = after.is_valid(at).then(|| new_keys.get(at));
        let mut completed = None;
        if kept.is_valid(at) {
            stored.get(&[old_key.unwrap_or(new_keys.get(at))], |old| {
                completed = Some(complete(&after.slice(at, 1), kept.value(at), old)?);
                Ok(())
            })?;
            if completed.is_none() {
                failures.push(at, LACKS_LONG_VALUE);
                continue;
            }
        }
        if old_key != new_key
            && let Some(key) = old_key
        {
            stored.delete(key);
            note(Touched::Key(key))?;
        }
        if let Some(key) = new_key {
            stored.put(key, completed.as_ref().map_or(new_rows.get(at), |it| it.get(0)), order)?;
            note(Touched::Key(key))?;
        }
    }
    Ok(failures)
}

/// The one row of `new`, with the columns that are `kept` from the `old` one.
pub fn complete(new: &StructArray, kept: &[u8], old: &[u8]) -> Result<Packed> {
    let columns = unpack(vec![old], new.fields())?.into_iter().zip(new.columns()).zip(kept);
    let columns = columns.map(|((old, new), kept)| if *kept == 0 { new.clone() } else { old });
    Packed::new(&columns.collect::<Vec<ArrayRef>>(), 1)
}

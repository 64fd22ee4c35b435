//! Turns the upserts of an edge into retractions.
//!
//! An operator says only what the row with some id is now. The ledger at the end of the edge keeps
//! what the next operator has taken of that id. So just that is taken back, however the steps between
//! them would treat the old row today: after a swap, an edit or a change to a table, or if they
//! rejected it.

use arrow::array::BooleanArray;
use wasmhost_core::Result;
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::Columns;
use wasmhost_state::entries::{LedgerRow, Serial};
use wasmhost_state::{Change, Store};

use super::context::Context;
use super::operator::{Changes, Ids};
use super::serials::Serials;

pub struct Ledger<'a> {
    pub columns: &'a Columns,
    /// Whether those are all that the next operator takes, so that it need not hear of a row in which
    /// they have not changed.
    pub is_whole: bool,
    pub store: Store,
    pub serials: Serials,
}

/// Is given what is added and what is taken back.
pub type Correct<'a> = &'a mut dyn FnMut(Changes, &mut Context) -> Result<()>;

/// Rows that are taken back.
#[derive(Default)]
struct Removed {
    serials: Vec<Serial>,
    columns: Packed,
}

impl Removed {
    fn push(&mut self, row: &LedgerRow) {
        self.serials.push(row.serial);
        self.columns.push_bytes(row.columns);
    }

    fn push_all(&mut self, mut value: &[u8]) -> Result<()> {
        while !value.is_empty() {
            self.push(&LedgerRow::read(&mut value)?);
        }
        Ok(())
    }
}

impl Ledger<'_> {
    /// `made` is what the steps have made of a page with these `ids`, whose rows are its records.
    pub fn apply(
        &self,
        ids: &Ids,
        made: &[Frame],
        context: &mut Context,
        correct: Correct,
    ) -> Result<()> {
        let mut removed = Removed::default();
        self.forget(Vec::from_iter(ids.gone.iter()), &mut removed)?;
        let mut has_rows = vec![false; ids.of_rows.len()];
        made.iter().flat_map(Frame::records).for_each(|record| has_rows[*record as usize] = true);
        let empty = ids.of_rows.iter().zip(has_rows).filter(|(_, has_rows)| !has_rows);
        self.forget(empty.map(|(id, _)| id).collect(), &mut removed)?;
        let added = made.iter().map(|rows| self.replace(&ids.of_rows, rows, &mut removed, context));
        let added = added.collect::<Result<Vec<_>>>()?;
        self.store.put(ids.closed.iter().map(Change::delete));

        let Removed { serials, columns } = removed;
        let columns = unpack(columns.iter().collect(), &self.columns.fields)?;
        let slots = self.columns.slots.iter().copied();
        let rows = Frame::of(slots.zip(columns), (0..serials.len() as u32).collect());
        let added = added.into_iter().map(|(rows, serials)| (rows, serials, true));
        for (rows, serials, is_added) in [(rows, serials, false)].into_iter().chain(added) {
            if rows.rows() > 0 {
                correct(Changes { rows: &rows, serials: &serials, is_added }, context)?;
            }
        }
        self.store.flush_if_full()
    }

    fn forget(&self, ids: Vec<&[u8]>, removed: &mut Removed) -> Result<()> {
        let values = self.store.get(&ids)?;
        values.iter().flatten().try_for_each(|value| removed.push_all(value))?;
        let known = ids.into_iter().zip(values.iter()).filter(|(_, value)| value.is_some());
        self.store.put(known.map(|(id, _)| Change::delete(id)));
        Ok(())
    }

    /// Has `rows` take the place of what their records were made into before. Gives those that are new.
    fn replace(
        &self,
        ids: &Packed,
        rows: &Frame,
        removed: &mut Removed,
        context: &Context,
    ) -> Result<(Frame, Vec<Serial>)> {
        let columns = Packed::new(&rows.columns(&self.columns.slots)?, rows.rows())?;
        let runs = Vec::from_iter(rows.records().chunk_by(|a, b| a == b));
        let keys = Vec::from_iter(runs.iter().map(|run| ids.get(run[0] as usize)));
        let mut all = columns.iter().zip(self.serials.next(rows.rows(), context.moment));
        let (mut are_new, mut serials) = (Vec::new(), Vec::new());
        let (mut changed, mut values) = (Vec::new(), Packed::default());
        let mut value = Vec::new();
        for ((run, key), stored) in runs.iter().zip(&keys).zip(self.store.get(&keys)?.iter()) {
            let mut old = stored.unwrap_or_default();
            value.clear();
            for (columns, serial) in all.by_ref().take(run.len()) {
                let before = (!old.is_empty()).then(|| LedgerRow::read(&mut old)).transpose()?;
                match before {
                    Some(same) if self.is_whole && same.columns == columns => {
                        same.write(&mut value);
                        are_new.push(false);
                    }
                    other => {
                        other.iter().for_each(|row| removed.push(row));
                        LedgerRow { serial, columns }.write(&mut value);
                        serials.push(serial);
                        are_new.push(true);
                    }
                }
            }
            removed.push_all(old)?;
            if stored != Some(&value) {
                changed.push(*key);
                values.push_bytes(&value);
            }
        }
        self.store.put(changed.into_iter().zip(values.iter()).map(|(id, it)| Change::set(id, it)));
        Ok((rows.clone().filter(&BooleanArray::from(are_new))?, serials))
    }
}

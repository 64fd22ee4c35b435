//! Changes to rows that have a primary key, which is their id.
//!
//! A key that is deleted keeps its place in the database's log, so that a copy of an earlier change
//! cannot bring its row back.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields};
use wasmhost_core::connector::Order;
use wasmhost_core::packed::{self, Packed};
use wasmhost_core::{Failures, Result, lock};
use wasmhost_state::entries::SourceRow;
use wasmhost_state::{Change, Store};

use super::{A_ROW, Changelog, Found};
use crate::dataflow::context::Context;
use crate::dataflow::edits::{self, Rows};

/// The key of the last truncation.
const TRUNCATION: &[u8] = &[0];

/// The changes that have counted, if they are to go on at once.
#[derive(Default)]
pub struct Applied {
    /// The row of the input that each is of.
    pub records: Vec<u32>,
    /// As packed STRUCTs, the rows before and after each.
    images: [Packed; 2],
}

impl Applied {
    pub fn images(&self, fields: &Fields) -> Result<Vec<ArrayRef>> {
        let of = DataType::Struct(fields.clone());
        self.images.iter().map(|it| packed::column(&mut Vec::from_iter(it.iter()), &of)).collect()
    }
}

struct Editor<'a> {
    log: &'a Changelog<'a>,
    truncated: Option<Order>,
    applied: Applied,
}

/// `inputs` are the columns of [`edits_schema`](wasmhost_core::connector::edits_schema).
pub fn apply(
    log: &Changelog,
    inputs: &[ArrayRef],
    context: &Context,
    failures: &mut Failures,
) -> Result<Applied> {
    context.await_turn();
    let mut editor = Editor { log, truncated: None, applied: Applied::default() };
    editor.truncated = SourceRow::read(&editor.value(TRUNCATION)?)?.order;
    edits::apply(inputs, &log.spec.key, &mut editor, failures).map(|()| editor.applied)
}

impl Editor<'_> {
    fn value(&self, key: &[u8]) -> Result<Vec<u8>> {
        let values = self.log.rows.get(&[key])?;
        Ok(values.first().map_or(SourceRow::default().to_bytes(), <[u8]>::to_vec))
    }

    /// Has the change at index `at` give the stored `key` a `new` value.
    fn change(&mut self, at: usize, key: &[u8], new: SourceRow) -> Result<()> {
        if self.log.spec.row.is_some() {
            lock(&self.log.touched).add(key);
        } else {
            let old = self.value(key)?;
            let old = SourceRow::read(&old)?;
            let is_resent = old.order.is_some() && old.order == new.order;
            if old.columns != new.columns || new.columns.is_some() && !is_resent {
                self.applied.records.push(at as u32);
                for (images, row) in self.applied.images.iter_mut().zip([old.columns, new.columns])
                {
                    images.push_parts(&[&[row.is_some().into()], row.unwrap_or_default()]);
                }
            }
        }
        let (value, is_kept) = (new.to_bytes(), new.columns.is_some() || new.order.is_some());
        self.log.rows.put([Change { key, value: is_kept.then_some(&value), expires: None }]);
        Ok(())
    }
}

impl Rows for Editor<'_> {
    fn orders(&self, keys: &[&[u8]]) -> Result<Vec<Option<Order>>> {
        let mut stored = Packed::default();
        keys.iter().for_each(|key| stored.push_parts(&[&[A_ROW], key]));
        let order =
            |it: Option<&[u8]>| Ok(it.map(SourceRow::read).transpose()?.and_then(|it| it.order));
        self.log.rows.get(&Vec::from_iter(stored.iter()))?.iter().map(order).collect()
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(SourceRow::read(&self.value(&[&[A_ROW], key].concat())?)?.columns.map(<[u8]>::to_vec))
    }

    fn set(
        &mut self,
        at: usize,
        key: &[u8],
        columns: Option<&[u8]>,
        order: Option<Order>,
    ) -> Result<()> {
        self.change(at, &[&[A_ROW], key].concat(), SourceRow { order, columns })
    }

    fn truncate(&mut self, at: usize, order: Option<Order>) -> Result<()> {
        let store = &self.log.rows;
        self.truncated = order;
        store.put([Change::set(TRUNCATION, &SourceRow { order, columns: None }.to_bytes())]);
        store.flush()?;
        store.cursor().scan(&[A_ROW], |key, value| {
            if !order
                .zip(SourceRow::read(value)?.order)
                .is_some_and(|(own, last)| own.precedes(last))
            {
                self.change(at, key, SourceRow::default())?;
            }
            store.flush_if_full().map(|()| true)
        })
    }

    fn is_truncated_since(&self, order: Option<Order>) -> bool {
        order.zip(self.truncated).is_some_and(|(own, last)| own.precedes(last))
    }
}

pub fn find(rows: &Store, ids: &[&[u8]], found: Found) -> Result<()> {
    for (id, value) in ids.iter().zip(rows.get(ids)?.iter()) {
        found(id, value.map(SourceRow::read).transpose()?.and_then(|row| row.columns));
    }
    Ok(())
}

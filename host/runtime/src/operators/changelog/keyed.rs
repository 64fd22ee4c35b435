//! Changes to rows that have a primary key, which is their id.
//!
//! A key that is deleted keeps its place in the database's log, so that a copy of an earlier change
//! cannot bring its row back.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::datatypes::{DataType, Decimal128Type, Fields};
use wasmhost_core::connector::Order;
use wasmhost_core::packed::{self, Packed};
use wasmhost_core::{Failures, Result, lock};
use wasmhost_state::entries::SourceRow;
use wasmhost_state::{Change, Store};

use super::{A_ROW, Changelog, Found};
use crate::dataflow::context::Context;
use crate::operators::outlet::join;
use crate::tables::edits::{LACKS_LONG_VALUE, complete};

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

/// The stored values of the keys of one chunk, as it changes them.
struct Editor<'a> {
    log: &'a Changelog<'a>,
    values: HashMap<&'a [u8], Vec<u8>>,
    applied: Applied,
}

/// `inputs` are the columns of [`edits_schema`](wasmhost_core::connector::edits_schema).
pub fn apply(
    log: &Changelog,
    inputs: &[ArrayRef],
    context: &Context,
    failures: &mut Failures,
) -> Result<Applied> {
    let (before, after) = (inputs[0].as_struct(), inputs[1].as_struct());
    let (kept, truncates) = (inputs[2].as_binary::<i32>(), inputs[3].as_boolean());
    let (old_keys, new_keys) = (keys(before, &log.spec.key)?, keys(after, &log.spec.key)?);
    let new_rows = Packed::new(after.columns(), after.len())?;
    let key = |images: &StructArray, row| images.is_valid(row).then_some(row);
    let pair = |row| {
        [key(before, row).map(|it| old_keys.get(it)), key(after, row).map(|it| new_keys.get(it))]
    };
    let all = Vec::from_iter((0..after.len()).flat_map(pair).flatten().chain([TRUNCATION]));
    context.await_turn();
    let mut editor = Editor { log, values: HashMap::new(), applied: Applied::default() };
    editor.load(&all)?;
    for (row, order) in inputs[4].as_primitive::<Decimal128Type>().iter().enumerate() {
        // A truncation goes to one partition, and may overtake the changes in the others.
        if order
            .zip(editor.get(TRUNCATION)?.order)
            .is_some_and(|(own, last)| Order(own).precedes(Order(last)))
        {
            continue;
        }
        if truncates.value(row) {
            editor.truncate(row, order)?;
            editor.load(&all)?;
        }
        let [old_key, new_key] = pair(row);
        let is_repeat = |key: &[u8]| -> Result<bool> {
            let both = order.zip(editor.get(key)?.order);
            Ok(both.is_some_and(|(own, last)| Order(own).is_superseded_by(Order(last))))
        };
        let old_key = old_key.filter(|key| Some(*key) != new_key);
        let mut steps = Vec::new();
        if let Some(key) = old_key
            && !is_repeat(key)?
        {
            steps.push((key, None));
        }
        if let Some(key) = new_key
            && !is_repeat(key)?
        {
            let mut columns = new_rows.get(row).to_vec();
            if kept.is_valid(row) {
                let Some(old) =
                    editor.get(old_key.unwrap_or(key))?.columns.or(editor.get(key)?.columns)
                else {
                    failures.push(row, LACKS_LONG_VALUE);
                    continue;
                };
                columns = complete(&after.slice(row, 1), kept.value(row), old)?.get(0).to_vec();
            }
            steps.push((key, Some(columns)));
        }
        for (key, columns) in steps {
            let value = editor.change(
                row,
                key,
                editor.values.get(key).cloned(),
                SourceRow { order, columns: columns.as_deref() },
            )?;
            editor.values.insert(key, value);
        }
    }
    Ok(editor.applied)
}

fn keys(images: &StructArray, key: &[usize]) -> Result<Packed> {
    let columns = Vec::from_iter(key.iter().map(|at| images.column(*at).clone()));
    let mut keys = Packed::default();
    Packed::new(&columns, images.len())?.iter().for_each(|key| join(&[&[A_ROW], key], &mut keys));
    Ok(keys)
}

impl<'a> Editor<'a> {
    fn load(&mut self, keys: &[&'a [u8]]) -> Result<()> {
        let values = self.log.rows.get(keys)?;
        let found =
            keys.iter().zip(values.iter()).filter_map(|(key, it)| Some((*key, it?.to_vec())));
        self.values = found.collect();
        Ok(())
    }

    fn get(&self, key: &[u8]) -> Result<SourceRow<'_>> {
        self.values.get(key).map_or(Ok(SourceRow::default()), |value| SourceRow::read(value))
    }

    /// Has the input's `row` replace the `old` value of `key`. Gives the new one.
    fn change(
        &mut self,
        row: usize,
        key: &[u8],
        old: Option<Vec<u8>>,
        new: SourceRow,
    ) -> Result<Vec<u8>> {
        let old = old.as_deref().map_or(Ok(SourceRow::default()), SourceRow::read)?;
        let is_copy = old.columns == new.columns
            && (new.columns.is_none() || old.order.is_some() && old.order == new.order);
        if self.log.spec.row.is_some() && old.columns != new.columns {
            lock(&self.log.touched).add(key);
        } else if self.log.spec.row.is_none() && !is_copy {
            self.applied.records.push(row as u32);
            for (images, columns) in self.applied.images.iter_mut().zip([old.columns, new.columns])
            {
                join(&[&[columns.is_some().into()], columns.unwrap_or_default()], images);
            }
        }
        let value = new.to_bytes();
        let is_kept = new.columns.is_some() || new.order.is_some();
        self.log.rows.put([Change { key, value: is_kept.then_some(&value), expires: None }]);
        Ok(value)
    }

    /// Deletes all rows but those that are known to be newer.
    fn truncate(&mut self, row: usize, order: Option<i128>) -> Result<()> {
        let store = &self.log.rows;
        store.put([Change::set(TRUNCATION, &SourceRow { order, columns: None }.to_bytes())]);
        store.flush()?;
        store.cursor().scan(&[A_ROW], |key, value| {
            let both = order.zip(SourceRow::read(value)?.order);
            if !both.is_some_and(|(own, last)| Order(own).precedes(Order(last))) {
                self.change(row, key, Some(value.to_vec()), SourceRow::default())?;
            }
            store.flush_if_full().map(|()| true)
        })
    }
}

pub fn find(rows: &Store, ids: &[&[u8]], found: Found) -> Result<()> {
    for (id, value) in ids.iter().zip(rows.get(ids)?.iter()) {
        found(id, value.map(SourceRow::read).transpose()?.and_then(|row| row.columns));
    }
    Ok(())
}

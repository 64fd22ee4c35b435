//! Changes to rows that have no primary key. A row's id is its values, and its number among its equals.

use arrow::array::{Array, ArrayRef, AsArray};
use wasmhost_core::packed::Packed;
use wasmhost_core::{Failures, Result, lock};
use wasmhost_state::Store;
use wasmhost_state::entries::Counted;

use super::{A_ROW, Changelog, Found};
use crate::dataflow::context::Context;
use crate::operators::bag::Bag;

/// What the key of an event begins with.
const AN_EVENT: u8 = 2;

/// `inputs` are the columns of [`changes_schema`](wasmhost_core::connector::changes_schema).
pub fn apply(
    log: &Changelog,
    inputs: &[ArrayRef],
    context: &Context,
    failures: &mut Failures,
) -> Result<()> {
    let (count, mut keys) = (inputs[0].len(), Packed::default());
    for images in inputs[..2].iter().map(|it| it.as_struct()) {
        Packed::new(images.columns(), count)?
            .iter()
            .for_each(|row| keys.push_parts(&[&[A_ROW], row]));
    }
    for event in inputs[2].as_binary::<i32>() {
        keys.push_parts(&[&[AN_EVENT], event.unwrap_or_default()]);
    }
    context.await_turn();
    let (mut bag, mut touched) = (Bag::load(&log.rows, &keys)?, lock(&log.touched));
    for row in 0..count {
        let [before, after, event] =
            [0, 1, 2].map(|at| inputs[at].is_valid(row).then_some(at * count + row));
        if event.is_some_and(|event| bag.count(event) > 0) {
            continue;
        } else if before.is_some_and(|before| bag.count(before) == 0) {
            failures.push(
                row,
                "its `before` is no row that the source has had; declare the source's PRIMARY KEY, \
                 which needs no `before`",
            );
            continue;
        }
        event.into_iter().for_each(|event| _ = bag.add(event, &[]));
        let removed = before.map(|at| (at, bag.remove(at)));
        for (at, number) in removed.into_iter().chain(after.map(|at| (at, bag.add(at, &[]) - 1))) {
            touched.add(&[keys.get(at), &number.to_be_bytes()].concat());
        }
    }
    bag.save();
    Ok(())
}

pub fn find(rows: &Store, ids: &[&[u8]], found: Found) -> Result<()> {
    let parts = Vec::from_iter(ids.iter().filter_map(|id| id.split_last_chunk()));
    let values = rows.get(&Vec::from_iter(parts.iter().map(|(key, _)| *key)))?;
    for ((id, (key, number)), value) in ids.iter().zip(parts).zip(values.iter()) {
        let count = value.map(Counted::read).transpose()?.map_or(0, |it| it.count);
        found(id, (u64::from_be_bytes(*number) < count).then(|| &key[1..]));
    }
    Ok(())
}

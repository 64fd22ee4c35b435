//! Takes rows back from an aggregate.
//!
//! A sum subtracts them. The other totals keep their inputs, in order, and are made anew of those in a
//! group that has lost a row: `min` and `max` of one, and the rest of all. A distinct value has a count,
//! and reaches its totals only when that leaves zero or returns to it.

use std::sync::Mutex;

use arrow::array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow::compute::nullif;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::{self, Packed, unpack};
use wasmhost_core::{Result, lock};
use wasmhost_functions::accumulators::Accumulator;
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{self, DistinctValues};
use wasmhost_state::Store;
use wasmhost_state::entries::Counted;

use crate::operators::bag::Bag;

pub struct Corrections<'a> {
    spec: &'a plan::Aggregate,
    irreversible: &'a [usize],
    pub inputs: Store,
    /// Each total of a group that has lost an input in this batch. Its lock guards the stores too.
    lost: Mutex<KeySet>,
}

impl<'a> Corrections<'a> {
    pub fn new(spec: &'a plan::Aggregate, irreversible: &'a [usize], inputs: Store) -> Self {
        Self { spec, irreversible, inputs, lost: Mutex::default() }
    }

    /// Gives what each total is to add for `rows`, which are in these `groups`.
    pub fn take(
        &self,
        groups: &Packed,
        rows: &Frame,
        is_added: bool,
        distinct: &[Store],
    ) -> Result<Vec<ArrayRef>> {
        let mut inputs =
            rows.columns(&Vec::from_iter(self.spec.totals.iter().map(|(it, _)| it.input)))?;
        let mut lost = lock(&self.lost);
        for (set, store) in self.spec.distinct.iter().zip(distinct) {
            let counting = self.counting(set, store, groups, rows, is_added)?;
            set.totals.iter().zip(counting).for_each(|(total, input)| inputs[*total] = input);
        }
        for (place, total) in self.irreversible.iter().enumerate() {
            let (input, mut keys) = (&inputs[*total], Packed::default());
            let values = Packed::new(std::slice::from_ref(input), input.len())?;
            for row in (0..input.len()).filter(|row| input.is_valid(*row)) {
                let prefix = prefix(groups.get(row), place);
                keys.push_parts(&[&prefix, values.get(row)]);
                if !is_added {
                    lost.add(&prefix);
                }
            }
            let mut bag = Bag::load(&self.inputs, &keys)?;
            (0..keys.len())
                .for_each(|row| _ = if is_added { bag.add(row, &[]) } else { bag.remove(row) });
            bag.save();
        }
        distinct.iter().chain([&self.inputs]).try_for_each(Store::flush_if_full)?;
        let signed = |(input, (_, total)): (ArrayRef, &(_, Accumulator))| match is_added {
            true => Ok(input),
            false if total.subtracts() => total.negate(&input),
            false => Ok(new_null_array(input.data_type(), input.len())),
        };
        inputs.into_iter().zip(&self.spec.totals).map(signed).collect()
    }

    /// The inputs of the totals of `set`, in the rows that are the first or the last with their values.
    fn counting(
        &self,
        set: &DistinctValues,
        store: &Store,
        groups: &Packed,
        rows: &Frame,
        is_added: bool,
    ) -> Result<Vec<ArrayRef>> {
        let totals = || set.totals.iter().map(|at| &self.spec.totals[*at].0);
        let inputs =
            Packed::new(&rows.columns(&Vec::from_iter(totals().map(|it| it.input)))?, rows.rows())?;
        let (column, mut keys) = (rows.column(set.input)?, Packed::default());
        for (group, values) in
            groups.iter().zip(Packed::new(std::slice::from_ref(column), rows.rows())?.iter())
        {
            keys.push(|out| {
                out.extend_from_slice(group);
                out.push(1);
                packed::write_binary(out, values);
            });
        }
        let (mut bag, mut counting) = (Bag::load(store, &keys)?, Packed::default());
        for row in 0..rows.rows() {
            let counts = column.is_valid(row)
                && if is_added { bag.add(row, inputs.get(row)) == 1 } else { bag.remove(row) == 0 };
            counting.push_bytes(if counts { bag.first(row) } else { &[] });
        }
        bag.save();
        unpack(counting.iter().collect(), &totals().map(|it| it.field.clone()).collect())
    }

    /// Makes those `totals` of the ascending `groups` anew that have lost an input.
    pub fn redo(&self, groups: &[&[u8]], totals: &mut [ArrayRef]) -> Result<()> {
        let lost = lock(&self.lost);
        for (place, &total) in self.irreversible.iter().enumerate().filter(|_| !lost.is_empty()) {
            let (accumulator, of) = (&self.spec.totals[total].1, totals[total].data_type().clone());
            let prefixes = Vec::from_iter(groups.iter().map(|group| prefix(group, place)));
            let are_lost =
                BooleanArray::from_iter(prefixes.iter().map(|it| Some(lost.find(it).is_some())));
            let (mut cursor, mut inputs, mut owners) =
                (self.inputs.cursor(), Packed::default(), Vec::new());
            for group in are_lost.values().set_indices() {
                let prefix = &prefixes[group];
                let is_extreme = matches!(accumulator, Accumulator::Min | Accumulator::Max);
                let mut add = |key: &[u8], value: &[u8]| {
                    let Some(input) = key.strip_prefix(&**prefix) else { return Ok(false) };
                    for _ in 0..if is_extreme { 1 } else { Counted::read(value)?.count } {
                        inputs.push_bytes(input);
                        owners.push(group);
                    }
                    Ok(!is_extreme)
                };
                match accumulator {
                    Accumulator::Max => {
                        let last = cursor.last_before(&[&prefix[..], &[u8::MAX]].concat())?;
                        last.map(|(key, value)| add(&key, &value)).transpose()?;
                    }
                    _ => cursor.scan(prefix, add)?,
                }
            }
            let mut anew = accumulator.start(&of)?;
            anew.add(
                &nullif(&totals[total], &are_lost)?,
                &Vec::from_iter(0..groups.len()),
                groups.len(),
            );
            anew.add(
                &packed::column(&mut Vec::from_iter(inputs.iter()), &of)?,
                &owners,
                groups.len(),
            );
            totals[total] = anew.finish(groups.len())?;
        }
        Ok(())
    }

    /// All groups have been [redone](Self::redo).
    pub fn settle(&self) {
        *lock(&self.lost) = KeySet::default();
    }
}

/// What the keys of the inputs of one total in one group begin with.
fn prefix(group: &[u8], place: usize) -> Vec<u8> {
    [group, &(place as u16).to_be_bytes()].concat()
}

//! Plugins' functions that keep a state for each key: scans, and the folds of an aggregate.
//!
//! A chunk reads and changes states only in its turn, so they see records in the order of arrival.
//! A call that fails rejects its record, and no row of that record leaves a trace in any state.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::datatypes::{DataType, Field};
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::{Error, Failures, Result};
use wasmhost_functions::expr::{Frame, Slot};
use wasmhost_state::{Change, StoredGroups};

use super::buffer::Buffer;
use super::context::Context;
use super::pipeline::{Grown, by_record};
use super::stream_join::StreamJoin;
use crate::plan::PluginFunction;
use crate::plugins::Instances;

/// More at once would not fit an array.
const MAX_LOADED_BYTES: usize = 1 << 30;

/// The packed states of one query, as its chunk finds them. Empty is no state.
///
/// The first call waits for the chunk's turn, and no other chunk has one until this one is done.
pub trait States {
    fn load(&self, fingerprint: &str, keys: &[&[u8]]) -> Result<Vec<Vec<u8>>>;
    /// Each key comes with its state, and the watermark at which that is to be forgotten.
    fn save(&self, fingerprint: &str, states: &mut dyn Iterator<Item = Change>);
    /// Lends the rows that the two sides of a stream join hold.
    fn buffers(&self, join: &StreamJoin, borrow: &mut dyn FnMut(&mut [Buffer; 2]));
}

/// One call in a query of a function with a state.
#[derive(Clone)]
pub struct Stateful {
    pub callee: PluginFunction,
    /// What the checkpoint knows its states by, within its query.
    pub fingerprint: String,
    pub state_type: DataType,
}

/// `function(arguments) OVER (PARTITION BY keys)`.
#[derive(Clone)]
pub struct Scan {
    pub call: Stateful,
    pub arguments: Vec<Slot>,
    pub keys: Vec<Slot>,
    pub result: Slot,
}

/// The keys of some rows.
pub struct Keys {
    distinct: KeySet,
    /// Each row's place among those.
    pub numbers: Vec<usize>,
}

impl Keys {
    pub fn of(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        let mut distinct = KeySet::default();
        let numbers = Packed::new(columns, rows)?.iter().map(|key| distinct.add(key)).collect();
        Ok(Self { distinct, numbers })
    }

    pub fn packed(&self) -> Vec<&[u8]> {
        (0..self.distinct.len()).map(|number| self.distinct.get(number)).collect()
    }
}

impl Stateful {
    pub fn new(callee: PluginFunction, fingerprint: String) -> Self {
        let state = callee.function.state.as_ref();
        let state_type = state.map_or(DataType::Null, |state| state.data_type.clone());
        Self { callee, fingerprint, state_type }
    }

    /// What a restart compares.
    pub fn description(&self) -> String {
        let wit = self.callee.function.state.as_ref().map(|state| state.wit());
        format!("state of {} as {}", self.fingerprint, wit.unwrap_or_default())
    }

    pub fn unpack(&self, states: &[Vec<u8>]) -> Result<ArrayRef> {
        if states.iter().map(Vec::len).sum::<usize>() > MAX_LOADED_BYTES {
            return Err(Error::Failed(format!(
                "the states of {} come to over 1 GiB for {} keys",
                self.fingerprint,
                states.len()
            )));
        }
        let field = vec![Field::new("state", self.state_type.clone(), true)].into();
        Ok(unpack(states.iter().map(Vec::as_slice).collect(), &field)?.remove(0))
    }

    /// Stores under each of `keys` the merger of the states of its `members`, and forgets those.
    pub fn unite(
        &self,
        keys: &[Vec<u8>],
        members: &[Vec<Vec<u8>>],
        stored: &StoredGroups,
        plugins: &mut Instances,
    ) -> Result<()> {
        for (key, members) in keys.iter().zip(members).filter(|(_, members)| members.len() > 1) {
            let members: Vec<&[u8]> = members.iter().map(Vec::as_slice).collect();
            let states = self.unpack(&stored.states(&self.fingerprint, &members)?)?;
            let mut united = states.slice(0, 1);
            for next in 1..members.len() {
                let merged =
                    plugins.merge(&self.callee.callee(), &united, &states.slice(next, 1))?;
                united = merged.ok_or_else(|| {
                    Error::Failed(format!(
                        "`merge` of `{}` fails on two parts of one session; nothing is lost, so \
                         mend the plugin and run again",
                        self.callee.function.name
                    ))
                })?;
            }
            members
                .iter()
                .try_for_each(|member| stored.forget_states(&self.fingerprint, member))?;
            stored.save_state(&self.fingerprint, key, Packed::new(&[united], 1)?.get(0))?;
        }
        Ok(())
    }

    fn load(&self, keys: &Keys, context: &Context) -> Result<ArrayRef> {
        self.unpack(&context.states()?.load(&self.fingerprint, &keys.packed())?)
    }

    fn save(&self, keys: &Keys, states: ArrayRef, context: &Context) -> Result<()> {
        let packed = Packed::new(std::slice::from_ref(&states), states.len())?;
        let packed = packed.iter().enumerate();
        let packed = packed.map(|(key, state)| if states.is_null(key) { &[] } else { state });
        let mut states =
            keys.packed().into_iter().zip(packed).map(|(key, state)| (key, state, None));
        context.states()?.save(&self.fingerprint, &mut states);
        Ok(())
    }
}

impl Scan {
    pub fn apply(&self, mut frame: Frame, live: &[Slot], context: &mut Context) -> Result<Grown> {
        let keys = Keys::of(&frame.columns(&self.keys)?, frame.rows())?;
        let (before, mut failures) = (self.call.load(&keys, context)?, Failures::default());
        let arguments = frame.columns(&self.arguments)?;
        let (after, results) = context.plugins.step(
            &self.call.callee.callee(),
            &before,
            &keys.numbers,
            &arguments,
            &mut failures,
        )?;
        let failures = by_record(&frame, failures);
        // The other rows of a record that failed have changed the states.
        if !failures.is_empty() && !frame.records().is_sorted_by(|a, b| a < b) {
            return Ok(Grown::Again(failures));
        }
        self.call.save(&keys, after, context)?;
        let survives =
            failures.survivors(frame.records().last().map_or(0, |last| *last as usize + 1));
        context
            .spent
            .extend(frame.records().iter().filter(|record| survives.value(**record as usize)));
        frame.set(self.result, results);
        frame.retain(live);
        Ok(Grown::Rows(frame, failures))
    }
}

/// Folds rows into the states of an aggregate's `calls`, whose `arguments` follow one another. If
/// it notes failures, it has changed nothing.
pub fn fold(
    calls: &[Stateful],
    keys: &[ArrayRef],
    mut arguments: &[ArrayRef],
    rows: usize,
    context: &mut Context,
    failures: &mut Failures,
) -> Result<()> {
    let (keys, mut partials) = (Keys::of(keys, rows)?, Vec::new());
    // Most of the work needs no stored state, so chunks do it side by side.
    for call in calls {
        let own = arguments.split_off(..call.callee.function.parameters.len()).unwrap_or_default();
        let none = new_null_array(&call.state_type, keys.distinct.len());
        let (partial, _) =
            context.plugins.step(&call.callee.callee(), &none, &keys.numbers, own, failures)?;
        partials.push((call, own, partial));
    }
    let mut merged = Vec::new();
    for (call, own, partial) in partials {
        if !failures.is_empty() {
            break;
        }
        let before = call.load(&keys, context)?;
        merged.push(match context.plugins.merge(&call.callee.callee(), &before, &partial)? {
            Some(after) => after,
            // No one record can be blamed for a merge, so each is given its own chance to fail.
            None => {
                context
                    .plugins
                    .step(&call.callee.callee(), &before, &keys.numbers, own, failures)?
                    .0
            }
        });
    }
    if !failures.is_empty() {
        return Ok(());
    }
    calls.iter().zip(merged).try_for_each(|(call, after)| call.save(&keys, after, context))
}

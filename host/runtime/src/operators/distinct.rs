//! Tells the first row with some values from those that repeat them.

use arrow::array::{ArrayRef, BooleanArray};
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Frame, Slot};

use super::clock::Expiry;
use super::context::Context;
use super::pipeline::Grown;
use super::stateful::Keys;

/// The state of a key that has been seen.
const SEEN: &[u8] = &[1];

/// Lets only the first row with each key pass.
#[derive(Clone)]
pub struct Distinct {
    /// What the checkpoint knows the keys by, within its query.
    pub fingerprint: String,
    pub keys: Vec<Slot>,
    /// Without one, keys are remembered for good.
    pub expiry: Option<Expiry>,
}

impl Distinct {
    pub fn apply(&self, mut frame: Frame, live: &[Slot], context: &mut Context) -> Result<Grown> {
        let expires =
            self.expiry.map(|it| frame.column(it.at).map(|times| it.of(times))).transpose()?;
        let keys = frame.columns(&self.keys)?;
        let keep = first_seen(&self.fingerprint, &keys, frame.rows(), expires.as_deref(), context)?;
        frame.retain(live);
        let frame = frame.filter(&keep)?;
        context.spent.extend(frame.records());
        Ok(Grown::Rows(frame, Failures::default()))
    }
}

/// Which rows have `keys` that no row before them had. Those count as seen until they expire.
pub fn first_seen(
    fingerprint: &str,
    keys: &[ArrayRef],
    rows: usize,
    expires: Option<&[i64]>,
    context: &Context,
) -> Result<BooleanArray> {
    let (keys, states) = (Keys::of(keys, rows)?, context.states()?);
    let packed = keys.packed();
    let mut is_new: Vec<bool> =
        states.load(fingerprint, &packed)?.iter().map(Vec::is_empty).collect();
    let firsts: Vec<bool> =
        keys.numbers.iter().map(|key| std::mem::take(&mut is_new[*key])).collect();
    let seen = |row: usize| (packed[keys.numbers[row]], SEEN, expires.map(|all| all[row]));
    states.save(fingerprint, &mut (0..rows).filter(|row| firsts[*row]).map(seen));
    Ok(firsts.into())
}

//! Tells the first row with some values from those that repeat them.

use arrow::array::{ArrayRef, BooleanArray};

use super::frame::{Frame, Slot};
use super::pipeline::{Context, Grown};
use super::stateful::Keys;
use crate::{Failures, Result};

/// The state of a key that has been seen.
const SEEN: &[u8] = &[1];

/// Lets only the first row with each key pass.
#[derive(Clone)]
pub struct Distinct {
    /// What the checkpoint knows the keys by, within its query.
    pub meaning: String,
    pub keys: Vec<Slot>,
}

impl Distinct {
    pub fn apply(&self, mut frame: Frame, live: &[Slot], context: &mut Context) -> Result<Grown> {
        let keep = first_seen(&self.meaning, &frame.columns(&self.keys)?, frame.rows(), context)?;
        frame.retain(live);
        let frame = frame.filter(&keep)?;
        context.spent.extend(frame.records());
        Ok(Grown::Rows(frame, Failures::default()))
    }
}

/// Which rows have `keys` that no row before them had. From now on all count as seen.
pub fn first_seen(
    meaning: &str,
    keys: &[ArrayRef],
    rows: usize,
    context: &Context,
) -> Result<BooleanArray> {
    let (keys, states) = (Keys::of(keys, rows)?, context.states()?);
    let mut packed = keys.packed();
    let mut is_new: Vec<bool> = states.load(meaning, &packed)?.iter().map(Vec::is_empty).collect();
    let mut flags = is_new.iter();
    packed.retain(|_| flags.next() == Some(&true));
    states.save(meaning, &packed, &vec![SEEN; packed.len()]);
    Ok(keys.numbers.iter().map(|key| Some(std::mem::take(&mut is_new[*key]))).collect())
}

//! The values of a chunk that [several steps compute](wasmhost_sql::plan::Step::shared), such as the
//! columns of a view.
//!
//! Queries filter differently, so each may ask for other records. Only those that no earlier step has
//! had are computed.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::compute::interleave;
use wasmhost_core::memory::{COMFORTABLE_BYTES, MAX_BYTES, size_in_bytes};
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Environment, Expr, Frame};

#[derive(Default)]
pub struct SharedValues {
    parts: HashMap<usize, Vec<Computed>>,
    /// Of all that are kept.
    bytes: usize,
    /// It has had to let go of a value that may vary, so it keeps nothing that may be made of that.
    is_full: bool,
}

/// The values of some records.
struct Computed {
    /// For each row.
    records: Vec<u32>,
    values: ArrayRef,
    /// In the order of their rows.
    failures: Vec<(usize, String)>,
}

impl Computed {
    fn size(&self) -> usize {
        let reasons: usize = self.failures.iter().map(|(_, reason)| reason.len()).sum();
        size_of_val(&*self.records) + size_in_bytes(&self.values) + reasons
    }
}

impl SharedValues {
    /// As [`Expr::evaluate`], for the step that has this `number`.
    pub fn evaluate(
        &mut self,
        number: usize,
        expr: &Expr,
        frame: &Frame,
        environment: &mut dyn Environment,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let parts = self.parts.entry(number).or_default();
        let known = parts.len();
        let mut compute = |frame: &Frame| -> Result<Computed> {
            let mut failures = Failures::default();
            let values = expr.evaluate(frame, environment, &mut failures)?;
            Ok(Computed {
                records: frame.records().into(),
                values,
                failures: failures.into_sorted(),
            })
        };
        if parts.is_empty() {
            parts.push(compute(frame)?);
        }
        let values = if parts[0].records == frame.records() {
            parts[0].failures.iter().for_each(|(row, reason)| failures.push(*row, reason));
            parts[0].values.clone()
        } else {
            let mut picks = locate(parts, frame.records());
            if picks.contains(&None) {
                let is_new = BooleanBuffer::collect_bool(picks.len(), |row| picks[row].is_none());
                parts.push(compute(&frame.clone().filter(&is_new.into())?)?);
                let unpicked = picks.iter_mut().filter(|pick| pick.is_none());
                unpicked.enumerate().for_each(|(row, pick)| *pick = Some((known, row)));
            }
            gather(parts, &Vec::from_iter(picks.into_iter().flatten()), failures)?
        };
        // Any other value is the same if it is computed again.
        let room = if expr.may_vary() { MAX_BYTES } else { COMFORTABLE_BYTES };
        match parts.get(known).map(|new| self.bytes + new.size()) {
            Some(bytes) if bytes <= room && !self.is_full => self.bytes = bytes,
            Some(_) => {
                self.is_full |= expr.may_vary();
                parts.truncate(known);
            }
            None => {}
        }
        Ok(values)
    }
}

/// For each row, the part that has its value, and where. All rows of a record are in one part.
fn locate(parts: &[Computed], records: &[u32]) -> Vec<Option<(usize, usize)>> {
    let mut picks = vec![None; records.len()];
    for (number, part) in parts.iter().enumerate() {
        let mut rest = part.records.iter().enumerate().peekable();
        for (pick, record) in picks.iter_mut().zip(records) {
            while rest.next_if(|(_, earlier)| *earlier < record).is_some() {}
            if let Some((row, _)) = rest.next_if(|(_, same)| *same == record) {
                *pick = Some((number, row));
            }
        }
    }
    picks
}

fn gather(
    parts: &[Computed],
    picks: &[(usize, usize)],
    failures: &mut Failures,
) -> Result<ArrayRef> {
    for (row, &(part, place)) in picks.iter().enumerate() {
        let failed = &parts[part].failures;
        if let Ok(at) = failed.binary_search_by_key(&place, |(place, _)| *place) {
            failures.push(row, &failed[at].1);
        }
    }
    Ok(interleave(&Vec::from_iter(parts.iter().map(|part| &*part.values)), picks)?)
}

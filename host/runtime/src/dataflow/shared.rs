//! The values of a chunk that [several steps compute](wasmhost_sql::plan::Step::shared), such as the
//! columns of a view.
//!
//! Queries filter differently, so each may ask for other records. Only those that no earlier step has
//! had are computed.

use std::collections::HashMap;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::interleave;
use wasmhost_core::memory::{COMFORTABLE_BYTES, size_in_bytes};
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Environment, Expr, Frame};

#[derive(Default)]
pub struct SharedValues {
    parts: HashMap<usize, Vec<Computed>>,
    /// Of all that have been computed. Once that is much, no more are kept.
    bytes: usize,
}

/// The values of some records.
struct Computed {
    /// For each row.
    records: Vec<u32>,
    values: ArrayRef,
    /// In the order of their rows.
    failures: Vec<(usize, String)>,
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
        let mut picks = locate(parts, frame.records());
        let is_new = BooleanArray::from_iter(picks.iter().map(|pick| Some(pick.is_none())));
        if is_new.true_count() > 0 {
            let new = frame.clone().filter(&is_new)?;
            let mut failures = Failures::default();
            let values = expr.evaluate(&new, environment, &mut failures)?;
            self.bytes += size_in_bytes(&values);
            let records = new.records().into();
            let failures = failures.into_sorted();
            parts.push(Computed { records, values, failures });
            let unpicked = picks.iter_mut().filter(|pick| pick.is_none());
            unpicked.enumerate().for_each(|(row, pick)| *pick = Some((known, row)));
        }
        let values = gather(parts, &Vec::from_iter(picks.into_iter().flatten()), failures);
        if self.bytes > COMFORTABLE_BYTES {
            parts.truncate(known);
        }
        values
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
    match parts {
        [only] if only.records.len() == picks.len() => Ok(only.values.clone()),
        _ => Ok(interleave(&Vec::from_iter(parts.iter().map(|part| &*part.values)), picks)?),
    }
}

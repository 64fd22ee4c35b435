//! Failures of single rows.

use arrow::array::{BooleanArray, BooleanBufferBuilder};

/// The rows of an array that could not be computed, and why.
///
/// Whoever notes a failure leaves NULL in that row and goes on. A row may be noted more than
/// once; its first reason is the one that users see.
#[derive(Debug, Default, Clone)]
pub struct Failures(Vec<(usize, String)>);

impl Failures {
    /// Notes that `row` failed.
    pub fn push(&mut self, row: usize, reason: impl Into<String>) {
        self.0.push((row, reason.into()));
    }

    /// Whether every row went through.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes over the failures of another array, whose row `n` belongs to our row `owner(n)`.
    pub fn absorb(&mut self, other: Failures, owner: impl Fn(usize) -> usize) {
        self.0.extend(other.0.into_iter().map(|(row, reason)| (owner(row), reason)));
    }

    /// Puts `context` before every reason.
    pub fn within(mut self, context: &str) -> Self {
        self.0.iter_mut().for_each(|(_, reason)| *reason = format!("{context}: {reason}"));
        self
    }

    /// Which of `rows` rows did not fail.
    pub fn survivors(&self, rows: usize) -> BooleanArray {
        let mut survives = BooleanBufferBuilder::new(rows);
        survives.append_n(rows, true);
        self.0.iter().for_each(|(row, _)| survives.set_bit(*row, false));
        survives.finish().into()
    }

    /// Each failed row once, in order, with its first reason.
    pub fn into_sorted(mut self) -> Vec<(usize, String)> {
        self.0.sort_by_key(|(row, _)| *row);
        self.0.dedup_by_key(|(row, _)| *row);
        self.0
    }

    /// Applies `function` to each value that is not NULL, and notes where it fails.
    pub fn map<T, U, Output: FromIterator<Option<U>>>(
        &mut self,
        values: impl IntoIterator<Item = Option<T>>,
        mut function: impl FnMut(T) -> Result<U, String>,
    ) -> Output {
        values
            .into_iter()
            .enumerate()
            .map(|(row, value)| function(value?).map_err(|reason| self.push(row, reason)).ok())
            .collect()
    }
}

//! The guest's side of the `columns` interface. `wit/columns.wit` defines the layout.

use std::fmt::Display;
use std::ops::Range;
use std::panic;
use std::sync::Once;

use crate::bindings::exports::wasmhost::plugin::columns::Failure;
use crate::glue::{Answers, Argument, Column, Input, Output};

/// Serves the fast path: calls `function` with each row's number.
pub fn answer_chunk<T: Output, E: Display>(
    rows: u32,
    function: impl Fn(usize) -> Result<T, E>,
) -> Answers {
    log_panics();
    let mut columns: Vec<_> = (0..T::COLUMNS).map(|_| Builder::new()).collect();
    let mut failures = Vec::new();
    for row in 0..rows {
        match function(row as usize) {
            Ok(value) => value.write(&mut columns),
            Err(error) => {
                T::pad(&mut columns);
                failures.push(Failure { row, reason: error.to_string() });
            }
        }
    }
    Answers { columns: columns.into_iter().map(Builder::finish).collect(), failures }
}

/// Serves a plain export.
pub fn answer_record<T>(function: impl FnOnce() -> T) -> T {
    log_panics();
    function()
}

/// `wasm32-unknown-unknown` has no standard error, so a panic would otherwise be a bare trap.
fn log_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        panic::set_hook(Box::new(|panic| {
            let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
            crate::log(&format!("panic{place}: {}", panic.payload_as_str().unwrap_or_default()));
        }));
    });
}

impl Argument {
    /// This argument's value for `row`.
    #[inline]
    pub fn get<'call, T: Input<'call>>(&'call self, row: usize) -> T {
        T::read(&self.columns, if self.constant { 0 } else { row })
    }
}

impl Column {
    #[inline]
    pub(crate) fn is_valid(&self, row: usize) -> bool {
        self.validity.is_empty() || bit(&self.validity, row)
    }

    #[inline]
    pub(crate) fn flag(&self, row: usize) -> bool {
        bit(&self.data, row)
    }

    #[inline]
    pub(crate) fn fixed<const WIDTH: usize>(&self, row: usize) -> [u8; WIDTH] {
        self.data.as_chunks().0[row]
    }

    #[inline]
    pub(crate) fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }
}

#[inline]
fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap[index / 8] & (1 << (index % 8)) != 0
}

/// A column being written. Each `push_` method appends one row.
pub struct Builder {
    rows: usize,
    null_rows: Vec<usize>,
    column: Column,
}

impl Builder {
    fn new() -> Self {
        let column =
            Column { validity: vec![], offsets: vec![0], data: vec![], text: String::new() };
        Self { rows: 0, null_rows: Vec::new(), column }
    }

    /// Appends a row of a record or a tuple, whose values are all in other columns.
    #[inline]
    pub fn push_record(&mut self) {
        self.rows += 1;
    }

    #[inline]
    pub(crate) fn push_flag(&mut self, flag: bool) {
        self.column.data.resize(self.rows / 8 + 1, 0);
        self.column.data[self.rows / 8] |= u8::from(flag) << (self.rows % 8);
        self.rows += 1;
    }

    #[inline]
    pub(crate) fn push_fixed<const WIDTH: usize>(&mut self, bytes: [u8; WIDTH]) {
        self.column.data.extend_from_slice(&bytes);
        self.rows += 1;
    }

    #[inline]
    pub(crate) fn push_text(&mut self, text: &str) {
        self.column.text.push_str(text);
        self.push_range(text.len());
    }

    #[inline]
    pub(crate) fn push_bytes(&mut self, bytes: &[u8]) {
        self.column.data.extend_from_slice(bytes);
        self.push_range(bytes.len());
    }

    #[inline]
    pub(crate) fn push_range(&mut self, length: usize) {
        let end = self.column.offsets[self.rows] + length as i32;
        self.column.offsets.push(end);
        self.rows += 1;
    }

    /// Marks the row that is appended next as `None`.
    pub(crate) fn next_is_null(&mut self) {
        self.null_rows.push(self.rows);
    }

    fn finish(mut self) -> Column {
        if !self.null_rows.is_empty() {
            self.column.validity = vec![u8::MAX; self.rows.div_ceil(8)];
        }
        for row in self.null_rows {
            self.column.validity[row / 8] &= !(1 << (row % 8));
        }
        self.column
    }
}

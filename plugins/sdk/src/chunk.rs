//! The guest's side of the `columns` interface. `wit/columns.wit` defines the layout.

use std::fmt::Display;
use std::marker::PhantomData;
use std::ops::Range;
use std::panic;
use std::sync::Once;

use crate::bindings::exports::wasmhost::plugin::columns::Failure;
use crate::glue::{Answers, Argument, Column, Input, Output};

/// One of the calls that a chunk stands for.
#[derive(Clone, Copy)]
pub struct Call {
    row: usize,
    variant: usize,
}

/// The answers of one variant so far.
pub struct Answered<T> {
    columns: Vec<Builder>,
    failures: Vec<Failure>,
    of: PhantomData<T>,
}

impl<T: Output> Answered<T> {
    /// It borrows, since moving a result that has just been made stalls the processor.
    #[inline(always)]
    pub fn add(&mut self, result: &Result<T, impl Display>) -> Result<(), String> {
        result.as_ref().map_err(reason)?.write(&mut self.columns);
        Ok(())
    }
}

/// Serves the fast path. A row's variants follow each other, so that they can share its parsing.
pub fn answer_chunk<T: Output>(
    rows: u32,
    variants: u32,
    mut answer: impl FnMut(Call, &mut Answered<T>) -> Result<(), String>,
) -> Vec<Answers> {
    log_panics();
    let start = |_| {
        let columns = (0..T::COLUMNS).map(|_| Builder::new()).collect();
        Answered { columns, failures: Vec::new(), of: PhantomData }
    };
    let mut all: Vec<_> = (0..variants).map(start).collect();
    // One loop, since the host checks the time at the start of each turn of any.
    let mut call = Call { row: 0, variant: 0 };
    while call.row < rows as usize {
        let answered = &mut all[call.variant];
        if let Err(reason) = answer(call, answered) {
            T::pad(&mut answered.columns);
            answered.failures.push(Failure { row: call.row as u32, reason });
        }
        call.variant += 1;
        if call.variant == variants as usize {
            call = Call { row: call.row + 1, variant: 0 };
        }
    }
    let finish = |Answered { columns, failures, .. }| Answers {
        columns: columns.into_iter().map(Builder::finish).collect(),
        failures,
    };
    all.into_iter().map(finish).collect()
}

/// Serves a plain export.
pub fn answer_record<T>(function: impl FnOnce() -> T) -> T {
    log_panics();
    function()
}

/// An error as the host takes it.
#[cold]
pub fn reason(error: impl Display) -> String {
    error.to_string()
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
    /// This argument's value for `call`.
    #[inline(always)]
    pub fn get<'call, T: Input<'call>>(&'call self, call: Call) -> T {
        T::read(&self.columns, self.place(call))
    }

    #[inline(always)]
    pub(crate) fn place(&self, call: Call) -> usize {
        if self.constant { call.variant } else { call.row }
    }
}

impl Column {
    #[inline(always)]
    pub(crate) fn is_valid(&self, row: usize) -> bool {
        self.validity.is_empty() || bit(&self.validity, row)
    }

    #[inline(always)]
    pub(crate) fn flag(&self, row: usize) -> bool {
        bit(&self.data, row)
    }

    #[inline(always)]
    pub(crate) fn fixed<const WIDTH: usize>(&self, row: usize) -> [u8; WIDTH] {
        self.data.as_chunks().0[row]
    }

    #[inline(always)]
    #[allow(unsafe_code, reason = "checking the bounds costs as much as a small function's work")]
    pub(crate) fn text(&self, row: usize) -> &str {
        // SAFETY: The host makes every column that is read, and `wit/columns.wit` binds it to
        // offsets that ascend, lie within the text and split no character.
        unsafe { self.text.get_unchecked(self.range(row)) }
    }

    #[inline(always)]
    pub(crate) fn bytes(&self, row: usize) -> &[u8] {
        &self.data[self.range(row)]
    }

    #[inline(always)]
    pub(crate) fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }
}

#[inline(always)]
fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap[index / 8] & (1 << (index % 8)) != 0
}

/// A column being written. Each `push_` method appends one row.
pub struct Builder {
    rows: usize,
    null_rows: Vec<usize>,
    text: Vec<u8>,
    column: Column,
}

impl Builder {
    fn new() -> Self {
        let column =
            Column { validity: vec![], offsets: vec![0], data: vec![], text: String::new() };
        Self { rows: 0, null_rows: Vec::new(), text: Vec::new(), column }
    }

    /// Appends a row of a record or a tuple, whose values are all in other columns.
    #[inline(always)]
    pub fn push_record(&mut self) {
        self.rows += 1;
    }

    #[inline(always)]
    pub(crate) fn push_flag(&mut self, flag: bool) {
        self.column.data.resize(self.rows / 8 + 1, 0);
        self.column.data[self.rows / 8] |= u8::from(flag) << (self.rows % 8);
        self.rows += 1;
    }

    #[inline(always)]
    pub(crate) fn push_fixed<const WIDTH: usize>(&mut self, bytes: [u8; WIDTH]) {
        self.column.data.extend_from_slice(&bytes);
        self.rows += 1;
    }

    #[inline(always)]
    pub(crate) fn push_text(&mut self, text: &str) {
        append(&mut self.text, text.as_bytes());
        self.column.offsets.push(self.text.len() as i32);
        self.rows += 1;
    }

    #[inline(always)]
    pub(crate) fn push_bytes(&mut self, bytes: &[u8]) {
        append(&mut self.column.data, bytes);
        self.push_range(bytes.len());
    }

    #[inline(always)]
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
        Column { text: String::from_utf8(self.text).unwrap_or_default(), ..self.column }
    }
}

/// A copy of unknown length is a call into the host, which costs more than a short string is worth.
#[inline(always)]
fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    match bytes.len() {
        0 => {}
        1..=3 => {
            let end = buffer.len() + bytes.len();
            buffer.extend_from_slice(&[bytes[0], bytes[bytes.len() / 2], bytes[bytes.len() - 1]]);
            buffer.truncate(end);
        }
        4..=7 => append_both_ends::<4>(buffer, bytes),
        8..=15 => append_both_ends::<8>(buffer, bytes),
        16..=32 => append_both_ends::<16>(buffer, bytes),
        _ => buffer.extend_from_slice(bytes),
    }
}

/// For `bytes` that are from once to twice `HALF` long.
#[inline(always)]
fn append_both_ends<const HALF: usize>(buffer: &mut Vec<u8>, bytes: &[u8]) {
    let (start, second) = (buffer.len(), bytes.len() - HALF);
    buffer.extend_from_slice(&bytes[..HALF]);
    buffer.truncate(start + second);
    buffer.extend_from_slice(&bytes[second..][..HALF]);
}

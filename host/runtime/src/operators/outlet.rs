//! Gathers the packed rows that an operator gives into pages.

use wasmhost_core::Result;
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::Columns;

use crate::dataflow::PAGE;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{Emit, Ids, Page};

pub const MAX_PAGE_BYTES: usize = 8 << 20;

/// What a rejection calls a row that is neither a group nor joined.
pub const ROW: &str = "a row";

pub struct Outlet {
    columns: Columns,
    noun: &'static str,
    has_ids: bool,
    rows: Packed,
    ids: Ids,
}

impl Outlet {
    pub fn new(columns: Columns, noun: &'static str, has_ids: bool) -> Self {
        Self { columns, noun, has_ids, rows: Packed::default(), ids: Ids::default() }
    }

    /// Both the `id` and the `row` are in parts. The columns that the row lacks at its end are NULL.
    pub fn push(&mut self, id: &[&[u8]], row: &[&[u8]]) {
        self.rows.push_parts(row);
        if self.has_ids {
            self.ids.of_rows.push_parts(id);
        }
    }

    /// Says that the row with this `id` is no more.
    pub fn remove(&mut self, id: &[&[u8]]) {
        if self.has_ids {
            self.ids.gone.push_parts(id);
        }
    }

    pub fn flush_if_full(&mut self, context: &mut Context, emit: Emit) -> Result<()> {
        let is_full =
            self.rows.len() + self.ids.gone.len() >= PAGE || self.rows.size() > MAX_PAGE_BYTES;
        if is_full { self.flush(context, emit) } else { Ok(()) }
    }

    pub fn flush(&mut self, context: &mut Context, emit: Emit) -> Result<()> {
        let (rows, ids) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.ids));
        if rows.is_empty() && ids.gone.is_empty() {
            return Ok(());
        }
        emit_rows(frame(&self.columns, rows.iter().collect())?, self.noun, &ids, context, emit)
    }
}

/// Packed `rows` as columns. Each is a record of its own.
pub fn frame(columns: &Columns, rows: Vec<&[u8]>) -> Result<Frame> {
    let records = (0..rows.len() as u32).collect();
    Ok(Frame::of(columns.slots.iter().copied().zip(unpack(rows, &columns.fields)?), records))
}

/// The reverse.
pub fn pack(columns: &Columns, rows: &Frame) -> Result<Packed> {
    Packed::new(&rows.columns(&columns.slots)?, rows.rows())
}

/// A row that fails is known by its values.
pub fn emit_rows(
    rows: Frame,
    noun: &'static str,
    ids: &Ids,
    context: &mut Context,
    emit: Emit,
) -> Result<()> {
    let rows = rows.of_records((0..rows.rows() as u32).collect());
    emit(Page { rows: rows.clone(), noun, describe: &|row| Some(rows.describe(row)), ids }, context)
}

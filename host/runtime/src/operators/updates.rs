//! What a sink in update mode is given: the rows that a batch has added, and a delete for each key
//! that has lost its row and got no other.

use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::{DataType, Field};
use wasmhost_core::Result;
use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan;
use wasmhost_state::entries::split_serial;

use super::buffer::{self, Buffer, Part};
use super::outlet::{Outlet, ROW, pack};
use super::setup::Setup;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Changes, Emit, Operator, Outcome};
use crate::dataflow::serials::Serials;

pub struct Updates<'a> {
    spec: &'a plan::Updates,
    buffer: Buffer,
    serials: Serials,
    pool: Pool,
}

impl<'a> Updates<'a> {
    pub fn new(spec: &'a plan::Updates, setup: &Setup) -> Self {
        Self {
            spec,
            buffer: Buffer::default(),
            serials: setup.serials.clone(),
            pool: setup.pool.clone(),
        }
    }
}

impl Operator for Updates<'_> {
    fn process(
        &self,
        input: usize,
        rows: Frame,
        _: usize,
        context: &mut Context,
    ) -> Result<Outcome> {
        let serials = &self.serials.next(rows.rows(), context.moment);
        self.correct(input, Changes { rows: &rows, serials, is_added: true }, context)?;
        Ok(Outcome::Held)
    }

    fn correct(&self, _: usize, changes: Changes, _: &mut Context) -> Result<()> {
        let Changes { rows, serials, is_added } = changes;
        let values =
            if is_added { pack(&self.spec.others, rows)? } else { Packed::new(&[], rows.rows())? };
        let mut part = Part { values, is_added, ..Part::default() };
        for (key, serial) in pack(&self.spec.keys, rows)?.iter().zip(serials) {
            part.keys.push_parts(&[key, serial]);
        }
        self.buffer.add(part);
        Ok(())
    }

    fn end_batch(&self, _: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        let plan::Updates { keys, others, change } = self.spec;
        let change = (*change, Field::new("", DataType::Utf8, true).into());
        let mut outlet =
            Outlet::new(keys.iter().chain([change]).chain(others.iter()).collect(), ROW, false);
        let delete = Packed::new(&[Arc::new(StringArray::from(vec!["delete"]))], 1)?;
        let parts = self.buffer.take();
        let changes = buffer::net(&parts, &self.pool);
        for run in changes.chunk_by(|a, b| split_serial(a.key).0 == split_serial(b.key).0) {
            let key = split_serial(run[0].key).0;
            if run.iter().all(|row| !row.is_added) {
                outlet.push(&[], &[key, delete.get(0)]);
            }
            for row in run.iter().filter(|row| row.is_added) {
                outlet.push(&[], &[key, &[0], row.value]);
            }
            outlet.flush_if_full(context, emit)?;
        }
        outlet.flush(context, emit)
    }

    fn buffered_bytes(&self) -> usize {
        self.buffer.bytes()
    }
}

//! Keeps the rows that a source of database changes has now, and gives those that change.
//!
//! Changes are applied in the order of their arrival: `keyed` ones to the row of their primary key, and
//! `unkeyed` ones to a count of equal rows.

mod keyed;
mod unkeyed;

use std::sync::Mutex;

use arrow::datatypes::{DataType, Field};
use wasmhost_core::key_set::KeySet;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Failures, Result, lock};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{self, Columns};
use wasmhost_state::Store;

use super::outlet::{Outlet, ROW};
use super::setup::Setup;
use crate::dataflow::PAGE;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Emit, Operator, Outcome};
use crate::dataflow::stages::by_record;

/// What the key of a row begins with.
const A_ROW: u8 = 1;

pub struct Changelog<'a> {
    spec: &'a plan::Changelog,
    rows: Store,
    /// The ids of the rows that this batch has changed.
    touched: Mutex<KeySet>,
    pool: Pool,
}

impl<'a> Changelog<'a> {
    pub fn new(spec: &'a plan::Changelog, mut setup: Setup) -> Result<Self> {
        Ok(Self { spec, rows: setup.store()?, touched: Mutex::default(), pool: setup.pool.clone() })
    }
}

impl Operator for Changelog<'_> {
    fn process(&self, _: usize, rows: Frame, _: usize, context: &mut Context) -> Result<Outcome> {
        let (inputs, mut failures) = (rows.columns(&self.spec.inputs)?, Failures::default());
        if self.spec.key.is_empty() {
            unkeyed::apply(self, &inputs, context, &mut failures)?;
            return Ok(Outcome::Rows(rows.slice(0, 0)?, by_record(&rows, failures)));
        }
        let changes = keyed::apply(self, &inputs, context, &mut failures)?;
        let mut applied = rows.take(&changes.records.clone().into())?;
        context.spent.extend(applied.records());
        for (slot, images) in self.spec.inputs.iter().zip(changes.images(&self.spec.fields)?) {
            applied.set(*slot, images);
        }
        Ok(Outcome::Rows(applied, by_record(&rows, failures)))
    }

    fn end_batch(&self, _: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        let ids = std::mem::take(&mut *lock(&self.touched)).into_keys();
        let field = Field::new("", DataType::Struct(self.spec.fields.clone()), true);
        let columns = Columns::from_iter(self.spec.row.map(|slot| (slot, field.into())));
        let mut outlet = Outlet::new(columns, ROW, true);
        for page in ids.sorted(&self.pool).chunks(PAGE) {
            let ids = Vec::from_iter(page.iter().map(|at| ids.get(*at as usize)));
            let find = if self.spec.key.is_empty() { unkeyed::find } else { keyed::find };
            find(&self.rows, &ids, &mut |id, row| match row {
                Some(row) => outlet.push(&[id], &[&[1], row]),
                None => outlet.remove(&[id]),
            })?;
            outlet.flush(context, emit)?;
        }
        self.rows.flush()
    }

    fn buffered_bytes(&self) -> usize {
        self.rows.pending_bytes() + lock(&self.touched).size()
    }
}

/// Is shown an id, and its row unless that is gone.
type Found<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>);

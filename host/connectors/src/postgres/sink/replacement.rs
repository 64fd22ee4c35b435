//! New rows for all of a table, or for those that meet a condition.
//!
//! The condition is in Spark's SQL, so the server never sees it. It is tried here on the distinct values
//! of its columns, and the server then deletes the rows that have the values which met it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use postgres::Transaction;
use postgres::types::{ToSql, Type};
use serde::{Deserialize, Serialize};
use wasmhost_core::connector::{CommitId, Condition, Replacement, Staged};
use wasmhost_core::{Error, Failures, Result};
use wasmhost_formats::from_objects;

use super::outbox::Outbox;
use super::{Mode, Publication, Rows};
use crate::postgres::database::{Database, Fault};
use crate::postgres::names::TableName;
use crate::postgres::table::selection;

pub struct PostgresReplacement {
    pub database: Database,
    pub table: TableName,
    pub schema: SchemaRef,
    pub mode: Mode,
    pub outbox: Outbox,
    pub condition: Option<Arc<dyn Condition>>,
}

/// The rows that a publication deletes. It is stored as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Replaced {
    All,
    /// Those of which the expression `key` makes one of these `values`.
    Matching {
        key: String,
        values: Vec<String>,
    },
}

impl Replaced {
    pub fn find(
        transaction: &mut Transaction,
        table: &TableName,
        condition: Option<&dyn Condition>,
    ) -> Result<Self, Fault> {
        let Some(condition) = condition else { return Ok(Self::All) };
        let (schema, mut failures) = (condition.columns(), Failures::default());
        let columns = selection(transaction, table, schema)?;
        let key = format!("(SELECT row_to_json(found.*)::text FROM (SELECT {columns}) AS found)");
        let rows = transaction.query_typed(&format!("SELECT DISTINCT {key} FROM {table}"), &[])?;
        let texts =
            rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<Option<&str>>, _>>()?;
        let columns = from_objects(&texts, schema.fields(), &mut failures)?;
        if let Some((_, reason)) = failures.into_sorted().pop() {
            return Err(Error::Failed(format!("{table}: {reason}")).into());
        }
        let holds = condition.holds(&RecordBatch::try_new(schema.clone(), columns)?)?;
        let values = holds.values().set_indices().filter_map(|at| texts[at].map(String::from));
        Ok(Self::Matching { key, values: values.collect() })
    }

    pub fn count(&self, transaction: &mut Transaction, table: &TableName) -> Result<u64, Fault> {
        let rows = self.run(transaction, &format!("SELECT count(*) FROM {table}"))?;
        Ok(rows.first().map_or(Ok(0), |row| row.try_get::<_, i64>(0))?.unsigned_abs())
    }

    pub fn delete(&self, transaction: &mut Transaction, table: &TableName) -> Result<(), Fault> {
        self.run(transaction, &format!("DELETE FROM {table}")).map(drop)
    }

    fn run(
        &self,
        transaction: &mut Transaction,
        statement: &str,
    ) -> Result<Vec<postgres::Row>, Fault> {
        let Self::Matching { key, values } = self else {
            return Ok(transaction.query_typed(statement, &[])?);
        };
        let statement = format!("{statement} WHERE {key} IN (SELECT unnest($1))");
        Ok(transaction
            .query_typed(&statement, &[(values as &(dyn ToSql + Sync), Type::TEXT_ARRAY)])?)
    }
}

impl Replacement<Rows> for PostgresReplacement {
    fn write(&mut self, _: &CommitId, Rows(rows): Rows) -> Result<()> {
        self.outbox.write(&rows, &self.schema)
    }

    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>> {
        let Self { database, table, schema, mode, outbox, condition } = self;
        let replaced = database.transact(&format!("read {table}"), |mut transaction| {
            Replaced::find(&mut transaction, table, condition.as_deref())
        })?;
        // The old rows go even if there are no new ones.
        outbox.write(&RecordBatch::new_empty(schema.clone()), schema)?;
        let mode = if *mode == Mode::Replace { &Mode::Append } else { &*mode };
        Publication::stage(outbox, batch, mode, Some(replaced))
    }
}

//! Puts the rows of a batch in the table, and finds those that the server refuses.
//!
//! An append is a COPY. Changes by key, and values that the server must convert, are copied to a temporary
//! table first. The server refuses a statement for one row and need not say which, so the rows of such a
//! statement are tried again in halves.

use std::collections::BTreeSet;
use std::hash::Hasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StructArray};
use arrow::compute::{concat_batches, filter, filter_record_batch, is_not_null};
use arrow::datatypes::{DataType, Int64Type};
use postgres::Transaction;
use twox_hash::XxHash64;
use wasmhost_core::connector::Original;
use wasmhost_core::{Failures, Result};
use wasmhost_formats::{to_json, to_json_texts};
use wasmhost_functions::cast::cast;

use super::layout::{Layout, Target};
use super::outbox::Reader;
use super::{Mode, copy};
use crate::postgres::database::{Fault, is_transient};
use crate::postgres::names::{TableName, quoted};
use crate::rolling::size_of;

/// So much goes in one statement. More would make the search for a refused row longer.
const STATEMENT_BYTES: usize = 8 << 20;

/// How the codes of errors begin that a row may cause: those of its values, of constraints, of two rows
/// for one key, of a view's check, of an index entry that is too large, and of a trigger's own.
const OF_A_ROW: [&str; 6] = ["22", "23", "21000", "44000", "54000", "P0"];
/// What in the server refuses a row under a code that says nothing of that: RAISE, and row security.
const REFUSING_ROUTINES: [&str; 2] = ["exec_stmt_raise", "ExecWithCheckOptions"];

/// The number of a row within its batch, the row, and the reason.
pub type Refusal = (i64, (Original, String));

pub struct Loader<'a> {
    layout: &'a Layout<'a>,
    /// What comes once, what comes before each COPY, that COPY, and what follows it.
    begin: String,
    before: String,
    copy: String,
    after: Option<String>,
    refused: Vec<Refusal>,
}

impl<'a> Loader<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let Layout { table, mode, targets, .. } = layout;
        let names = listed(targets.iter().map(|it| quoted(&it.column.name)));
        if layout.takes_copy && !matches!(mode, Mode::Upsert(_)) {
            let copy = format!("COPY {table} ({names}) FROM STDIN (FORMAT binary)");
            return Self {
                layout,
                begin: String::new(),
                before: String::new(),
                copy,
                after: None,
                refused: Vec::new(),
            };
        }
        let columns =
            listed(targets.iter().enumerate().map(|(at, it)| format!("c{at} {}", it.sent_name())));
        let mut hasher = XxHash64::with_seed(0);
        hasher.write(columns.as_bytes());
        let staging = format!("pg_temp.wasmhost_{:016x}", hasher.finish());
        let begin = format!(
            "CREATE TABLE IF NOT EXISTS {staging} ({columns}, number int8, is_delete bool)"
        );
        let (before, copy) =
            (format!("TRUNCATE {staging}"), format!("COPY {staging} FROM STDIN (FORMAT binary)"));
        Self {
            layout,
            begin,
            before,
            copy,
            after: Some(transfer(layout, &staging)),
            refused: Vec::new(),
        }
    }

    /// Runs the statements on no rows, for the server to say what stands in their way.
    pub fn rehearse(&self, transaction: &mut Transaction) -> Result<(), Fault> {
        let Layout { table, mode, .. } = self.layout;
        lock(transaction, table)?;
        transaction.batch_execute(&self.begin)?;
        if **mode == Mode::Replace {
            transaction.batch_execute(&format!("DELETE FROM {table} WHERE false"))?;
        }
        self.send(transaction, &[])
    }

    /// Passes over the rows that were refused `earlier`, and gives those that are refused now.
    pub fn load(
        mut self,
        transaction: &mut Transaction,
        all: Reader,
        earlier: &BTreeSet<i64>,
    ) -> Result<Vec<Refusal>, Fault> {
        transaction.batch_execute(&self.begin)?;
        if *self.layout.mode == Mode::Replace {
            transaction.batch_execute(&format!("DELETE FROM {}", self.layout.table))?;
        }
        let (schema, mut all, mut count) = (all.schema(), all.peekable(), 0);
        while all.peek().is_some() {
            let (mut parts, mut bytes) = (Vec::new(), 0);
            while let Some(rows) = all.next_if(|_| bytes < STATEMENT_BYTES).transpose()? {
                bytes += size_of(&rows);
                parts.push(rows);
            }
            let rows = concat_batches(&schema, &parts)?;
            let numbers = Int64Array::from_iter_values(count..count + rows.num_rows() as i64);
            count += rows.num_rows() as i64;
            let is_left = BooleanArray::from_unary(&numbers, |number| !earlier.contains(&number));
            let (rows, numbers) =
                (filter_record_batch(&rows, &is_left)?, filter(&numbers, &is_left)?);
            self.insert(transaction, &rows, &numbers)?;
        }
        Ok(self.refused)
    }

    fn insert(
        &mut self,
        transaction: &mut Transaction,
        rows: &RecordBatch,
        numbers: &ArrayRef,
    ) -> Result<(), Fault> {
        let (count, mut failures) = (rows.num_rows(), Failures::default());
        let columns = self.sent(rows, numbers, &mut failures)?;
        let reason = match failures.into_sorted().pop() {
            Some((_, reason)) => reason,
            None if count == 0 => return Ok(()),
            None => match self.send(transaction, &columns) {
                Err(Fault::Server(error)) if let Some(reason) = of_a_row(&error) => reason,
                outcome => return outcome,
            },
        };
        if count > 1 {
            let mut half = |start, length| {
                self.insert(transaction, &rows.slice(start, length), &numbers.slice(start, length))
            };
            return half(0, count / 2).and_then(|()| half(count / 2, count - count / 2));
        }
        // The record is no longer known by now, so its row stands in for it.
        let row = to_json(&StructArray::from(rows.clone()), 0)?;
        let original = Original::stand_in(format!("a row for {}", self.layout.table), row);
        self.refused.push((numbers.as_primitive::<Int64Type>().value(0), (original, reason)));
        Ok(())
    }

    /// The columns of a COPY.
    fn sent(
        &self,
        rows: &RecordBatch,
        numbers: &ArrayRef,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let convert = |(Target { sent, .. }, column): (&Target, &ArrayRef)| match sent {
            DataType::Utf8 if column.data_type().is_nested() => {
                Ok(Arc::new(to_json_texts(column)?) as _)
            }
            _ => cast(column, sent, failures),
        };
        let mut columns = self
            .layout
            .targets
            .iter()
            .zip(rows.columns())
            .map(convert)
            .collect::<Result<Vec<_>>>()?;
        if self.after.is_some() {
            let deletes =
                rows.columns().get(columns.len()).map(|kinds| is_not_null(kinds)).transpose()?;
            let deletes = deletes.unwrap_or_else(|| vec![false; rows.num_rows()].into());
            columns.extend([numbers.clone(), Arc::new(deletes)]);
        }
        Ok(columns)
    }

    /// All of them go in, or none.
    fn send(&self, transaction: &mut Transaction, columns: &[ArrayRef]) -> Result<(), Fault> {
        transaction.batch_execute(&format!("SAVEPOINT rows; {}", self.before))?;
        let mut attempt = || {
            let mut stream = transaction.copy_in(&self.copy)?;
            copy::write(columns, &mut stream)?;
            stream.finish()?;
            let after = self.after.as_deref().unwrap_or_default();
            Ok(transaction.batch_execute(&format!("{after}; RELEASE SAVEPOINT rows"))?)
        };
        let outcome = attempt();
        if outcome.is_err() {
            transaction.batch_execute("ROLLBACK TO SAVEPOINT rows; RELEASE SAVEPOINT rows")?;
        }
        outcome
    }
}

/// Keeps the table's columns as they are until the transaction ends.
pub fn lock(transaction: &mut Transaction, table: &TableName) -> Result<(), Fault> {
    Ok(transaction.batch_execute(&format!("LOCK TABLE {table} IN ROW EXCLUSIVE MODE"))?)
}

/// The statements that take rows from `staging` to the table.
fn transfer(Layout { table, mode, targets, .. }: &Layout, staging: &str) -> String {
    let name = |at: usize| quoted(&targets[at].column.name);
    let value = |at: usize| format!("c{at}::{}", targets[at].column.unlimited);
    let all = || 0..targets.len();
    let insert = |rows: &str| {
        let (names, values) = (listed(all().map(name)), listed(all().map(value)));
        format!("INSERT INTO {table} ({names}) OVERRIDING SYSTEM VALUE SELECT {values} FROM {rows}")
    };
    let Mode::Upsert(key) = mode else { return insert(staging) };
    if key.is_empty() {
        let last = format!("(SELECT * FROM {staging} ORDER BY number DESC LIMIT 1) AS changes");
        return format!("DELETE FROM {table}; {} WHERE NOT is_delete", insert(&last));
    }
    let values = listed(key.iter().map(|at| value(*at)));
    let last = format!(
        "(SELECT DISTINCT ON ({values}) * FROM {staging} ORDER BY {values}, number DESC) AS changes"
    );
    let others = listed(
        all().filter(|at| !key.contains(at)).map(|at| format!("{0} = EXCLUDED.{0}", name(at))),
    );
    let action = if others.is_empty() { "NOTHING".into() } else { format!("UPDATE SET {others}") };
    let names = listed(key.iter().map(|at| name(*at)));
    // A key that is deleted and then put in again is a new row, with the defaults of a new row.
    format!(
        "DELETE FROM {table} WHERE ({names}) IN (SELECT {values} FROM {staging} WHERE is_delete);
        {} WHERE NOT is_delete ON CONFLICT ({names}) DO {action}",
        insert(&last)
    )
}

fn listed(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

/// The reason, if the error may be the fault of a row.
fn of_a_row(error: &postgres::Error) -> Option<String> {
    let error = error.as_db_error().filter(|_| !is_transient(error))?;
    let is_of_a_row = OF_A_ROW.iter().any(|start| error.code().code().starts_with(start))
        || error.routine().is_some_and(|it| REFUSING_ROUTINES.contains(&it));
    is_of_a_row.then(|| format!("PostgreSQL refuses it: {}", error.message()))
}

//! The table `wasmhost_commits`, beside the sink's own. Its columns must not change.
//!
//! It has a row for each sink, with the last batch that is in the sink's table, and the run that may add
//! the next. A batch sets that row in its own transaction, so it is published once, and by one copy of a job.

use std::hash::Hasher;

use postgres::types::{ToSql, Type};
use postgres::{Row, Transaction};
use twox_hash::XxHash64;
use wasmhost_core::Error;
use wasmhost_core::connector::CommitId;

use crate::postgres::database::Fault;
use crate::postgres::names::TableName;

const NAME: &str = "wasmhost_commits";
const COLUMNS: &str =
    "table_name text, sink text, batch bigint, id text, run text, PRIMARY KEY (table_name, sink)";
const OWN_ROW: &str = "table_name = $1 AND sink = $2";
/// Any number that others are unlikely to lock.
const CREATION_LOCK: i64 = i64::from_be_bytes(*b"wasmhost");

pub struct CommitTable {
    marks: TableName,
    table: TableName,
    sink: String,
    run: String,
    /// What the server shows of the sessions of this sink, in any run.
    pub client_name: String,
    /// What its mark may be. A start cannot know whether the last batch is still on its way.
    pub expected: [Option<CommitId>; 2],
    pub is_claimed: bool,
}

impl CommitTable {
    pub fn new(table: &TableName, sink: String) -> Self {
        let mut hasher = XxHash64::with_seed(0);
        hasher.write(format!("{table} {sink}").as_bytes());
        Self {
            client_name: format!("wasmhost {:016x} {sink}", hasher.finish()),
            marks: TableName { schema: table.schema.clone(), name: NAME.into() },
            table: table.clone(),
            sink,
            run: CommitId::new(0).id,
            expected: [None, None],
            is_claimed: false,
        }
    }

    /// Finds the schema in which the search path has the sink's table, or would create it.
    pub fn locate(&mut self, transaction: &mut Transaction) -> Result<(), Fault> {
        let query = "SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace AS own
            ON own.oid = relnamespace WHERE pg_class.oid = to_regclass($1)), current_schema())::text";
        let found = transaction.query_typed(query, &[(&self.table.to_string(), Type::TEXT)])?.pop();
        let found = found.map_or(Ok(None), |row| row.try_get(0))?;
        self.marks.schema = self.table.schema.clone().or(found);
        Ok(())
    }

    /// `$1` and `$2` of `statement` are the key of its row, and `more` follow.
    fn run(
        &self,
        transaction: &mut Transaction,
        statement: &str,
        more: &[&str],
    ) -> Result<Vec<Row>, Fault> {
        let values = [&[&*self.table.name, &*self.sink], more].concat();
        let typed = values.iter().map(|value| (value as &(dyn ToSql + Sync), Type::TEXT));
        Ok(transaction.query_typed(statement, &Vec::from_iter(typed))?)
    }

    fn exists(&self, transaction: &mut Transaction) -> Result<bool, Fault> {
        let query = "SELECT WHERE to_regclass($1) IS NOT NULL";
        Ok(!transaction.query_typed(query, &[(&self.marks.to_string(), Type::TEXT)])?.is_empty())
    }

    pub fn read(&self, transaction: &mut Transaction) -> Result<Option<CommitId>, Fault> {
        if !self.exists(transaction)? {
            return Ok(None);
        }
        let query = format!("SELECT batch, id FROM {} WHERE {OWN_ROW}", self.marks);
        self.run(transaction, &query, &[])?.first().map_or(Ok(None), mark)
    }

    /// Another sink that has written to the table, as `job/sink`.
    pub fn other_writer(&self, transaction: &mut Transaction) -> Result<Option<String>, Fault> {
        if !self.exists(transaction)? {
            return Ok(None);
        }
        let others = "table_name = $1 AND sink <> $2 AND batch IS NOT NULL";
        let query = format!("SELECT sink FROM {} WHERE {others}", self.marks);
        Ok(self.run(transaction, &query, &[])?.first().map(|row| row.try_get(0)).transpose()?)
    }

    /// An earlier run that hangs, or whose machine is gone, may hold the lock on the mark for hours.
    pub fn end_other_sessions(&self, transaction: &mut Transaction) -> Result<(), Fault> {
        Ok(transaction.batch_execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE application_name = current_setting('application_name') AND application_name LIKE 'wasmhost %'
                AND datname = current_database() AND usename = session_user
                AND pid <> pg_backend_pid() AND xact_start IS NOT NULL",
        )?)
    }

    /// No other job creates a table until the transaction ends.
    pub fn create(&self, transaction: &mut Transaction) -> Result<(), Fault> {
        transaction.batch_execute(&format!("SELECT pg_advisory_xact_lock({CREATION_LOCK})"))?;
        // IF NOT EXISTS alone would need the right to create one.
        if !self.exists(transaction)? {
            transaction
                .batch_execute(&format!("CREATE TABLE IF NOT EXISTS {} ({COLUMNS})", self.marks))?;
        }
        Ok(())
    }

    /// For a table that is new, and so has none of the batches of an earlier one of its name.
    pub fn forget_all(&self, transaction: &mut Transaction) -> Result<(), Fault> {
        self.run(transaction, &format!("DELETE FROM {} WHERE table_name = $1", self.marks), &[])
            .map(drop)
    }

    pub fn claim(&self, transaction: &mut Transaction) -> Result<(), Fault> {
        let statement = format!(
            "INSERT INTO {} (table_name, sink, run) VALUES ($1, $2, $3)
            ON CONFLICT (table_name, sink) DO UPDATE SET run = $3 RETURNING batch, id",
            self.marks
        );
        let found =
            self.run(transaction, &statement, &[&self.run])?.first().map_or(Ok(None), mark)?;
        if self.expected.contains(&found) { Ok(()) } else { Err(self.fenced()) }
    }

    /// Sets the mark to `batch`, unless it is that already.
    pub fn advance(&self, transaction: &mut Transaction, batch: &CommitId) -> Result<bool, Fault> {
        let query = format!("SELECT batch, id, run FROM {} WHERE {OWN_ROW} FOR UPDATE", self.marks);
        let row = self.run(transaction, &query, &[])?.pop();
        let found = row.as_ref().map_or(Ok(None), mark)?;
        if found.as_ref() == Some(batch) {
            return Ok(false);
        } else if let Some(row) = &row
            && row.try_get::<_, Option<&str>>(2)? != Some(&self.run)
        {
            return Err(self.fenced());
        } else if row.is_none() || !self.expected.contains(&found) {
            let lost = format!(
                "{} has lost rows that were committed, as by a restore or a failover",
                self.table
            );
            return Err(Error::Failed(lost).into());
        }
        let statement =
            format!("UPDATE {} SET batch = $3::bigint, id = $4 WHERE {OWN_ROW}", self.marks);
        self.run(transaction, &statement, &[&batch.batch.to_string(), &batch.id]).map(|_| true)
    }

    fn fenced(&self) -> Fault {
        let (table, sink) = (&self.table, &self.sink);
        Error::Failed(format!(
            "another copy of the job has fenced this one, and now writes to {table} as `{sink}`"
        ))
        .into()
    }
}

fn mark(row: &Row) -> Result<Option<CommitId>, Fault> {
    let (batch, id): (Option<_>, Option<_>) = (row.try_get(0)?, row.try_get(1)?);
    Ok(batch.zip(id).map(|(batch, id)| CommitId { batch, id }))
}

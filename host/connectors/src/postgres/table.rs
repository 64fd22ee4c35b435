//! A table or a view for lookup joins, which is read whole from time to time.

use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use postgres::Transaction;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::Type;
use wasmhost_core::checksum::Checksum;
use wasmhost_core::connector::{Context, Refresh, Watch, WholeTable};
use wasmhost_core::declaration::{Declaration, OptionReader};
use wasmhost_core::memory::size_in_bytes;
use wasmhost_core::{Diagnostic, Error, Failures, Result};
use wasmhost_formats::from_objects;

use super::address::Address;
use super::catalog::Relation;
use super::database::{Database, Fault};
use super::names::{TableName, quoted};
use crate::file::table::{MAX_BYTES, TOO_LARGE};
use crate::lookup::look_up;

const USUAL_INTERVAL: Duration = Duration::from_secs(60);
const PARSED_ROWS: usize = 1024;

pub struct PostgresTable {
    database: Database,
    table: TableName,
    schema: SchemaRef,
    interval: Duration,
    /// When it was last read, and what it had then.
    loaded: Option<(Instant, Option<Checksum>)>,
}

impl PostgresTable {
    pub fn new(
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Self> {
        let (address, table) = (
            Address::new(&context.base, "wasmhost", options),
            options.require("table", TableName::parse),
        );
        let interval = options.get("refreshInterval", |text| {
            humantime::parse_duration(text)
                .or(Err("expected a time such as '30s' or '5 minutes'".into()))
        });
        let (mut database, table) = (Database::new(address?), table?);
        let own_columns = |mut transaction: Transaction| {
            let columns = find(&mut transaction, &table)?.columns.into_iter();
            Ok(Schema::new(Vec::from_iter(
                columns.map(|it| Field::new(&it.name, it.sql_type(), true)),
            ))
            .into())
        };
        let schema = match &declared.columns {
            Some(columns) => columns.clone(),
            None => look_up(options, context, || {
                database.transact(&format!("read {table}"), own_columns)
            })?,
        };
        Some(Self {
            database,
            table,
            schema,
            interval: interval.unwrap_or(USUAL_INTERVAL),
            loaded: None,
        })
    }
}

impl WholeTable for PostgresTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn open(&mut self, watch: &Watch) -> Result<()> {
        self.database.watch = Some(watch.clone());
        Ok(())
    }

    fn refresh(&mut self) -> Result<Refresh> {
        if self.loaded.is_some_and(|(when, _)| when.elapsed() < self.interval) {
            return Ok(Refresh::Unchanged);
        }
        let Self { database, table, schema, loaded, .. } = self;
        let found =
            database.transact(&format!("read {table}"), |mut it| read(&mut it, table, schema));
        let content = found.as_ref().ok().map(|(_, content)| *content);
        let earlier = loaded.replace((Instant::now(), content)).and_then(|(_, content)| content);
        match found {
            Ok(_) if content == earlier => Ok(Refresh::Unchanged),
            Ok((rows, _)) => Ok(Refresh::Loaded(rows)),
            Err(error) if error.is_transient() || matches!(error, Error::Stopped) => Err(error),
            Err(error) => Ok(Refresh::Broken(error.to_string())),
        }
    }
}

fn find(transaction: &mut Transaction, table: &TableName) -> Result<Relation, Fault> {
    Ok(Relation::find(transaction, table)?
        .ok_or_else(|| Diagnostic::new(format!("PostgreSQL has no table {table}")))?)
}

/// What a SELECT lists, for the JSON of its rows to be read as `schema`.
pub fn selection(
    transaction: &mut Transaction,
    table: &TableName,
    schema: &Schema,
) -> Result<String, Fault> {
    let relation = find(transaction, table)?;
    let columns = schema.fields().iter().map(|field| {
        let lacking = || Diagnostic::new(format!("{table} has no column `{}`", field.name()));
        let column = relation.column(field.name()).ok_or_else(lacking)?;
        let (name, alias) = (quoted(&column.name), quoted(field.name()));
        Ok(match (&column.of, field.data_type()) {
            (Some(Type::BYTEA), DataType::Binary) => {
                format!("replace(encode({name}, 'base64'), chr(10), '') AS {alias}")
            }
            (_, DataType::Utf8) => format!("{name}::text AS {alias}"),
            // As in Spark.
            (Some(Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ), _) => format!(
                "CASE {name} WHEN 'infinity' THEN '9999-12-31 23:59:59.999'
                    WHEN '-infinity' THEN '0001-01-01' ELSE {name} END AS {alias}"
            ),
            _ => format!("{name} AS {alias}"),
        })
    });
    Ok(columns.collect::<Result<Vec<_>, Diagnostic>>()?.join(", "))
}

/// The server writes each row as JSON, which it can do for every type.
fn read(
    transaction: &mut Transaction,
    table: &TableName,
    schema: &SchemaRef,
) -> Result<(RecordBatch, Checksum), Fault> {
    let columns = selection(transaction, table, schema)?;
    let query =
        format!("SELECT row_to_json(found.*)::text FROM (SELECT {columns} FROM {table}) AS found");
    let mut all = transaction.query_raw(&query, [0; 0])?.fuse();
    let (mut parts, mut content, mut bytes) = (Vec::new(), Checksum::default(), 0);
    while let rows @ [_, ..] = &all.by_ref().take(PARSED_ROWS).collect::<Vec<_>>()?[..] {
        let objects =
            rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<Option<&str>>, _>>()?;
        content = objects.iter().flatten().fold(content, |sum, object| sum.and(object.as_bytes()));
        let mut failures = Failures::default();
        let columns = from_objects(&objects, schema.fields(), &mut failures)?;
        bytes += columns.iter().map(|column| size_in_bytes(column)).sum::<usize>();
        let problem = failures.into_sorted().into_iter().next();
        let problem = problem.map(|(_, reason)| format!("{reason}; declare a type that holds it"));
        if let Some(problem) = problem.or_else(|| (bytes > MAX_BYTES).then(|| TOO_LARGE.into())) {
            return Err(Error::Failed(format!("{table}: {problem}")).into());
        }
        parts.push(RecordBatch::try_new(schema.clone(), columns)?);
    }
    Ok((concat_batches(schema, &parts)?, content))
}

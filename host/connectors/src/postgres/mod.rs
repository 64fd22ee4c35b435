//! PostgreSQL as a `sink` and as a `table`. Only this module uses its client.
//!
//! The `address` says how to reach a `database`, which waits out an outage. The `catalog` has what it knows
//! of a table, and `names` are always quoted.

mod address;
mod catalog;
mod database;
mod names;
mod sink;
mod table;

use wasmhost_core::connector::{Connector, Context, Sink, Table, erase};
use wasmhost_core::declaration::{Abilities, Declaration, OptionReader};
use wasmhost_core::output::Output;

use self::sink::PostgresSink;
use self::table::PostgresTable;

pub struct Postgres;

impl Connector for Postgres {
    fn name(&self) -> &'static str {
        "postgres"
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            table: true,
            sink: true,
            is_durable: true,
            is_typed: true,
            ..Abilities::default()
        }
    }

    fn table(
        &self,
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Table> {
        Some(Table::Whole(Box::new(PostgresTable::new(declared, options, context)?)))
    }

    fn sink(
        &self,
        output: &Output,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Sink>> {
        PostgresSink::new(output, options, context).map(erase)
    }
}

//! Delta Lake tables, local or in an object store, as sources, tables and sinks.
//!
//! The Delta kernel replays the `log`, and commits to it. It says what `columns` a table has, and which
//! `files` hold its rows. Those are read by a `scan`, with the same reader as any Parquet file.
//!
//! A `source` follows the `changes` of each version, a `table` reads the latest whole, and the `sink`
//! has a module of its own.

mod changes;
mod columns;
mod files;
mod log;
mod scan;
mod sink;
mod source;
mod table;

use arrow::datatypes::Field;
use wasmhost_core::Diagnostic;
use wasmhost_core::connector::{Connector, Context, Handover, Sink, Source, Table, erase};
use wasmhost_core::declaration::{Abilities, Declaration, OptionReader, OutputMode};
use wasmhost_core::output::Output;

use self::changes::Following;
use self::log::Log;
use self::scan::{Limits, Scan};
use self::sink::DeltaSink;
use self::source::DeltaSource;
pub use self::source::next_version;
use self::table::DeltaTable;
use crate::file::Claims;
use crate::file::connector::{hand_over_path, path, placeholder_columns};
use crate::file::table_formats::DELTA;
use crate::lookup::look_up;

pub struct Delta;

impl Connector for Delta {
    fn name(&self) -> &'static str {
        DELTA
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            source: true,
            table: true,
            sink: true,
            is_durable: true,
            is_typed: true,
            runs_on_spark: true,
            spark_lacks: &[("readchangefeed", "true")],
            spark_lacks_modes: &[OutputMode::Update],
            ..Abilities::default()
        }
    }

    fn source(
        &self,
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Source>> {
        let following = Following::new(options);
        let scan = scan(declared, following.has_change_feed, options, context)?;
        Some(Box::new(DeltaSource::new(scan, following)))
    }

    fn table(
        &self,
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Table> {
        Some(Table::Whole(Box::new(DeltaTable::new(scan(declared, false, options, context)?))))
    }

    fn sink(
        &self,
        output: &Output,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Sink>> {
        let place = path(options, context);
        if let Some(place) = &place {
            options.check(context.shared::<Claims>().check_unread(place));
        }
        DeltaSink::new(place, context, output, options).map(erase)
    }

    fn placeholder_columns(&self, sink: &Declaration) -> Vec<Field> {
        placeholder_columns(sink)
    }

    fn hand_over(
        &self,
        _: &Declaration,
        handover: &mut Handover,
        context: &mut Context,
    ) -> Result<(), Diagnostic> {
        hand_over_path(handover, context);
        Ok(())
    }
}

fn scan(
    declared: &Declaration,
    has_change_feed: bool,
    options: &mut OptionReader,
    context: &mut Context,
) -> Option<Scan> {
    let (place, limits) = (path(options, context), Limits::new(declared, options));
    let (place, limits) = place.zip(limits)?;
    context.shared::<Claims>().note_read(&place, declared.to_string());
    look_up(options, context, || Scan::new(Log::at(&place)?, declared, limits, has_change_feed))
}

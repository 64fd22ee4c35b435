//! How declarations become sources, tables and sinks.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use serde::Serialize;

use super::sink::Sink;
use super::source::Source;
use super::table::Table;
use crate::declaration::{Abilities, Declaration, Kind, OptionReader};
use crate::format::{Format, FormatAbilities};
use crate::output::Output;
use crate::{Diagnostic, Writer};

/// What `USING` names: a maker of sources, tables or sinks.
///
/// Of `source`, `table` and `sink`, only those that its [`Abilities`] list are called: first for
/// all sources, then for the tables, and then for the sinks. Each declares its options by asking
/// the [`OptionReader`] for them, and gives `None` only once it has noted there what is wrong. They
/// also serve `wasmhost check`, so they must change nothing.
#[expect(unused_variables, reason = "the defaults name their arguments for the documentation")]
pub trait Connector: Send + Sync + 'static {
    /// The word after `USING`, in lower case.
    fn name(&self) -> &'static str;

    /// What it can be declared as, and how a job must treat it.
    fn abilities(&self) -> Abilities;

    /// Makes the source of a `CREATE SOURCE`.
    fn source(
        &self,
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Source>> {
        None
    }

    /// Makes the table of a `CREATE TABLE`.
    fn table(
        &self,
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Table> {
        None
    }

    /// Makes the sink of a `CREATE SINK`, by way of [`erase`](super::erase).
    fn sink(
        &self,
        output: &Output,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Sink>> {
        None
    }

    /// Columns that `sink` would take. Its options are checked with these if no valid query writes
    /// to it.
    fn placeholder_columns(&self, sink: &Declaration) -> Vec<Field> {
        vec![Field::new("value", DataType::Utf8, true)]
    }

    /// The options that `NAME://host/path` stands for in `--from` or `--to`, if it has such URLs.
    fn url_options<'a>(
        &self,
        kind: Kind,
        host: &'a str,
        path: Option<&'a str>,
    ) -> Option<Vec<(&'static str, &'a str)>> {
        None
    }

    /// The `format` that a sink of `--to` needs for rows of these columns, if it needs one.
    fn default_format(&self, columns: &Schema) -> Option<&'static str> {
        None
    }

    /// Whether Spark has an equal of the option of this name, which is in lower case.
    fn spark_knows(&self, option: &str) -> bool {
        true
    }

    /// Completes what Spark is handed, for a declaration that was made with the same `context`.
    fn hand_over(
        &self,
        declared: &Declaration,
        handover: &mut Handover,
        context: &mut Context,
    ) -> Result<(), Diagnostic> {
        Ok(())
    }
}

/// What the connectors of one job have in common.
#[derive(Default)]
pub struct Context {
    /// The folder that the job's paths are relative to.
    pub base: PathBuf,
    /// The job's name, for services that need to tell jobs apart.
    pub job: String,
    /// Where a sink that prints writes, in place of standard output.
    pub output: Writer,
    /// The sink is made only to check its options, with its [placeholders](Connector::placeholder_columns).
    pub has_placeholders: bool,
    /// The run begins by replacing all that the sink holds, so its new rows need not fit its old ones.
    pub is_replaced: bool,
    formats: Vec<Arc<dyn Format>>,
    shared: Vec<Box<dyn Any + Send>>,
}

impl Context {
    /// For the job called `job`, which may use any of `formats`.
    pub fn new(base: PathBuf, job: String, formats: Vec<Arc<dyn Format>>) -> Self {
        Self { base, job, formats, ..Self::default() }
    }

    /// The formats that `fits` accepts, to [`choose`](crate::format::choose) from.
    pub fn formats(&self, fits: impl Fn(FormatAbilities) -> bool) -> Vec<Arc<dyn Format>> {
        self.formats.iter().filter(|format| fits(format.abilities())).cloned().collect()
    }

    /// The job's one value of type `T`. In it a connector notes what each declaration has claimed,
    /// so that it can refuse two that would collide.
    pub fn shared<T: Any + Default + Send>(&mut self) -> &mut T {
        if !self.shared.iter().any(|value| value.is::<T>()) {
            self.shared.push(Box::new(T::default()));
        }
        let value = self.shared.iter_mut().find_map(|value| value.downcast_mut());
        value.expect("a value of this type was just added")
    }
}

/// A source, a table or a sink as `wasmhost/job/spec.py` reads it. Its options may hold secrets, so
/// it cannot be printed.
#[derive(Default, Serialize)]
pub struct Handover {
    /// What queries call it.
    pub name: String,
    /// Spark's name for its connector or its format.
    pub connector: String,
    /// The name and the type of each column.
    pub columns: Vec<(String, String)>,
    /// Its options as Spark takes them, by their names in lower case.
    pub options: BTreeMap<String, String>,
    /// The absolute path or the URL of its files, if it has files.
    pub path: Option<PathBuf>,
    /// How the oldest file is laid out, if that is CSV.
    pub arrangement: Option<serde_json::Value>,
    /// Whether the job selects the `_metadata` of its files.
    pub has_metadata: bool,
    /// Whether its rows end with [`GROUP_KEY`](crate::output::GROUP_KEY).
    pub is_keyed_by_group: bool,
    /// It needs an `arrangement`, and there is no file yet to show one.
    #[serde(skip)]
    pub lacks_a_file: bool,
}

//! Makes the sources, tables and sinks of one job.

use std::path::Path;

use arrow::datatypes::{Schema, SchemaRef};
use wasmhost_core::Error;
use wasmhost_core::connector::{Context, Handover, Sink, Source, Table};
use wasmhost_core::declaration::{Declaration, OptionReader, OutputMode};
use wasmhost_core::output::Output;
use wasmhost_core::{Diagnostic, Diagnostics, Writer};

use crate::registry::Registry;
use crate::{file, handover, idle_timeout, live};

/// Makes what a job declares, from declarations that [`Registry::resolve`] has seen. It reads
/// options and headers, changes nothing, and notes all that is wrong in the given `diagnostics`.
pub struct Connectors {
    registry: Registry,
    context: Context,
}

impl Connectors {
    /// The job's paths are relative to `base`, and services know it by the name `job`.
    pub fn new(registry: &Registry, base: &Path, job: &str) -> Self {
        let context = Context::new(base.into(), job.into(), registry.formats.clone());
        Self { registry: registry.clone(), context }
    }

    /// Has the sinks that print write to `output`. Without this they discard their rows.
    pub fn printing_to(mut self, output: &Writer) -> Self {
        self.context.output = output.clone();
        self
    }

    /// Makes a source.
    pub fn source(
        &mut self,
        declared: &Declaration,
        diagnostics: &mut Diagnostics,
    ) -> Option<Box<dyn Source>> {
        let connector = diagnostics.check(self.registry.choose(declared))?;
        diagnostics.check(live::check_key(declared));
        make(declared, diagnostics, |options| {
            options.get(idle_timeout::OPTION, idle_timeout::parse);
            connector.source(declared, options, &mut self.context)
        })
    }

    /// Makes a table.
    pub fn table(
        &mut self,
        declared: &Declaration,
        diagnostics: &mut Diagnostics,
    ) -> Option<Table> {
        let connector = diagnostics.check(self.registry.choose(declared))?;
        diagnostics.check(live::check_key(declared));
        make(declared, diagnostics, |it| connector.table(declared, it, &mut self.context))
    }

    /// Fails if a source or a table could not be made for a reason that is not the job's own, such
    /// as an outage.
    pub fn check_inputs(&mut self) -> Result<(), Error> {
        self.context.shared::<Option<Error>>().take().map_or(Ok(()), Err)
    }

    /// Says of the sinks that are made from now on whether all that they hold is about to be replaced.
    pub fn set_replaced(&mut self, is_replaced: bool) {
        self.context.is_replaced = is_replaced;
    }

    /// Makes a sink, once all sources and tables are made.
    pub fn sink(
        &mut self,
        output: &Output,
        diagnostics: &mut Diagnostics,
    ) -> Option<Box<dyn Sink>> {
        let declared = &output.declaration;
        let connector = diagnostics.check(self.registry.choose(declared))?;
        if let Some(column) = &output.mixed_column
            && connector.abilities().is_typed
        {
            let diagnostic = Diagnostic::new(format!(
                "`{column}` must have one type in every INSERT into {declared}"
            ));
            diagnostics.push(diagnostic.at(declared.name.span).help("CAST it where it differs"));
        }
        make(declared, diagnostics, |it| connector.sink(output, it, &mut self.context))
    }

    /// Checks the options of a sink that no valid query writes to.
    pub fn check_unwritten(&self, sink: &Declaration, diagnostics: &mut Diagnostics) {
        let Some(connector) = diagnostics.check(self.registry.choose(sink)) else { return };
        let columns = connector.placeholder_columns(sink);
        let output = Output {
            declaration: sink.clone(),
            is_key: vec![false; columns.len()],
            key: None,
            schema: Schema::new(columns).into(),
            mode: sink.mode.unwrap_or(OutputMode::Append),
            limit: None,
            mixed_column: None,
        };
        let mut apart = self.apart();
        apart.context.has_placeholders = true;
        apart.sink(&output, diagnostics);
    }

    /// For what must claim nothing in the job.
    pub(crate) fn apart(&self) -> Self {
        Self::new(&self.registry, self.base(), "")
    }

    pub(crate) fn base(&self) -> &Path {
        &self.context.base
    }

    /// Describes to Spark a source, a table or a sink that `self` has made with these `columns`.
    pub fn hand_over(
        &mut self,
        declared: &Declaration,
        columns: &Schema,
    ) -> Result<Handover, Diagnostic> {
        handover::check_columns(columns).map_err(|diagnostic| diagnostic.at(declared.name.span))?;
        let mut handover = handover::describe(declared, columns);
        let connector = self.registry.choose(declared)?;
        let completed = connector.hand_over(declared, &mut handover, &mut self.context);
        completed.map(|()| handover).map_err(|diagnostic| diagnostic.at(declared.name.span))
    }

    /// Notes that something other than a source or a table reads all of `folder`.
    pub fn note_read(&mut self, folder: &Path, reader: String) {
        self.context.shared::<file::Claims>().note_read(folder, reader);
    }

    /// Notes that a plugin is granted `folder`, with all that is hidden in it.
    pub fn note_granted(&mut self, folder: &Path, reader: String) {
        self.context.shared::<file::Claims>().note_granted(folder, reader);
    }

    /// Refuses a folder that the job is to write to, if the job would read what it writes there.
    pub fn check_unread(&mut self, folder: &Path) -> Result<(), Diagnostic> {
        self.context.shared::<file::Claims>().check_unread(folder)
    }
}

/// Lets a connector read the options of `declared`. A job must not run without something that it
/// declares, so a connector that gives nothing and no reason is refused too.
fn make<T>(
    declared: &Declaration,
    diagnostics: &mut Diagnostics,
    make: impl FnOnce(&mut OptionReader) -> Option<T>,
) -> Option<T> {
    let made = OptionReader::read(declared, diagnostics, make);
    if made.is_none() && diagnostics.is_empty() {
        let Declaration { connector, name, .. } = declared;
        let diagnostic = Diagnostic::new(format!("`USING {connector}` cannot make {declared}"));
        diagnostics.push(diagnostic.at(name.span).echo_if(true));
    }
    made
}

/// The columns of a source or a table that could not be made, if its declaration alone tells them.
/// With them the queries that read it can still be checked.
pub fn presumed_columns(declared: &Declaration) -> Option<SchemaRef> {
    declared.columns.clone().filter(|_| !declared.is_changelog() && !declared.wants_metadata)
}

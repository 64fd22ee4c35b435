//! The end of a query: its sink, and the columns that that is given.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use wasmhost_core::declaration::{Declaration, Kind, Name, OutputMode};
use wasmhost_core::output::{Output, STANDARD_OUTPUT, delete_field, is_added};
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::cast;
use wasmhost_functions::expr::{Expr, Form};

use super::Planned;
use super::scope::Column;
use crate::job::Job;
use crate::plan::{Plan, SinkId};

impl Plan {
    /// A sink of its own for each bare `SELECT`, under a name that no declared one can have.
    pub(super) fn standard_output(&self) -> Declaration {
        let earlier =
            self.outputs.iter().filter(|output| output.declaration.name.text.starts_with('('));
        let name = Name::new(format!("(select {})", earlier.count() + 1));
        Declaration::new(Kind::Sink, name, Name::new(STANDARD_OUTPUT))
    }

    /// `has_groups` says that the query of `new` ends with an aggregate, and so cares about the mode.
    pub(super) fn add_output(
        &mut self,
        new: Output,
        has_groups: bool,
    ) -> Result<SinkId, Diagnostic> {
        let sink = &new.declaration;
        let Some(id) = self.outputs.position(|old| old.declaration.name == sink.name) else {
            return Ok(self.outputs.push_and_get_key(new));
        };
        let old = &mut self.outputs[id];
        if [old.mode, new.mode].contains(&OutputMode::Complete) {
            let diagnostic =
                Diagnostic::new(format!("{sink} holds one complete table, so it takes one INSERT"));
            return Err(diagnostic.help("give each query a sink of its own"));
        }
        let names = |output: &Output| -> Vec<String> {
            let own = output.schema.fields().iter().filter(|field| !is_added(field));
            own.map(|field| field.name().to_lowercase()).collect()
        };
        if names(old) != names(&new) {
            let diagnostic =
                Diagnostic::new(format!("every INSERT into {sink} must give the same columns"));
            return Err(diagnostic.help(format!("the first gives `{}`", names(old).join("`, `"))));
        }
        let had_groups =
            self.queries.iter().any(|it| it.sink == id && it.graph.aggregates().next().is_some());
        if has_groups && had_groups && old.mode != new.mode {
            let diagnostic = Diagnostic::new(format!(
                "{sink} needs an outputMode, since only some of its aggregates close their groups"
            ));
            return Err(diagnostic.help("set it to 'update'"));
        } else if has_groups || new.mode == OutputMode::Update {
            old.mode = new.mode;
        }
        old.limit = old.limit.take().or(new.limit.clone());
        old.key.take_if(|key| Some(&*key) != new.key.as_ref());
        let mut pairs = old.schema.fields().iter().zip(new.schema.fields());
        if let Some((field, _)) = pairs.find(|(a, b)| a.data_type() != b.data_type()) {
            old.mixed_column = Some(field.name().clone());
        }
        if new.schema.fields().iter().any(|field| **field == delete_field()) {
            old.schema = new.schema;
        }
        Ok(id)
    }
}

/// The columns as a sink takes them: with names that differ, and intervals as text.
pub(super) fn written(columns: Vec<Column>) -> Planned<Vec<(String, Expr)>> {
    let mut seen = HashSet::new();
    let column = |Column { name, term, .. }| {
        if !seen.insert(name.key()) {
            let diagnostic = Diagnostic::new(format!("two columns are called `{name}`"));
            return Err(diagnostic.at(name.span).help("rename one with AS, or join with USING"));
        }
        let expr = match types::is_interval(&term.expr.data_type) {
            true => cast::convert(term.expr.clone(), &DataType::Utf8)
                .map(|text| text.meaning(Form::Widen, [term.expr.logical])),
            false => Ok(term.expr),
        };
        let refusal = |_| {
            Diagnostic::unsupported("writing an interval other than the difference of two times")
        };
        Ok((name.text, expr.map_err(refusal).map_err(|diagnostic| diagnostic.at(name.span))?))
    };
    columns.into_iter().map(column).collect()
}

pub(super) fn find_sink<'a>(job: &'a Job, name: &Name) -> Result<&'a Declaration, Diagnostic> {
    job.declared(Kind::Sink).find(|sink| sink.name.key() == name.key()).ok_or_else(|| {
        let sinks = job.declared(Kind::Sink).map(|sink| sink.name.text.as_str());
        Diagnostic::new(format!("there is no sink `{name}`"))
            .suggest(&name.text, sinks)
            .echo_if(job.has_lost(&name.key()))
    })
}

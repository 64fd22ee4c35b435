//! The end of a query: its sink, the columns that that is given, and in which mode.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use wasmhost_core::declaration::{Declaration, Kind, Name, OutputMode};
use wasmhost_core::output::{GROUP_KEY, Output, STANDARD_OUTPUT};
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::cast;
use wasmhost_functions::expr::{Expr, Form};

use super::Planned;
use super::scope::Column;
use crate::job::Job;
use crate::plan::{Aggregate, Change, Graph, Plan, SinkId};

impl Plan {
    /// A sink of its own for each bare `SELECT`, under a name that no declared one can have.
    pub(super) fn standard_output(&self) -> Declaration {
        let earlier =
            self.outputs.iter().filter(|output| output.declaration.name.text.starts_with('('));
        let name = Name::new(format!("(select {})", earlier.count() + 1));
        Declaration::new(Kind::Sink, name, Name::new(STANDARD_OUTPUT))
    }

    /// `has_groups` says that the query of `new` has an aggregate, and so cares about the mode.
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
            let names = output.schema.fields().iter().map(|field| field.name().to_lowercase());
            names.filter(|name| name != GROUP_KEY).collect()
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
        } else if has_groups {
            old.mode = new.mode;
        }
        let mut pairs = old.schema.fields().iter().zip(new.schema.fields());
        if let Some((field, _)) = pairs.find(|(a, b)| a.data_type() != b.data_type()) {
            old.mixed_column = Some(field.name().clone());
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

/// The sink's mode. The edges from the last aggregates on are then of that kind of change.
pub(super) fn choose_mode(
    sink: &Declaration,
    graph: &mut Graph,
    is_keyed: bool,
) -> Planned<OutputMode> {
    let (ids, aggregates): (Vec<_>, Vec<_>) = graph.last_aggregates().unzip();
    let mode = mode_of(sink, &aggregates, is_keyed)?;
    let origins = ids.into_iter().flat_map(|id| graph.path_from(id)).map(|edge| edge.from);
    let origins = Vec::from_iter(origins);
    for edge in graph.edges.iter_mut().filter(|edge| origins.contains(&edge.from)) {
        edge.change = match mode {
            OutputMode::Append => Change::Append,
            OutputMode::Update => Change::Upsert,
            OutputMode::Complete => Change::Complete,
        };
    }
    Ok(mode)
}

fn mode_of(sink: &Declaration, aggregates: &[&Aggregate], is_keyed: bool) -> Planned<OutputMode> {
    use OutputMode::{Append, Complete, Update};
    let all_close = aggregates.iter().all(|it| it.expiry.is_some());
    let has_sessions = aggregates.iter().any(|it| it.has_sessions);
    let refuse =
        |problem: &str, help: &str| Err(Diagnostic::new(format!("{sink} {problem}")).help(help));
    match sink.mode {
        Some(Complete) if aggregates.is_empty() => refuse(
            "wants a complete table, but this query has no aggregate",
            "remove outputMode, or add GROUP BY",
        ),
        _ if aggregates.is_empty() => Ok(Append),
        None | Some(Append) if all_close => Ok(Append),
        Some(Append) => refuse(
            "only appends, but an aggregate's rows keep changing",
            "set outputMode to 'update' or 'complete', or group by a whole `window(…)` of the \
             very column that has a WATERMARK",
        ),
        Some(Update) if has_sessions => refuse(
            "takes updates, but a session's key changes as it grows",
            "set outputMode to 'append' or 'complete'",
        ),
        Some(mode) => Ok(mode),
        None if is_keyed && !has_sessions => Ok(Update),
        None if aggregates.iter().any(|it| it.expiry.is_some()) => refuse(
            "needs an outputMode, since only some of these aggregates close their groups",
            "set it to 'update' or 'complete'",
        ),
        None => Ok(Complete),
    }
}

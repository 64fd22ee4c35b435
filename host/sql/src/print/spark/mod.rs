//! A query's graph as one statement of Spark's own SQL, for `--master`.
//!
//! In Spark a value that fails takes its whole query with it. So whatever may fail is printed in a form that
//! gives NULL instead, and a *check* has the record kept as rejected before its row goes any further. A call
//! of a plugin is moved into a `LATERAL VIEW explode(…)`, which gives no row if it is refused. For both, every
//! row has one more column, which tells the record that it came from.
//!
//! `graph`, `operators` and `joins` print into a `select`, and `expression` prints logical expressions.
//! `branches` finds the unions, `needs` the columns that are read, and `attempt` and `totals` what may fail.
//! `syntax` writes names, types, literals and operators, and `support` names what Spark is not given.
//! The `printer` holds what they share for one query.
//!
//! The Python package supplies these names:
//!
//! | Name | Is |
//! |---|---|
//! | `wasmhost_source_0`, `wasmhost_table_0` | Their columns, and then `wasmhost_record` |
//! | `wasmhost_f(…)` | The plugin function `f`, which raises an error if it refuses |
//! | `wasmhost_each_f(site, record, …)` | An array of its result, or none if it rejects `record` |
//! | `wasmhost_keep(site, record, reason)` | True, unless there is a `record` to reject |
//! | `wasmhost_try(value)` | NULL if that fails |

mod attempt;
mod branches;
mod expression;
mod graph;
mod joins;
mod needs;
mod operators;
mod printer;
mod select;
mod support;
mod syntax;
mod totals;

use sha2::{Digest, Sha256};
use wasmhost_core::Diagnostics;
use wasmhost_core::declaration::Kind;

use self::printer::Printer;
pub use self::printer::{DistinctView, not_on_spark};
pub use self::syntax::{name as quoted_name, string as quoted_text, type_name};
use crate::bind::Planned;
use crate::job::{Job, Statement, Target};
use crate::plan::{Origin, Plan, Query, QueryId, SinkId, SourceId};

/// One query, for Spark.
#[derive(Debug)]
pub struct Translation {
    /// It gives the columns of its output, and then the record.
    pub sql: String,
    /// The views that it reads, each after those that it reads itself.
    pub distinct: Vec<DistinctView>,
    /// Those two for a state from a checkpoint of format 1, where an aggregate that fails stops the job.
    pub of_format_1: (String, Vec<DistinctView>),
    /// Where its rows go.
    pub sink: SinkId,
    /// The sources that it reads, in the order that Spark numbers them.
    pub sources: Vec<SourceId>,
    /// If it keeps a state, a hash of its text and of its views'.
    pub state: Option<String>,
}

impl Plan {
    /// Each query of `job`, which this is the plan of. Those that Spark cannot run are noted in
    /// `diagnostics`, and left out.
    pub fn translate(&self, job: &Job, diagnostics: &mut Diagnostics) -> Vec<Translation> {
        let statements = job.statements.iter().filter(|it| !matches!(it.target, Target::View(..)));
        let translate = |(at, statement): (usize, &Statement)| {
            let translation = self.translate_one(job, at.into(), statement);
            diagnostics.check(translation.map_err(|diagnostic| diagnostic.at(statement.span)))
        };
        statements.enumerate().filter_map(translate).collect()
    }

    fn translate_one(&self, job: &Job, id: QueryId, statement: &Statement) -> Planned<Translation> {
        let query = &self.queries[id];
        if self.queries[..id].iter().any(|earlier| earlier.sink == query.sink) {
            let diagnostic = not_on_spark("a second INSERT into one sink");
            return Err(
                diagnostic.help("unite the queries with UNION ALL, or give each its own sink")
            );
        }
        if let Some(key) = self.outputs[query.sink].declaration.primary_key.first() {
            return Err(not_on_spark("a sink's PRIMARY KEY").at(key.span));
        }
        support::check(self, &query.graph)?;
        check_metadata(job, query)?;
        let [mut printer, mut plain] = [true, false].map(|it| Printer::new(self, query, it));
        let (sql, of_format_1) = (printer.query()?, (plain.query()?, plain.distinct));
        let state = query.state.as_ref().map(|_| text_hash(job, statement, query));
        Ok(Translation {
            sql,
            distinct: printer.distinct,
            of_format_1,
            sink: query.sink,
            sources: printer.sources,
            state,
        })
    }
}

/// Of a query and its views. A checkpoint on Spark has it, to refuse any edit.
fn text_hash(job: &Job, statement: &Statement, query: &Query) -> String {
    let mut hash = Sha256::new_with_prefix(statement.query.to_string());
    for view in &query.views {
        for Statement { target, query, .. } in &job.statements {
            if let Target::View(name, watermark) = target
                && name.key() == *view
            {
                hash.update(format!("; {query}"));
                watermark.iter().for_each(|it| hash.update(it.column.key()));
            }
        }
    }
    format!("{:x}", hash.finalize())
}

/// A Kafka source has `_metadata` after its declared columns.
fn check_metadata(job: &Job, query: &Query) -> Planned<()> {
    for edge in &query.graph.edges {
        if let Origin::Source(source) = edge.from
            && let Some(declared) = job.declared(Kind::Source).nth(source.index())
            && let Some(columns) = &declared.columns
            && declared.abilities.has_messages
            && edge.used_columns().get(columns.fields().len()) == Some(&true)
        {
            let help = "leave out the columns and `format`, and parse `value` in the query";
            return Err(not_on_spark("`_metadata` of a Kafka source").help(help));
        }
    }
    Ok(())
}

//! A checked query as one statement of Spark's own SQL, for `--master`.
//!
//! In Spark a value that fails takes its whole query with it. So each call of a plugin, and each
//! cast or division, is moved into a `LATERAL VIEW explode(…)` of its own, which gives one row if
//! it succeeds, and otherwise gives none and has the record kept as rejected. For that, every
//! SELECT is given one more column, which tells the record that its row came from.
//!
//! `query` spells out views and walks their clauses, `scope` holds the lateral views of one SELECT,
//! `expression` finds what belongs in them, and `syntax` writes names, types and literals.
//!
//! The Python package supplies these names:
//!
//! | Name | Is |
//! |---|---|
//! | `wasmhost_source_0`, `wasmhost_table_0` | Their columns, and then `wasmhost_record` |
//! | `wasmhost_f(…)` | The plugin function `f`, which raises an error if it refuses |
//! | `wasmhost_each_f(site, record, …)` | An array of its result, or none if it rejects `record` |
//! | `wasmhost_keep(site, record, reason)` | True, unless there is a `record` to reject |

mod expression;
mod query;
mod scope;
mod syntax;

use sha2::{Digest, Sha256};
use wasmhost_core::declaration::Kind;
use wasmhost_core::{Diagnostic, Diagnostics};

use self::query::Translator;
use crate::bind::Planned;
use crate::job::{Job, Statement, Target};
use crate::plan::{Operator, Origin, Plan, Query};
pub use syntax::type_name;

/// One query, for Spark.
#[derive(Debug)]
pub struct Translation {
    /// It gives the columns of its output, and then the record.
    pub sql: String,
    /// The place of its sink in [`Plan::outputs`].
    pub output: usize,
    /// The places of the sources that it reads, in the order that Spark numbers them.
    pub sources: Vec<usize>,
    /// If it keeps a state, a hash of its text and of its views'.
    pub state: Option<String>,
}

/// Refuses by name what Spark cannot do in the same way.
pub fn not_on_spark(what: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("{what} is not supported with --master"))
}

impl Plan {
    /// Each query of `job`, which this is the plan of. Those that Spark cannot run are noted in
    /// `diagnostics`, and left out.
    pub fn translate(&self, job: &Job, diagnostics: &mut Diagnostics) -> Vec<Translation> {
        let statements = job.statements.iter().filter(|it| !matches!(it.target, Target::View(..)));
        let translate = |(at, statement): (usize, &Statement)| {
            let translation = self.translate_one(job, at, statement);
            diagnostics.check(translation.map_err(|diagnostic| diagnostic.at(statement.span)))
        };
        statements.enumerate().filter_map(translate).collect()
    }

    fn translate_one(&self, job: &Job, at: usize, statement: &Statement) -> Planned<Translation> {
        let query = &self.queries[at];
        if self.queries[..at].iter().any(|earlier| earlier.output == query.output) {
            let diagnostic = not_on_spark("a second INSERT into one sink");
            return Err(
                diagnostic.help("unite the queries with UNION ALL, or give each its own sink")
            );
        }
        check_states(query)?;
        check_metadata(job, query)?;
        let mut translator = Translator::new(job, self, query);
        let sql = translator.query(&statement.query)?.sql;
        let text = format!("{}{}", statement.query, translator.views);
        let state = query.state.as_ref().map(|_| format!("{:x}", Sha256::digest(text)));
        Ok(Translation { sql, output: query.output, sources: translator.sources, state })
    }
}

fn check_states(query: &Query) -> Planned<()> {
    let (graph, aggregates) = (&query.graph, query.graph.aggregates().count());
    if graph.operators.values().any(|it| matches!(it, Operator::Distinct(_))) {
        return Err(not_on_spark("DISTINCT on a stream"));
    } else if aggregates > graph.last_aggregates().count() {
        return Err(not_on_spark("an aggregate over an aggregate"));
    } else if aggregates > 1 {
        return Err(not_on_spark("a UNION of aggregates").help("give each its own sink"));
    }
    Ok(())
}

/// A Kafka source has `_metadata` after its declared columns.
fn check_metadata(job: &Job, query: &Query) -> Planned<()> {
    for edge in &query.graph.edges {
        if let Origin::Source(source) = edge.from
            && let Some(declared) = job.declared(Kind::Source).nth(source)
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

//! What a request for a rebuild comes to in a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use wasmhost_core::connector::{Condition, Sink};
use wasmhost_core::{Diagnostic, Error, Result};
use wasmhost_sql::plan::{Plan, QueryId, SinkId};

use super::Request;
use super::condition::Where;

pub struct Scope {
    pub queries: Vec<QueryId>,
    /// The sinks whose rows are replaced: all of them, or those that meet a condition.
    pub replaced: BTreeMap<SinkId, Option<Arc<Where>>>,
    allows_gap: bool,
}

impl Scope {
    pub fn new(plan: &Plan, request: &Request) -> Result<Self> {
        let sinks = request.sink_names();
        let names = || plan.queries.iter().map(|query| query.sink_name.as_str());
        if let Some(sink) = sinks.iter().find(|sink| names().all(|name| name != *sink)) {
            let problem = Diagnostic::new(format!("the job has no query for a sink `{sink}`"));
            return Err(problem.suggest(sink, names()).into());
        }
        let queries = plan.queries.keys().filter(|id| sinks.contains(&plan.queries[*id].sink_name));
        let (queries, mut replaced) = (Vec::from_iter(queries), BTreeMap::new());
        for sink in queries.iter().map(|query| plan.queries[*query].sink) {
            let output = &plan.outputs[sink];
            if output.declaration.abilities.is_durable && !request.keeps_output {
                let condition = request.condition.as_ref().map(|text| Where::new(text, output));
                replaced.insert(sink, condition.transpose()?.map(Arc::new));
            }
        }
        if replaced.is_empty() && queries.iter().all(|query| plan.queries[*query].state.is_none()) {
            let problem =
                "there is nothing to rebuild: no state is kept, and no output is replaced";
            return Err(Diagnostic::new(problem).into());
        }
        Ok(Self { queries, replaced, allows_gap: request.allows_gap })
    }

    /// Says of each sink what would be replaced, unless one cannot be.
    pub fn survey<'a>(
        &self,
        plan: &Plan,
        sinks: impl Iterator<Item = (SinkId, &'a mut Box<dyn Sink>)>,
    ) -> Result<Vec<String>> {
        let sinks = sinks.filter_map(|(id, sink)| Some((id, sink, self.replaced.get(&id)?)));
        let each = sinks.map(|(id, sink, condition)| {
            let declared = &plan.outputs[id].declaration;
            match self.old_rows(&mut **sink, condition.as_deref().map(|it| it as &dyn Condition)) {
                Ok(old) => Ok(format!("{} of {declared}", old.as_deref().unwrap_or("nothing"))),
                Err(Error::Unusable(mut all)) => {
                    for Diagnostic { message, .. } in &mut all {
                        *message = format!("cannot rebuild {declared}: {message}");
                    }
                    Err(Error::Unusable(all))
                }
                Err(other) => Err(other),
            }
        });
        each.collect()
    }

    fn old_rows(
        &self,
        sink: &mut dyn Sink,
        condition: Option<&dyn Condition>,
    ) -> Result<Option<String>> {
        let old = sink.to_replace(condition)?;
        if !self.allows_gap
            && let Some(cause) = sink.gap(condition)?
        {
            let problem = format!("readers would miss rows for a moment, since {cause}");
            let help = "pause its readers and pass --allow-gap; or write a Delta table, \
                        which is replaced in one commit";
            return Err(Diagnostic::new(problem).help(help).into());
        }
        Ok(old)
    }
}

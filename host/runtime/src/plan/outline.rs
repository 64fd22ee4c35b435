//! A plan in words, for `wasmhost check` and the status page. It holds no option's value.

use wasmhost_core::declaration::OutputMode;
use wasmhost_core::declaration::secrets::mask_credentials;
use wasmhost_core::types;

use super::{Input, Origin, Plan, Query};
use crate::operators::join::JoinKind;
use crate::operators::pipeline::{Operation, Step};

/// One query.
#[derive(Debug, Clone)]
pub struct Outline {
    /// The place of its sink in [`Plan::outputs`].
    pub output: usize,
    /// That sink's name, and the word after its `USING`.
    pub sink: (String, String),
    /// Which rows the sink is given.
    pub mode: OutputMode,
    /// One for each time that it reads a source.
    pub ways: Vec<Way>,
    /// The name and the type of each column that it gives.
    pub columns: Vec<(String, String)>,
    /// Each thing that it keeps from batch to batch, and for how long.
    pub states: Vec<String>,
}

/// The way from a source to the sink.
#[derive(Debug, Clone)]
pub struct Way {
    /// The source's place among those that are declared, and its name.
    pub source: (usize, String),
    /// What is done on the way, in order. A built-in function is not a step of its own.
    pub steps: Vec<String>,
}

impl Plan {
    /// Each query, in order.
    pub fn outline(&self) -> Vec<Outline> {
        let outline = |query: &Query| {
            let output = &self.outputs[query.output];
            let fields = output
                .schema
                .fields()
                .iter()
                .filter(|it| it.name() != wasmhost_core::output::GROUP_KEY);
            Outline {
                output: query.output,
                sink: (output.declaration.name.text.clone(), output.declaration.connector.key()),
                mode: output.mode,
                ways: query.inputs.iter().filter_map(|input| self.way(query, input)).collect(),
                columns: fields
                    .map(|it| (it.name().clone(), types::name(it.data_type())))
                    .collect(),
                states: states(query),
            }
        };
        self.queries.iter().map(outline).collect()
    }

    fn way(&self, query: &Query, input: &Input) -> Option<Way> {
        let Origin::Source(source) = input.origin else { return None };
        let mut steps = self.steps(query, &input.pipeline.steps);
        if let Some(grouping) = input.aggregate.map(|place| &query.groupings[place]) {
            let keys = grouping.aggregate.key_fingerprints();
            steps.push(if keys.is_empty() {
                "aggregate".into()
            } else {
                format!("group by {keys}")
            });
            steps.extend(self.steps(query, &grouping.pipeline.steps));
        }
        Some(Way { source: (source, self.sources[source].text.clone()), steps })
    }

    fn steps(&self, query: &Query, steps: &[Step]) -> Vec<String> {
        let mut lines = Vec::new();
        for Step { operation, .. } in steps {
            if let Operation::Compute(_, expr) | Operation::Filter(expr, _) = operation {
                lines.extend(expr.callees().iter().map(|it| format!("call {}", it.name)));
            }
            lines.push(match operation {
                Operation::Compute(..) => continue,
                Operation::Filter(_, purpose) => mask_credentials(purpose).into_owned(),
                Operation::Explode { noun, .. } => format!("take each {noun}"),
                Operation::Join(join) => {
                    let kind = match join.kind {
                        JoinKind::Inner => "join",
                        JoinKind::Left => "left join",
                        JoinKind::Semi => "semi join",
                        JoinKind::Anti => "anti join",
                    };
                    format!("{kind} table {}", self.tables[self.lookups[join.lookup].table])
                }
                Operation::Scan(scan) => format!("scan {}", scan.call.fingerprint),
                Operation::Distinct(_) => "drop repeats".into(),
                Operation::WatermarkAssigner(clock) => {
                    let timer = query.timers.iter().find(|timer| timer.clock == clock.number);
                    let Some(timer) = timer else { continue };
                    format!("move the watermark by {}", timer.name)
                }
                Operation::StreamJoin(join, _) => {
                    format!("{}join {}", if join.is_outer { "left " } else { "" }, join.title)
                }
                Operation::Union(branches) => {
                    let each = branches.iter().map(|it| self.steps(query, it).join(", then "));
                    format!("unite ({})", each.collect::<Vec<_>>().join(") and ("))
                }
                Operation::Sort(sort) => match sort.limit {
                    _ if sort.distinct => "drop repeats".into(),
                    Some(limit) => format!("sort, and keep {limit}"),
                    None => "sort".into(),
                },
            });
        }
        lines.dedup();
        lines
    }
}

fn states(query: &Query) -> Vec<String> {
    let mut lines = Vec::new();
    let pipelines = query.inputs.iter().map(|input| &input.pipeline);
    for Step { operation, .. } in pipelines.flat_map(|pipeline| &pipeline.steps) {
        let line = match operation {
            Operation::Scan(scan) => {
                format!("{} for each key, until the plugin drops it", scan.call.description())
            }
            Operation::Distinct(distinct) => distinct.fingerprint.clone(),
            Operation::StreamJoin(join, _) => {
                format!("the rows of {} in memory, until the watermark passes them", join.title)
            }
            _ => continue,
        };
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines.extend(query.groupings.iter().map(|grouping| grouping.aggregate.outline()));
    lines
}

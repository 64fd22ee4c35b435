//! A query on the status page: a tree that has its sources on the left and its sink on the right.

use chrono::DateTime;
use maud::{Markup, html};
use wasmhost_engine::monitor::{OperatorReadings, Readings};
use wasmhost_engine::{Branch, Node, Outline, counted};

use crate::figures::{Lag, count};

/// `place` is that of the query in its job.
pub fn graph(place: usize, query: &Outline, readings: &Readings) -> Markup {
    let Outline { sink, sink_name, connector, mode, branches, .. } = query;
    let rows = readings.sinks.get(sink.index()).map_or(0, |(_, rows)| *rows);
    let operators = readings.operators.get(place).map_or(&[][..], Vec::as_slice);
    html! {
        div .graph {
            (Drawing { readings, operators }.inputs(branches))
            div .node .end {
                b { (sink_name) }
                small { (connector) ", " (mode) ", " (counted(count(rows), "row")) }
            }
        }
    }
}

struct Drawing<'a> {
    readings: &'a Readings,
    operators: &'a [OperatorReadings],
}

impl Drawing<'_> {
    fn inputs(&self, branches: &[Branch]) -> Markup {
        html! {
            div .inputs .several[branches.len() > 1] {
                @for Branch { from, steps } in branches {
                    div .branch {
                        (self.node(from))
                        div .edge { @for step in steps { small { (without_texts(step)) } } }
                    }
                }
            }
        }
    }

    fn node(&self, node: &Node) -> Markup {
        match node {
            Node::Source(id, name) => {
                let source = self.readings.sources.get(id.index());
                let lag = Lag::sum(source.and_then(|it| it.backlog)).text();
                html! {
                    div .node .end {
                        b { (name) }
                        small { (counted(count(source.map_or(0, |it| it.records)), "record")) }
                        @if let Some(lag) = lag { small { (lag) " behind" } }
                    }
                }
            }
            Node::Operator { place, action, inputs } => {
                let OperatorReadings { rows, entries, watermark } =
                    self.operators.get(*place).copied().unwrap_or_default();
                html! {
                    (self.inputs(inputs))
                    div .node {
                        span { (without_texts(action)) }
                        small { (counted(count(rows), "row")) " in" }
                        @if let Some(entries) = entries { small { (count(entries)) " in its state" } }
                        @if let Some(time) = watermark.and_then(DateTime::from_timestamp_micros) {
                            small { "watermark " time { (time.format("%F %T")) } }
                        }
                    }
                }
            }
        }
    }
}

/// Text in a query may be a secret, such as the salt of a hash, or a person's name.
fn without_texts(step: &str) -> String {
    match (step.split_once(['\'', '"']), step.rsplit_once(['\'', '"'])) {
        (Some((before, _)), Some((_, after))) => format!("{before}'…'{after}"),
        _ => step.into(),
    }
}

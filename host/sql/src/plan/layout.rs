//! What a plan's checkpoint depends on.

use wasmhost_core::output::STANDARD_OUTPUT;
use wasmhost_state::{Layout, QueryLayout, QueryText};

use super::{Plan, SourceId};

impl Plan {
    /// What it reads, writes and keeps.
    pub fn layout(&self) -> Layout {
        let mut layout = Layout::default();
        let name = |source: SourceId| self.sources[source].key();
        for query in &self.queries {
            let output = &self.outputs[query.sink];
            let connector = output.declaration.connector.key();
            if connector != STANDARD_OUTPUT {
                let sink = format!("{connector} with outputMode {}", output.mode);
                layout.sinks.insert(output.declaration.name.key(), sink);
            }
            layout.sources.extend(query.sources().map(name));
            layout.texts.push(QueryText {
                sink: query.sink_name.clone(),
                hash: query.text_hash.clone(),
                state: query.state.clone(),
                sources: query.sources().map(name).collect(),
            });
            let Some(state) = &query.state else { continue };
            let watermarks = query.watermarks.iter().map(|it| (it.name.clone(), name(it.source)));
            let own = QueryLayout {
                sources: query.sources().map(name).collect(),
                watermarks: watermarks.collect(),
                stores: query.graph.stores(),
            };
            layout.queries.insert(state.clone(), own);
        }
        layout
    }
}

//! Finds where two versions of a plugin differ on the same records, with [`Engine::diff`].

use std::path::Path;

use typed_index_collections::TiSlice;
pub use wasmhost_connectors::to_json;
use wasmhost_core::Result;
use wasmhost_core::connector::Source;
use wasmhost_core::control::Control;
use wasmhost_core::declaration::Kind;
use wasmhost_runtime::plugins::PluginFile;
use wasmhost_runtime::run::Connections;
use wasmhost_runtime::run::diff::diff;
pub use wasmhost_runtime::run::diff::{Comparison, Difference, Outcome, Scope};
use wasmhost_sandbox::Wasm;
pub use wasmhost_sql::plan::FIRST_SELECT;
use wasmhost_sql::plan::{Plan, SourceId};

use crate::draft::Draft;
use crate::engine::Engine;
use crate::job::Job;
use crate::job_thread::on_job_thread;
use crate::loader::Loader;
use crate::plugins;

impl Engine {
    /// Runs the queries of `job` with the `old` and the `new` version of a plugin, within `scope`,
    /// and tells `report` of each difference. Its sinks and its checkpoint are left alone.
    pub fn diff(
        &self,
        job: &Job,
        [old, new]: [&Path; 2],
        scope: Scope,
        control: &Control,
        mut report: impl FnMut(Difference) -> Result<()> + Send,
    ) -> Result<Comparison> {
        on_job_thread(|| {
            let (old_plan, old) = side(self, job, old, TiSlice::from_ref(&[]))?;
            let (new_plan, new) = side(self, job, new, &old.sources)?;
            let sides = [(&old_plan, old), (&new_plan, new)];
            diff(sides, scope, control, &mut report)
        })
    }
}

/// The job with `this` version, which takes the place, the settings and the grants of any plugin
/// there that has one of its functions. Standard input has one header, so it gets the columns of
/// `other_sources`.
fn side(
    engine: &Engine,
    job: &Job,
    this: &Path,
    other_sources: &TiSlice<SourceId, Box<dyn Source>>,
) -> Result<(Plan, Connections)> {
    let mut draft = Draft::parse(engine, job)?;
    draft.checkpoint = None;
    let sources = draft.script.declarations.iter_mut().filter(|it| it.kind == Kind::Source);
    for (source, other) in sources.zip(other_sources) {
        if source.abilities.reads_stdin {
            source.columns.get_or_insert_with(|| other.schema());
        }
    }
    let (mut file, wasm) = plugins::undeclared(engine, this)?;
    let loader = Loader::new(engine, job.options.limits);
    let mut files = draft.plugin_files()?;
    let load = |path: &Path, wasm: &Wasm, like: &PluginFile| {
        loader.load(path, wasm, like.settings.clone(), like.grants.clone())
    };
    // Only its functions tell whose place it takes, and it may need that one's settings and grants to start.
    let configured = files.iter().find_map(|(other, _)| load(this, &wasm, other).ok());
    let version = configured.map_or_else(|| load(this, &wasm, &file), Ok)?;
    let is_replaced = |(file, wasm): &mut (PluginFile, Wasm)| {
        load(&file.path, wasm, file)
            .is_ok_and(|it| it.functions().iter().any(|it| version.function(&it.name).is_some()))
    };
    for (replaced, _) in files.extract_if(.., is_replaced) {
        file.settings = replaced.settings;
        file.grants = replaced.grants;
    }
    files.insert(0, (file, wasm));
    draft.connect(Ok(files))
}

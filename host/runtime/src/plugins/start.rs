//! Chooses the version of each plugin that a run begins with.
//!
//! If a file has changed since the last run, this run begins with the version in the checkpoint,
//! and the file's is swapped in like any other. So a version that would have been refused a moment
//! before a restart does not get in through it.

use std::path::Path;
use std::sync::{Arc, Mutex};

use tracing::warn;
use wasmhost_core::{Diagnostic, Diagnostics, Result};
use wasmhost_sandbox::{Direction, Function, Plugin, Wasm};
use wasmhost_sql::plan::Plan;
use wasmhost_state::Snapshot;

use super::{
    Load, PluginFile, PluginSlot, Plugins, Recent, Starting, check_signatures, check_states,
};

/// What a run makes of the versions in its checkpoint.
#[derive(Clone, Copy)]
pub enum Past<'a> {
    /// Each file runs as it is.
    Ignored,
    /// It begins with them, unless a file brings new signatures.
    Consulted(&'a Path),
    /// It begins with them wherever it can, as a rollback must.
    Kept(&'a Path),
    /// As `Consulted`, but the file of this name may begin although it was refused.
    Promoting(&'a Path, &'a Path),
    /// Each file runs unless it was refused, since no record will come to try it on.
    Outdated(&'a Path),
}

struct Choice {
    file: PluginFile,
    key: String,
    wasm: Wasm,
    is_refused: bool,
    /// The version that ran last, if the file holds another and that one is to begin.
    kept: Option<(Wasm, Plugin)>,
    /// Why that version does not load now, if it does not.
    kept_fault: Option<String>,
}

/// Loads the `files`, each with what it holds now, and has `plan` make the job's plan with them.
pub fn start(
    files: Vec<(PluginFile, Wasm)>,
    load: &Load,
    past: Past,
    mut plan: impl FnMut(&[Plugin]) -> Result<Plan>,
) -> Result<(Plan, Plugins)> {
    // Whatever is wrong with the checkpoint is reported when it is opened for the run.
    let history = match past {
        Past::Ignored => None,
        Past::Consulted(folder)
        | Past::Kept(folder)
        | Past::Outdated(folder)
        | Past::Promoting(folder, _) => Snapshot::open(folder).ok(),
    };
    let names: Vec<_> = files.iter().map(|(file, _)| file.name.clone()).collect();
    let choose = |(file, wasm)| Choice::new(file, wasm, &names, history.as_ref(), load);
    let mut choices: Vec<_> = files.into_iter().map(choose).collect();
    if let Past::Outdated(_) = past {
        choices.iter_mut().filter(|it| !it.is_refused).for_each(|choice| choice.kept = None);
    }
    if let Past::Promoting(_, name) = past {
        let is_named = |it: &&mut Choice| Path::new(&it.file.name).file_name() == name.file_name();
        choices.iter_mut().filter(is_named).for_each(|choice| choice.kept_fault = None);
    }

    let mut attempt = |choices: &[Choice]| {
        let mut diagnostics = Diagnostics::default();
        let plugins = choices.iter().filter_map(|choice| diagnostics.check(choice.plugin(load)));
        let plugins: Vec<_> = plugins.collect();
        diagnostics.finish()?;
        Ok((plan(&plugins)?, plugins))
    };
    // The job may have been changed to need what only some of the files have. As few as will do
    // are taken. If none will, the mistakes are those of the files.
    let mut planned: Result<_> = attempt(&choices);
    let changed: Vec<_> = (0..choices.len()).filter(|at| choices[*at].kept.is_some()).collect();
    for files in subsets(&changed) {
        if planned.is_ok() {
            break;
        }
        let kept: Vec<_> = files.iter().map(|at| choices[*at].kept.take()).collect();
        planned = attempt(&choices);
        if planned.is_err() {
            files.iter().zip(kept).for_each(|(at, kept)| choices[*at].kept = kept);
        }
    }
    let mut planned = planned?;
    for index in 0..choices.len() {
        if !matches!(past, Past::Kept(_))
            && choices[index].is_retyped(&uses(&planned.0, index), load)
        {
            let kept = choices[index].kept.take();
            match attempt(&choices) {
                Ok(retyped) => planned = retyped,
                Err(_) => choices[index].kept = kept,
            }
        }
    }

    let (plan, plugins) = planned;
    let starting = choices.into_iter().zip(plugins).enumerate();
    let starting =
        starting.map(|(at, (choice, plugin))| choice.begin(plugin, uses(&plan, at), load));
    let plugins = Plugins(starting.collect());
    Ok((plan, plugins))
}

/// The subsets that are not empty, the smallest first. Past six items, only each alone and all.
fn subsets(items: &[usize]) -> Vec<Vec<usize>> {
    if items.len() > 6 {
        return items.iter().map(|item| vec![*item]).chain([items.to_vec()]).collect();
    }
    let members = |mask: usize| {
        (0..items.len()).filter(|at| mask >> at & 1 == 1).map(|at| items[at]).collect()
    };
    let mut subsets: Vec<Vec<_>> = (1..1 << items.len()).map(members).collect();
    subsets.sort_by_key(Vec::len);
    subsets
}

fn uses(plan: &Plan, plugin: usize) -> Vec<Function> {
    let used = plan.uses.iter().filter(|used| used.plugin == plugin);
    used.map(|used| Function::clone(&used.function)).collect()
}

impl Choice {
    fn new(
        file: PluginFile,
        wasm: Wasm,
        names: &[String],
        history: Option<&Snapshot>,
        load: &Load,
    ) -> Self {
        // The way to a file depends on where the job is started from, so it counts only if it must.
        let own = Path::new(&file.name).file_name();
        let is_unique = names.iter().filter(|name| Path::new(name).file_name() == own).count() == 1;
        let key = match own {
            Some(own) if is_unique => own.display().to_string(),
            _ => file.name.clone(),
        };

        // An edit to the job's text always takes effect.
        let history = if file.provider.is_in_job() { None } else { history };
        let refused = history.and_then(|history| history.refusals(&key).ok());
        let is_refused = refused.is_some_and(|refused| refused.contains_key(wasm.sha256()));
        let kept = history
            .and_then(|history| history.last_component(&key))
            .filter(|kept| kept.sha256() != wasm.sha256() && file.check_pin(kept).is_ok())
            .map(|kept| load(&file, &kept).map(|plugin| (kept, plugin)));
        let kept_fault = kept.as_ref().and_then(|kept| kept.as_ref().err().cloned());
        if !is_refused && let Some(cause) = &kept_fault {
            warn!("the last version of {} no longer loads, so its file runs: {cause}", file.name);
        }
        Self { file, key, wasm, is_refused, kept: kept.and_then(Result::ok), kept_fault }
    }

    fn plugin(&self, load: &Load) -> Result<Plugin, Diagnostic> {
        if let Some((_, plugin)) = &self.kept {
            return Ok(plugin.clone());
        }
        if self.is_refused
            && let Some(cause) = &self.kept_fault
        {
            let diagnostic = Diagnostic::new(format!(
                "plugin {} was refused, and the version before it no longer loads: {cause}",
                self.file.name
            ));
            return Err(diagnostic
                .at(self.file.span)
                .help("mend either, or use `wasmhost plugin promote`"));
        }
        self.file.check_pin(&self.wasm)?;
        load(&self.file, &self.wasm).map_err(|cause| {
            Diagnostic::new(format!("cannot load plugin {}: {cause}", self.file.name))
                .at(self.file.span)
        })
    }

    /// Whether the file brings new signatures. No swap can, so a restart is the way to change them.
    fn is_retyped(&self, uses: &[Function], load: &Load) -> bool {
        let Some((_, kept)) = &self.kept else { return false };
        let is_open = !self.is_refused && self.file.pin.is_none();
        is_open
            && load(&self.file, &self.wasm).is_ok_and(|new| {
                check_states(uses, kept, &new, Direction::Forward).is_ok()
                    && check_signatures(uses, &new).is_err()
            })
    }

    fn begin(self, plugin: Plugin, uses: Vec<Function>, load: &Load) -> Starting {
        let Self { file, key, wasm, kept, .. } = self;
        let running = Mutex::new(plugin);
        let load = load.clone();
        let slot = Arc::new(PluginSlot {
            file,
            key,
            uses,
            load,
            running,
            refused: Mutex::default(),
            recent: Recent::default(),
            rejects_many: false.into(),
            shadow: Mutex::default(),
        });
        match kept {
            Some((running, _)) => Starting { slot, running, other: Some(wasm) },
            None => Starting { slot, running: wasm, other: None },
        }
    }
}

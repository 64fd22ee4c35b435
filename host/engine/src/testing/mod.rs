//! Runs a job on sample files, with no service and no checkpoint, with [`Engine::run_on_samples`].
//!
//! Its sources and tables get `stand_ins`, and its sinks a `capture` of their rows.

mod capture;
mod stand_ins;

use std::collections::BTreeMap;
use std::path::Path;

use wasmhost_core::control::Control;
use wasmhost_core::scratch::ScratchFolder;
use wasmhost_core::{Diagnostic, Result, Writer};
use wasmhost_runtime::run;

pub(crate) use self::capture::Capture;
use self::capture::Lines;
use crate::draft::Draft;
use crate::engine::Engine;
use crate::job::Job;
use crate::job_thread::on_job_thread;

/// What a job has made of its samples. Each row is a JSON object.
#[derive(Debug)]
pub struct Results {
    /// What each sink holds in the end, by its name. Of a row that changes, that is its last version.
    pub sinks: BTreeMap<String, Vec<String>>,
    /// As a checkpoint would keep them.
    pub rejected: Vec<String>,
}

impl Engine {
    /// Runs `job` until it is drained. A file in `samples` that has the name of a source or a table stands in
    /// for that.
    pub fn run_on_samples(&self, job: &Job, samples: &Path) -> Result<Results> {
        on_job_thread(|| {
            let mut draft = Draft::parse_without_services(self, job)?;
            let empty = ScratchFolder::new()?;
            stand_ins::place(&mut draft, &self.registry, samples, empty.path())?;
            let (plan, mut connections, mut settings) = draft.assemble()?;
            let rejected = Lines::default();
            (connections.rejected, settings.once) = (Writer::new(rejected.clone()), true);
            let summary = run::run(&plan, connections, &settings, &Control::default())?;
            if summary.refused_files > 0 {
                return Err(Diagnostic::new("a sample could not be read").into());
            }
            let sinks = draft.captures.iter().flatten().map(|it| (it.name.clone(), it.rows()));
            Ok(Results { sinks: sinks.collect(), rejected: rejected.all() })
        })
    }
}

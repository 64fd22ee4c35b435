//! A job that is ready to run, and one that is running.

use std::panic::resume_unwind;
use std::path::Path;
use std::thread::JoinHandle;

use wasmhost_core::Result;
use wasmhost_core::control::Control;
use wasmhost_core::monitor::Readings;
use wasmhost_runtime::retry::{Outcome, Request};
use wasmhost_runtime::run::{self, Connections, Fit, Settings, Summary};
use wasmhost_sandbox::Grants;
use wasmhost_sql::Outline;
use wasmhost_sql::plan::Plan;
use wasmhost_state::is_in_use;

use crate::draft::Draft;
use crate::engine::Engine;
use crate::job::Job;
use crate::job_thread::{self, Deep, on_job_thread};

/// A job that is planned, with its plugins loaded. It has not yet claimed or changed anything.
pub struct Prepared {
    plan: Deep<Plan>,
    connections: Connections,
    settings: Settings,
    reads_stdin: bool,
}

/// A job on a thread of its own. Dropping this leaves the job running.
#[must_use = "nothing else can stop the job, or tell why it failed"]
pub struct Running {
    control: Control,
    thread: JoinHandle<Result<Summary>>,
}

impl Engine {
    /// Parses and plans `job`, loads its plugins and makes its connectors.
    ///
    /// All that is wrong with it comes in one [`Error::Unusable`](crate::Error::Unusable).
    pub fn prepare(&self, job: &Job) -> Result<Prepared> {
        on_job_thread(|| {
            let mut draft = Draft::parse(self, job)?;
            let (plan, connections, settings) = draft.assemble()?;
            let reads_stdin = draft.reads_stdin();
            Ok(Prepared { plan: Deep::new(plan), connections, settings, reads_stdin })
        })
    }
}

impl Prepared {
    /// The plan of each query, in words.
    pub fn outline(&self) -> Result<Vec<Outline>> {
        let plan = &self.plan;
        on_job_thread(|| Ok(plan.outline()))
    }

    /// The name of each plugin that is granted something, and what that is.
    pub fn grants(&self) -> impl Iterator<Item = (&str, &Grants)> {
        let all = self.connections.plugins.running().map(|(it, _)| (it.name.as_str(), &it.grants));
        all.filter(|(_, grants)| !grants.is_empty())
    }

    /// The folder or the URL of its checkpoint. Without one, each run reads all input.
    pub fn checkpoint(&self) -> Option<&Path> {
        self.settings.checkpoint.as_deref()
    }

    /// Whether it reads the process's standard input.
    pub fn reads_stdin(&self) -> bool {
        self.reads_stdin
    }

    /// Whether it writes rows to [`Engine::output`].
    pub fn prints(&self) -> bool {
        self.plan.outputs.iter().any(|output| output.declaration.abilities.prints)
    }

    /// Fails if its checkpoint or its outputs would refuse a start, and otherwise says how it would
    /// begin. `None` if it has no checkpoint.
    pub fn check(&mut self) -> Result<Option<Fit>> {
        let Self { plan, connections, settings, .. } = self;
        let Connections { checkpoint: place, sinks, .. } = connections;
        let Some((checkpoint, place)) = settings.checkpoint.as_ref().zip(place.as_ref()) else {
            return Ok(None);
        };
        let (is_in_use, start) = (is_in_use(checkpoint)?, &settings.start);
        let (folder, sinks) = (place.folder(), &mut *sinks);
        on_job_thread(move || run::fit(plan, sinks, folder, is_in_use, start).map(Some))
    }

    /// Runs it until its input ends, or another thread stops it through `control`.
    pub fn run(self, control: &Control) -> Result<Summary> {
        let Self { plan, connections, settings, .. } = self;
        let plugins = connections.plugins.running();
        let plugins = Vec::from_iter(plugins.map(|(it, _)| (it.name.clone(), it.settings.clone())));
        let summary = on_job_thread(move || run::run(&plan, connections, &settings, control));
        plugins.iter().for_each(|(name, settings)| settings.warn_of_unread(name));
        summary
    }

    /// Runs it in the background.
    pub fn start(self) -> Result<Running> {
        let control = Control::default();
        let its_own = control.clone();
        Ok(Running { control, thread: job_thread::spawn(move || self.run(&its_own))? })
    }

    /// Feeds its rejected records through it again, and reads no new input. While the job is
    /// running, use [`hand_over`](crate::retry::hand_over) instead.
    pub fn retry(self, request: Request, control: &Control) -> Result<Outcome> {
        let Self { plan, connections, settings, .. } = self;
        on_job_thread(move || run::retry(&plan, connections, &settings, control, request))
    }
}

impl Running {
    /// Its counts, backlog and health at this instant.
    pub fn readings(&self) -> Readings {
        self.control.monitor().read()
    }

    /// Whether its input has ended, or it has failed. [`wait`](Self::wait) tells which.
    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Lets the batch under way commit, and ends the job.
    pub fn stop(self) -> Result<Summary> {
        self.control.stop();
        self.wait()
    }

    /// Waits until its input ends, or it fails.
    pub fn wait(self) -> Result<Summary> {
        self.thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use wasmhost_core::Writer;

    use super::*;

    type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

    /// What `query` prints and what it rejects, of a source `s` that has a good record and a bad.
    fn printed(query: &str) -> Outcome<[String; 2]> {
        let folder = tempfile::tempdir()?;
        let [output, rejected] = ["output", "rejected"].map(|name| folder.path().join(name));
        fs::write(folder.path().join("in.csv"), "n\n1\ntwo\n")?;
        let engine = Engine {
            output: Writer::new(File::create(&output)?),
            rejected: Writer::new(File::create(&rejected)?),
            ..Engine::default()
        };
        let source = "CREATE SOURCE s (n INT) USING csv OPTIONS (path = 'in.csv')";
        let mut job = Job::new("test", format!("{source}; {query}"));
        job.base = folder.path().into();
        job.options.once = true;
        engine.prepare(&job)?.outline()?;
        engine.prepare(&job)?.run(&Control::default())?;
        Ok([fs::read_to_string(output)?, fs::read_to_string(rejected)?])
    }

    #[test]
    fn rows_and_rejected_records_go_to_the_callers_writers() -> Outcome {
        let [output, rejected] = printed("SELECT n FROM s")?;
        assert_eq!(output, "{\"n\":1}\n");
        assert!(rejected.contains(r#""record":"two""#), "{rejected}");
        Ok(())
    }

    #[test]
    fn a_deep_query_needs_little_of_the_callers_stack() -> Outcome {
        let sum = |terms| format!("SELECT n{} AS n FROM s", " + 1".repeat(terms));
        let caller = std::thread::Builder::new().stack_size(64 << 10).spawn(move || {
            assert_eq!(printed(&sum(100))?[0], "{\"n\":101}\n");
            assert!(printed(&sum(20_000)).is_err());
            Ok(())
        });
        caller?.join().unwrap_or_else(|panic| resume_unwind(panic))
    }
}

//! A job as its caller gives it: SQL, and options.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use wasmhost_core::declaration::Declaration;
use wasmhost_core::{Diagnostic, Result, lock};
use wasmhost_runtime::plugins::Swap;
use wasmhost_runtime::run::OldRows;
use wasmhost_sandbox::Limits;

use crate::endpoints::Endpoints;

/// Where checkpoints go by default, beside the job.
const CHECKPOINTS: &str = ".wasmhost";

/// Each byte may be a token, which takes about a hundred.
const MAX_JOB_BYTES: usize = 4 << 20;

/// The SQL of a job, and how to run it. Its text may hold secrets, so it cannot be printed.
#[derive(Default)]
pub struct Job {
    /// How to run it.
    pub options: Options,
    /// What the paths in its text are relative to. By default, the working directory.
    pub base: PathBuf,
    /// What diagnostics call its text, such as the path of its file.
    pub label: String,
    /// Names its default checkpoint.
    own_name: OsString,
    /// `None` asks for the default query of `endpoints`.
    pub(crate) sql: Option<String>,
    pub(crate) endpoints: Option<Endpoints>,
    /// The default query that was last tried, which depends on the plugins.
    pub(crate) default_query: Mutex<String>,
}

/// How to run a job. Each is the flag of `wasmhost run` with the like name.
#[derive(Debug, Clone)]
pub struct Options {
    /// Plugins besides those of `CREATE PLUGIN`, relative to the working directory.
    pub plugins: Vec<PathBuf>,
    /// Where the job keeps its progress: a folder, or a URL such as `s3://bucket/job`. By default a job with a durable sink has
    /// `.wasmhost/NAME` in its [base](Job::base), and any other has none.
    pub checkpoint: Option<PathBuf>,
    /// What Kafka knows the job by, if not by its own name.
    pub name: Option<String>,
    /// Process the input that is there now, then end.
    pub once: bool,
    /// As `once`, and then close every window and release every row that waits for a watermark.
    pub drain: bool,
    /// Forget the checkpoint's progress and state, and read all input again.
    pub start_over: bool,
    /// What then becomes of the rows that the outputs have.
    pub old_rows: OldRows,
    /// The name and the value of each parameter, for `:name` in queries.
    pub parameters: Vec<(String, String)>,
    /// Run the plugin files as they are, even a version that was refused.
    pub force_plugins: bool,
    /// What becomes of a new version of a plugin.
    pub swap: Swap,
    /// The time between micro-batches. By default one starts as soon as there is input.
    pub trigger: Option<Duration>,
    /// The share of recent records, from 0 to 1, that may be rejected before the job stops.
    pub max_rejected: Option<f64>,
    /// The memory for the job's state.
    pub max_state_bytes: usize,
    /// The memory and time that each instance of a plugin may use.
    pub limits: Limits,
    /// The number of workers. By default, one for each core.
    pub threads: Option<NonZeroUsize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            plugins: Vec::new(),
            checkpoint: None,
            name: None,
            once: false,
            drain: false,
            start_over: false,
            old_rows: OldRows::Refuse,
            parameters: Vec::new(),
            force_plugins: false,
            swap: Swap::Auto,
            trigger: None,
            max_rejected: None,
            max_state_bytes: 1 << 30,
            limits: Limits::DEFAULT,
            threads: None,
        }
    }
}

impl Job {
    /// The job that `sql` declares. Its checkpoint and Kafka know it by `name`.
    pub fn new(name: &str, sql: impl Into<String>) -> Self {
        Self { label: name.into(), own_name: name.into(), sql: Some(sql.into()), ..Self::default() }
    }

    /// The job in a file, which gives it its name and its base.
    pub fn from_file(path: &Path) -> Result<Self> {
        Ok(Self {
            base: path.parent().unwrap_or(Path::new("")).into(),
            label: path.display().to_string(),
            own_name: path.file_stem().unwrap_or_default().into(),
            sql: Some(read(path)?),
            ..Self::default()
        })
    }

    /// A job whose `query` reads the source `input`, and needs no declarations. The default query
    /// calls the first plugin function that takes one string, or without a plugin copies the input.
    pub fn between(endpoints: Endpoints, query: Option<String>) -> Self {
        Self {
            label: "--sql".into(),
            own_name: endpoints.name().into(),
            sql: query,
            endpoints: Some(endpoints),
            ..Self::default()
        }
    }

    /// What Kafka knows it by.
    pub fn name(&self) -> String {
        self.options.name.clone().unwrap_or_else(|| self.own_name.display().to_string())
    }

    /// The SQL that the spans of its diagnostics point into.
    pub fn text(&self) -> String {
        self.sql.clone().unwrap_or_else(|| lock(&self.default_query).clone())
    }

    /// Tells its text and parameters from any others.
    pub(crate) fn fingerprint(&self) -> String {
        let parameters = BTreeMap::from_iter(self.options.parameters.iter().cloned());
        let options = self.endpoints.as_ref().map(|endpoints| &endpoints.options);
        let all = format!("{:?}", (&self.sql, parameters, options));
        format!("{:08x}", crc32fast::hash(all.as_bytes()))
    }

    pub(crate) fn writes_to_endpoint(&self, sink: &Declaration) -> bool {
        self.endpoints.as_ref().is_some_and(|endpoints| endpoints.is_to(sink))
    }

    pub(crate) fn default_checkpoint(&self) -> PathBuf {
        self.base.join(CHECKPOINTS).join(&self.own_name)
    }
}

/// The checkpoint that the job in `file` has by default.
pub fn default_checkpoint(file: &Path) -> PathBuf {
    file.with_file_name(CHECKPOINTS).join(file.file_stem().unwrap_or_default())
}

fn read(path: &Path) -> Result<String, Diagnostic> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_JOB_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| Diagnostic::new(format!("cannot read job {name}: {cause}")))?;
    if bytes.len() > MAX_JOB_BYTES {
        let limit = MAX_JOB_BYTES >> 20;
        return Err(Diagnostic::new(format!("job {name} is over the limit of {limit} MiB")));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Diagnostic::new(format!("job {name} is not text in UTF-8"))
            .help("save it with that encoding")),
    }
}

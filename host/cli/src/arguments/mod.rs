//! The command line.

pub mod operating;
pub mod plugin;
pub mod refused;

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::{NonEmptyStringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, Args, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use wasmhost_engine::plugin::Limits;
use wasmhost_engine::{Endpoints, Job, OldRows, Options, Result, local_path, path_or_url};

use self::operating::{Describe, Rebuild, Retry, StatusArguments, Test};
use self::plugin::{PluginCommand, SwapMode};
use crate::log;

/// Exactly-once stream processing with WebAssembly functions, in one binary.
#[derive(Debug, Parser)]
#[command(name = "wasmhost", version, after_long_help = ENVIRONMENT)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,

    /// The form of the log on standard error
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "Log"
    )]
    pub log_format: log::Format,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run a job until it is stopped, or until its input ends
    #[command(after_help = EXAMPLES)]
    Run {
        #[command(flatten)]
        run: Run,
        #[command(flatten)]
        listening: Listening,
    },
    /// Report a job's mistakes, or print its plan and whether its checkpoint fits. No record is
    /// read
    Check {
        #[command(flatten)]
        run: Run,
        // So that any command line of `run` can be checked.
        #[command(flatten)]
        listening: Listening,
    },
    /// Show a job's progress, plugin versions and rejected records
    Status(StatusArguments),
    /// Feed rejected records through a job again, whether it is running or not
    Retry(Retry),
    /// Compute a sink again from all input that the job has read, whether it is running or not
    Rebuild(Rebuild),
    /// Run a job on the sample files in tests/, with no service, and compare the rows that it gives
    Test(Test),
    /// Print a CREATE SOURCE for some data, with the columns that a sample of it has
    Describe(Describe),
    /// Write, build, try and release plugins
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// Print the script that completes these commands in a shell
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Write a man page for each of these commands
    Man {
        /// Where they go, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR", value_parser = PathParser::Local)]
        folder: PathBuf,
    },
}

const ENVIRONMENT: &str = "WASMHOST_LOG sets the level of the log: error, warn, info or debug.";

const EXAMPLES: &str = "\
Examples:
  wasmhost run job.sql --once
  wasmhost run --plugin jsonparse.wasm < events.jsonl
  wasmhost run --from orders --sql 'SELECT city, count(*) FROM input GROUP BY city'

Exit codes: 0 done, 1 failed while running, 2 the job cannot be used as given,
3 done but something was rejected.";

const WITHOUT_A_FILE: &str = "A job without a file";

#[derive(Debug, Default, Args)]
#[group(skip)]
pub struct Run {
    /// The job file
    #[arg(value_name = "JOB.sql", conflicts_with_all = ["from", "to", "sql", "options"])]
    #[arg(value_parser = PathParser::Local)]
    pub job: Option<PathBuf>,

    /// A WebAssembly component whose functions the job may call. strlen.wasm and jsonparse.wasm are
    /// built in
    #[arg(long = "plugin", value_name = "FILE", value_parser = PathParser::Anywhere)]
    pub plugins: Vec<PathBuf>,

    /// Where the job remembers its progress: a folder, or a URL such as s3://bucket/job [default: under
    /// .wasmhost/ if a sink keeps its rows]
    #[arg(long, value_name = "DIR", value_parser = PathParser::Anywhere)]
    pub checkpoint: Option<PathBuf>,

    /// What Kafka, Delta and PostgreSQL know the job by. Jobs that share a topic or a table need different
    /// names [default: the job file's]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub name: Option<String>,

    /// Process what is there now, then exit
    #[arg(long)]
    pub once: bool,

    /// As --once, and then close every window and release every row that waits for a watermark
    #[arg(long)]
    pub drain: bool,

    /// Forget the checkpoint's progress and totals, and read all input again. An output that has rows is
    /// refused, unless this says what is to become of them
    #[arg(long, value_name = "ROWS", num_args = 0..=1, require_equals = true)]
    pub start_over: Option<Option<StartOver>>,

    /// The value of :NAME in the job's queries. Repeatable
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    pub parameters: Vec<(String, String)>,

    /// Run the plugin files as they are, even a version that was refused
    #[arg(long)]
    pub force_plugins: bool,

    /// What becomes of a new version of a plugin
    #[arg(long, value_name = "MODE", default_value = "auto")]
    pub swap: SwapMode,

    /// The time between batches, such as 5s [default: as soon as there is data]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub trigger: Option<Duration>,

    /// Stop without committing when more of the recent records than this are rejected, such as 5%.
    /// 0 stops at the first
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub max_rejected: Option<f64>,

    /// The memory for state. Beyond it, batches commit early and CDC tables are indexed on disk
    #[arg(long, value_name = "SIZE", default_value_t = Run::default_max_state())]
    pub max_state: ByteSize,

    #[command(flatten)]
    pub limits: PluginLimits,

    /// The number of workers [default: one for each core]
    #[arg(long, value_name = "N", value_parser = threads)]
    pub threads: Option<NonZeroUsize>,

    /// Run the job on Apache Spark instead, such as at spark://HOST:7077
    #[arg(long, value_name = "URL", value_parser = NonEmptyStringValueParser::new())]
    pub master: Option<String>,

    /// The file, folder or kafka://HOST:PORT/TOPIC to read [default: standard input]
    #[arg(long, value_name = "PATH", help_heading = WITHOUT_A_FILE)]
    pub from: Option<String>,

    /// The kafka://HOST:PORT/TOPIC, statsd://HOST:PORT or folder to write to. A folder gets JSON,
    /// unless its name ends in .csv, .tsv, .txt, .parquet, .avro or .delta. Add .gz or .zst to
    /// compress text [default: standard output]
    #[arg(long, value_name = "DIR", help_heading = WITHOUT_A_FILE)]
    pub to: Option<String>,

    /// The query, on a source called `input` [default: the first plugin function that takes one
    /// string]
    #[arg(long, value_name = "QUERY", help_heading = WITHOUT_A_FILE)]
    pub sql: Option<String>,

    /// An option of the source, such as format=csv. `delivery` and kafka.* serve --to as well
    #[arg(long = "option", value_name = "K=V", value_parser = pair, help_heading = WITHOUT_A_FILE)]
    pub options: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum StartOver {
    /// Delete them first
    Replace,
    /// Keep them, and so have them twice
    Append,
}

impl Run {
    pub fn default_max_state() -> ByteSize {
        ByteSize(Options::default().max_state_bytes as u64)
    }

    /// The job that these flags give. Its file is read, if it has one.
    pub fn to_job(&self) -> Result<Job> {
        let endpoints = Endpoints {
            from: self.from.clone(),
            to: self.to.clone(),
            options: self.options.clone(),
        };
        let mut job = match &self.job {
            Some(file) => Job::from_file(file)?,
            None => Job::between(endpoints, self.sql.clone()),
        };
        job.options = Options {
            plugins: self.plugins.clone(),
            checkpoint: self.checkpoint.clone(),
            name: self.name.clone(),
            once: self.once,
            drain: self.drain,
            start_over: self.start_over.is_some(),
            old_rows: match self.start_over.flatten() {
                None => OldRows::Refuse,
                Some(StartOver::Replace) => OldRows::Replace,
                Some(StartOver::Append) => OldRows::Append,
            },
            parameters: self.parameters.clone(),
            force_plugins: self.force_plugins,
            swap: self.swap.into(),
            trigger: self.trigger,
            max_rejected: self.max_rejected,
            max_state_bytes: self.max_state.as_u64() as usize,
            limits: self.limits.into(),
            threads: self.threads,
        };
        Ok(job)
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Watching")]
pub struct Listening {
    /// Serve a status page, /metrics and /healthz. A bare port is for this machine alone, and
    /// 0.0.0.0:PORT for everyone
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,

    /// A name with dots by which it may be reached, such as jobs.example.com. Repeatable
    #[arg(long = "listen-name", value_name = "NAME", requires = "listen")]
    pub listen_names: Vec<String>,

    /// Show rejected records and their reasons on the page, though they may be personal
    #[arg(long, requires = "listen")]
    pub show_records: bool,
}

#[derive(Debug, Clone, Copy, Args)]
pub struct PluginLimits {
    /// The memory that each instance of a plugin may use
    #[arg(long, value_name = "SIZE", default_value_t = Self::default().plugin_memory)]
    pub plugin_memory: ByteSize,

    /// The time that a plugin may take for one record
    #[arg(long, value_name = "TIME", value_parser = some_time)]
    #[arg(default_value_t = Self::default().plugin_timeout)]
    pub plugin_timeout: humantime::Duration,
}

impl Default for PluginLimits {
    fn default() -> Self {
        Self {
            plugin_memory: Limits::DEFAULT.memory,
            plugin_timeout: Limits::DEFAULT.timeout.into(),
        }
    }
}

impl From<PluginLimits> for Limits {
    fn from(limits: PluginLimits) -> Self {
        Self { memory: limits.plugin_memory, timeout: limits.plugin_timeout.into() }
    }
}

/// Takes a path as an option does. A plain function would have its refusal quote the whole URL.
#[derive(Clone)]
enum PathParser {
    Local,
    /// The URL of an object store will do too.
    Anywhere,
}

impl TypedValueParser for PathParser {
    type Value = PathBuf;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&Arg>,
        value: &OsStr,
    ) -> Result<PathBuf, clap::Error> {
        let parse = match self {
            Self::Local => local_path,
            Self::Anywhere => path_or_url,
        };
        parse(Path::new(""), value).map_err(|cause| {
            let argument = argument.map(Arg::to_string).unwrap_or_default();
            let message = format!("invalid value for '{argument}': {cause}\n");
            clap::Error::raw(ErrorKind::ValueValidation, message).with_cmd(command)
        })
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text
        .strip_suffix('%')
        .or((text == "0").then_some(text))
        .and_then(|number| number.parse().ok());
    let percent: Option<f64> = percent.filter(|percent| (0.0..=100.0).contains(percent));
    percent.map(|percent| percent / 100.0).ok_or("expected 0, or a percentage such as 5%")
}

fn some_time(text: &str) -> Result<humantime::Duration, String> {
    let time = humantime::parse_duration(text).map_err(|cause| cause.to_string())?;
    let is_sensible = !time.is_zero() && time <= Duration::from_secs(24 * 3600);
    if is_sensible {
        Ok(time.into())
    } else {
        Err("expected more than nothing, and at most a day".into())
    }
}

fn threads(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse()
        .ok()
        .filter(|count: &NonZeroUsize| count.get() <= 1024)
        .ok_or("expected a number from 1 to 1024")
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

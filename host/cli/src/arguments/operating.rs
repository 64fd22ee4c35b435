//! The commands that look into a job, mend it, or help to write one.

use std::path::PathBuf;

use clap::Args;

use super::refused::{BY_REBUILD, BY_RETRY};
use super::{PathParser, PluginLimits, Run, pair};

#[derive(Debug, Args)]
pub struct StatusArguments {
    /// The checkpoint's folder or URL, or a job file that has the default one. Several get a line each
    #[arg(value_name = "CHECKPOINT", required = true, value_parser = PathParser::Anywhere)]
    pub checkpoints: Vec<PathBuf>,

    /// Print all of it, as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
#[command(mut_args = |it| BY_RETRY.hide(it))]
pub struct Retry {
    /// Take only the records whose reason contains this
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,

    /// Delete the records instead
    #[arg(long)]
    pub discard: bool,

    /// Print the records that would be taken, and change nothing
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub run: Run,
}

#[derive(Debug, Args)]
#[command(mut_args = |it| BY_REBUILD.hide(it))]
pub struct Rebuild {
    /// The sink to compute again. Repeatable
    #[arg(long = "sink", value_name = "NAME", required = true)]
    pub sinks: Vec<String>,

    /// Replace only the partitions for which this holds, such as "day = '2024-03-01'"
    #[arg(long = "where", value_name = "CONDITION")]
    pub condition: Option<String>,

    /// Replace only the state, and leave the rows that were written
    #[arg(long, conflicts_with = "condition")]
    pub keep_output: bool,

    /// Do without input that is gone
    #[arg(long)]
    pub allow_missing: bool,

    /// Replace files even where readers will miss rows for a moment, as in an object store
    #[arg(long, conflicts_with = "keep_output")]
    pub allow_gap: bool,

    /// Say what would be read and replaced, and change nothing
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub run: Run,
}

#[derive(Debug, Args)]
pub struct Test {
    /// The job file. Each folder in tests/ beside it is a test
    #[arg(value_name = "JOB.sql", value_parser = PathParser::Local)]
    pub job: PathBuf,

    /// Run only the tests of these names
    #[arg(value_name = "TEST")]
    pub names: Vec<String>,

    /// Write the rows that the job gives as the expected ones
    #[arg(long)]
    pub update: bool,

    /// A plugin whose functions the job may call. Repeatable
    #[arg(long = "plugin", value_name = "FILE", value_parser = PathParser::Anywhere)]
    pub plugins: Vec<PathBuf>,

    /// The value of :NAME in the job's queries. Repeatable
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    pub parameters: Vec<(String, String)>,

    #[command(flatten)]
    pub limits: PluginLimits,
}

#[derive(Debug, Args)]
pub struct Describe {
    /// A file, a folder, a Delta table or kafka://HOST:PORT/TOPIC
    #[arg(value_name = "PATH")]
    pub from: String,

    /// An option of the source, such as sep=; or kafka.security.protocol=SSL. Repeatable
    #[arg(long = "option", value_name = "K=V", value_parser = pair)]
    pub options: Vec<(String, String)>,
}

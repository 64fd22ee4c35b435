//! The command line of `wasmhost plugin`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::Language;
use crate::arguments::{LocalPath, PluginLimits, Run, WITHOUT_A_FILE, pair};

#[derive(Debug, Subcommand)]
pub enum PluginCommand {
    /// Make a folder with the sources of a small plugin
    New {
        /// The folder, which also names the plugin and its first function
        #[arg(value_name = "DIR", value_parser = LocalPath)]
        folder: PathBuf,

        /// The language to write it in
        #[arg(long, value_name = "LANGUAGE", default_value = "rust", ignore_case = true)]
        lang: Language,
    },
    /// Build the sources in a folder NAME into NAME/NAME.wasm
    Build(Build),
    /// Show a plugin's hash, functions and imports
    Inspect(Inspect),
    /// Call one function, and print its result as JSON
    #[command(after_help = CALL_EXAMPLES)]
    Call(Call),
    /// Run two versions on the same input, and print the records on which they differ
    Diff(Diff),
}

const CALL_EXAMPLES: &str = r#"Examples:
  wasmhost plugin call jsonparse.wasm jsonparse '{"a": [7]}' 'a[0]'
  wasmhost plugin call --json strlen.wasm strlen null"#;

#[derive(Debug, Args)]
pub struct Build {
    /// The folder that `plugin new` made
    #[arg(value_name = "DIR", default_value = ".", value_parser = LocalPath)]
    pub folder: PathBuf,

    /// Only write the bindings in DIR/generated, for an editor or a linter
    #[arg(long)]
    pub generate_only: bool,

    #[command(flatten)]
    pub limits: PluginLimits,
}

#[derive(Debug, Args)]
pub struct Inspect {
    /// The plugin
    #[arg(value_parser = LocalPath)]
    pub file: PathBuf,

    #[command(flatten)]
    pub limits: PluginLimits,
}

#[derive(Debug, Args)]
pub struct Call {
    /// The plugin
    #[arg(value_parser = LocalPath)]
    pub file: PathBuf,

    /// The function's name
    pub function: String,

    /// One for each parameter: text as it is, an ARRAY or a STRUCT as JSON, BINARY as Base64
    #[arg(value_name = "ARGUMENT", allow_negative_numbers = true)]
    pub arguments: Vec<String>,

    /// Read every argument as JSON, so that a STRING can be null too
    #[arg(long)]
    pub json: bool,

    /// A setting, as in CREATE PLUGIN … OPTIONS
    #[arg(long = "option", value_name = "K=V", value_parser = pair)]
    pub options: Vec<(String, String)>,

    #[command(flatten)]
    pub limits: PluginLimits,
}

#[derive(Debug, Args)]
pub struct Diff {
    /// The old version
    #[arg(value_parser = LocalPath)]
    pub old: PathBuf,

    /// The new version
    #[arg(value_parser = LocalPath)]
    pub new: PathBuf,

    /// A job whose sources and queries to use. Its sinks and its checkpoint are left alone
    #[arg(value_name = "JOB.sql", conflicts_with_all = ["from", "sql", "options"])]
    #[arg(value_parser = LocalPath)]
    pub job: Option<PathBuf>,

    /// Another plugin that the queries call
    #[arg(long = "plugin", value_name = "FILE", value_parser = LocalPath)]
    pub plugins: Vec<PathBuf>,

    /// Compare only this many records
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,

    #[command(flatten)]
    pub limits: PluginLimits,

    /// The file, folder or kafka://HOST:PORT/TOPIC to read [default: standard input]
    #[arg(long, value_name = "PATH", help_heading = WITHOUT_A_FILE)]
    pub from: Option<String>,

    /// The query, on a source called `input` [default: the first function that takes one string]
    #[arg(long, value_name = "QUERY", help_heading = WITHOUT_A_FILE)]
    pub sql: Option<String>,

    /// An option of the source, such as format=csv
    #[arg(long = "option", value_name = "K=V", value_parser = pair, help_heading = WITHOUT_A_FILE)]
    pub options: Vec<(String, String)>,
}

impl Diff {
    /// The job that it runs with each version.
    pub fn as_run(&self) -> Run {
        Run {
            job: self.job.clone(),
            plugins: self.plugins.clone(),
            limits: self.limits,
            from: self.from.clone(),
            sql: self.sql.clone(),
            options: self.options.clone(),
            ..Run::default()
        }
    }
}

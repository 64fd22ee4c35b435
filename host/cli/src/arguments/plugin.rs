//! The command line of `wasmhost plugin`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use wasmhost_engine::plugin::Swap;
use wasmhost_toolchains::Language;

use super::refused::BY_RELEASE;
use super::{Listening, PathParser, PluginLimits, Run, WITHOUT_A_FILE, pair};

#[derive(Debug, Subcommand)]
pub enum PluginCommand {
    /// Make a source file with one small function, or a folder with that
    New(New),
    /// Build a source into a .wasm file, which runs without a toolchain
    Build(Build),
    /// Show a plugin's hash, functions and imports
    Inspect(Inspect),
    /// Call one function, and print its result as JSON
    #[command(after_help = CALL_EXAMPLES)]
    Call(Call),
    /// Run two versions on the same input, and print the records on which they differ
    Diff(Diff),
    /// Return a job to the version before, until the plugin's file changes
    Rollback(Release),
    /// Let the version in a plugin's file take over, although it was refused, held back or a shadow
    Promote(Release),
}

const CALL_EXAMPLES: &str = r#"Examples:
  wasmhost plugin call jsonparse.wasm jsonparse '{"a": [7]}' 'a[0]'
  wasmhost plugin call --json strlen.wasm strlen null"#;

#[derive(Debug, Args)]
pub struct New {
    /// A file such as clean.py, or a folder. It also names the first function
    #[arg(value_name = "FILE|DIR", value_parser = PathParser::Local)]
    pub path: PathBuf,

    /// The language of a folder [default: rust]
    #[arg(long, value_name = "LANGUAGE", ignore_case = true)]
    pub lang: Option<LanguageName>,

    /// Declare the functions in a plugin.wit, even where the language needs none
    #[arg(long)]
    pub wit: bool,
}

/// The values of `--lang`.
#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum LanguageName {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "ts")]
    Typescript,
    #[value(alias = "js")]
    Javascript,
    Go,
    C,
    #[value(alias = "c++")]
    Cpp,
}

impl From<LanguageName> for Language {
    fn from(name: LanguageName) -> Self {
        match name {
            LanguageName::Rust => Self::Rust,
            LanguageName::Python => Self::Python,
            LanguageName::Typescript => Self::Typescript,
            LanguageName::Javascript => Self::Javascript,
            LanguageName::Go => Self::Go,
            LanguageName::C => Self::C,
            LanguageName::Cpp => Self::Cpp,
        }
    }
}

#[derive(Debug, Args)]
pub struct Build {
    /// NAME.py gives NAME.wasm beside it, and a folder NAME gives NAME/NAME.wasm
    #[arg(value_name = "FILE|DIR", default_value = ".", value_parser = PathParser::Local)]
    pub source: PathBuf,

    /// Only write the bindings in DIR/generated, for an editor or a linter
    #[arg(long)]
    pub generate_only: bool,

    /// A setting that its top level needs, as in CREATE PLUGIN … OPTIONS. It is not kept
    #[arg(long = "option", value_name = "K=V", value_parser = pair)]
    pub options: Vec<(String, String)>,

    /// A grant, as in CREATE PLUGIN … GRANT, such as files=data
    #[arg(long = "grant", value_name = "K=V", value_parser = pair)]
    pub grants: Vec<(String, String)>,

    #[command(flatten)]
    pub limits: PluginLimits,
}

#[derive(Debug, Args)]
pub struct Inspect {
    /// The plugin
    #[arg(value_parser = PathParser::Anywhere)]
    pub file: PathBuf,

    /// A setting that its top level needs, as in CREATE PLUGIN … OPTIONS. It is not kept
    #[arg(long = "option", value_name = "K=V", value_parser = pair)]
    pub options: Vec<(String, String)>,

    /// A grant, as in CREATE PLUGIN … GRANT, such as files=data
    #[arg(long = "grant", value_name = "K=V", value_parser = pair)]
    pub grants: Vec<(String, String)>,

    #[command(flatten)]
    pub limits: PluginLimits,
}

#[derive(Debug, Args)]
pub struct Call {
    /// The plugin
    #[arg(value_parser = PathParser::Anywhere)]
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

    /// A grant, as in CREATE PLUGIN … GRANT, such as files=data
    #[arg(long = "grant", value_name = "K=V", value_parser = pair)]
    pub grants: Vec<(String, String)>,

    #[command(flatten)]
    pub limits: PluginLimits,
}

#[derive(Debug, Args)]
pub struct Diff {
    /// The old version
    #[arg(value_parser = PathParser::Anywhere)]
    pub old: PathBuf,

    /// The new version
    #[arg(value_parser = PathParser::Anywhere)]
    pub new: PathBuf,

    /// A job whose sources and queries to use. Its sinks and its checkpoint are left alone
    #[arg(value_name = "JOB.sql", conflicts_with_all = ["from", "sql", "options"])]
    #[arg(value_parser = PathParser::Local)]
    pub job: Option<PathBuf>,

    /// Another plugin that the queries call
    #[arg(long = "plugin", value_name = "FILE", value_parser = PathParser::Anywhere)]
    pub plugins: Vec<PathBuf>,

    /// Exit with 1 if there are differences
    #[arg(long)]
    pub exit_code: bool,

    /// Compare only this many records
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,

    /// Let both versions call the hosts that the job grants
    #[arg(long, requires = "job")]
    pub calls: bool,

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

#[derive(Debug, Args)]
#[command(allow_missing_positional = true)]
#[command(mut_args = |it| BY_RELEASE.hide(it))]
pub struct Release {
    #[command(flatten)]
    pub run: Run,

    /// The name of the plugin's file
    #[arg(id = "plugin_name", value_name = "NAME")]
    pub plugin: String,

    // So that the command line of `run` serves as it is.
    #[command(flatten)]
    pub listening: Listening,
}

/// The values of `--swap`.
#[derive(Debug, Default, Clone, Copy, ValueEnum)]
pub enum SwapMode {
    /// It takes over if it passes a trial
    #[default]
    Auto,
    /// It runs in the shadow of the old one, until `wasmhost plugin promote`
    Manual,
}

impl From<SwapMode> for Swap {
    fn from(mode: SwapMode) -> Self {
        match mode {
            SwapMode::Auto => Self::Auto,
            SwapMode::Manual => Self::Manual,
        }
    }
}

//! Runs a program of a language's toolchain.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::process::{Command, Output, Stdio};

use wasmhost_engine::Mistake;

use super::project::Project;

pub struct Tool {
    command: Command,
    /// What to do if it is missing.
    remedy: &'static str,
}

impl Tool {
    /// `program` will run in the project's folder.
    pub fn new(project: &Project, program: impl AsRef<OsStr>, remedy: &'static str) -> Self {
        let mut command = Command::new(program);
        command.current_dir(&project.folder).stdin(Stdio::null());
        Self { command, remedy }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Runs it, with all that it prints going to standard error.
    pub fn run(mut self) -> Result<(), Mistake> {
        self.command.stdout(io::stderr());
        self.answer().map(drop)
    }

    /// Runs it, and gives its standard output.
    pub fn answer(mut self) -> Result<String, Mistake> {
        self.command.stderr(io::stderr());
        let Output { status, stdout, .. } = self.output()?;
        if !status.success() {
            return Err(Mistake::new(format!("{} failed ({status})", self.name())));
        }
        Ok(String::from_utf8_lossy(&stdout).into_owned())
    }

    /// Runs it in silence.
    pub fn succeeds(mut self) -> Result<bool, Mistake> {
        Ok(self.output()?.status.success())
    }

    fn output(&mut self) -> Result<Output, Mistake> {
        self.command.output().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => {
                Mistake::new(format!("{} is not installed", self.name())).help(self.remedy)
            }
            _ => Mistake::new(format!("cannot run {}: {cause}", self.name())),
        })
    }

    fn name(&self) -> String {
        format!("`{}`", self.command.get_program().display())
    }
}

//! Runs a program of a language's toolchain.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::error::{BuildError, Result};

/// Of what a failing tool has printed. A compiler's first errors are the ones that matter.
const MAX_REPORT_BYTES: usize = 8 << 10;

pub(crate) struct Tool {
    command: Command,
    /// What to do if it is missing.
    remedy: &'static str,
}

impl Tool {
    /// `program` will run in `folder`.
    pub(crate) fn new(folder: &Path, program: impl AsRef<OsStr>, remedy: &'static str) -> Self {
        let mut command = Command::new(program);
        command.current_dir(folder).stdin(Stdio::null());
        Self { command, remedy }
    }

    pub(crate) fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Runs it, and gives its standard output. Its standard error is the reason if it fails, and
    /// otherwise goes to the log, for its warnings.
    pub(crate) fn run(mut self) -> Result<String> {
        let Output { status, stdout, stderr } = self.output()?;
        let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
        if !status.success() {
            let report =
                if stderr.trim().is_empty() { stdout.trim_end() } else { stderr.trim_end() };
            let report = &report[..report.floor_char_boundary(MAX_REPORT_BYTES)];
            return Err(BuildError::new(format!("{} failed ({status})\n{report}", self.name())));
        }
        stderr.lines().for_each(|line| tracing::info!("{line}"));
        Ok(stdout.into_owned())
    }

    /// Runs it in silence.
    pub(crate) fn succeeds(mut self) -> Result<bool> {
        Ok(self.output()?.status.success())
    }

    fn output(&mut self) -> Result<Output> {
        self.command.output().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => {
                BuildError::new(format!("{} is not installed", self.name())).help(self.remedy)
            }
            _ => BuildError::new(format!("cannot run {}: {cause}", self.name())),
        })
    }

    fn name(&self) -> String {
        format!("`{}`", self.command.get_program().display())
    }
}

//! The flags of `run` that make no sense for a command which takes all the others.

use clap::Arg;
use wasmhost_engine::spark::not_on_spark;
use wasmhost_engine::{Diagnostic, Result};

use super::Run;

pub const BY_RETRY: Refused = Refused { command: "`retry`", flags: [START_OVER, DRAIN] };
pub const BY_REBUILD: Refused = Refused { command: "`rebuild`", flags: [START_OVER, DRAIN] };
pub const BY_RELEASE: Refused =
    Refused { command: "a rollback or a promotion", flags: [START_OVER, FORCE_PLUGINS] };

const START_OVER: Flag =
    Flag { long: "start-over", is_given: |run| run.start_over.is_some(), help: None };
const FORCE_PLUGINS: Flag =
    Flag { long: "force-plugins", is_given: |run| run.force_plugins, help: None };
const DRAIN: Flag = Flag {
    long: "drain",
    is_given: |run| run.drain,
    help: Some("it closes no windows; use `run --drain` afterwards"),
};

/// Each such command refuses `--master` too.
pub struct Refused {
    command: &'static str,
    flags: [Flag; 2],
}

struct Flag {
    long: &'static str,
    is_given: fn(&Run) -> bool,
    help: Option<&'static str>,
}

impl Refused {
    pub fn check(&self, run: &Run) -> Result<()> {
        if run.master.is_some() {
            return Err(not_on_spark(self.command).into());
        }
        let Some(flag) = self.flags.iter().find(|flag| (flag.is_given)(run)) else { return Ok(()) };
        let problem = Diagnostic::new(format!("{} takes no --{}", self.command, flag.long));
        Err(flag.help.into_iter().fold(problem, Diagnostic::help).into())
    }

    /// Keeps `argument` out of the command's help, if it is refused.
    pub(super) fn hide(&self, argument: Arg) -> Arg {
        let mut refused = self.flags.iter().map(|flag| flag.long).chain(["master"]);
        match refused.any(|long| argument.get_long() == Some(long)) {
            true => argument.hide(true),
            false => argument,
        }
    }
}

//! What can go wrong, sorted by who must act.

use arrow::error::ArrowError;

use crate::tree::with_advice;
use crate::{Fault, Settings, Wasm};

/// Why a file cannot serve as a plugin.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// No plugin can run on this machine.
    #[error("the WebAssembly runtime cannot start: {0}")]
    Runtime(String),
    /// The plugin's source could not be built, for this reason.
    #[error("{0}")]
    Unbuilt(String),
    /// The file is something else altogether.
    #[error("not a WebAssembly file")]
    NotWasm,
    /// The file begins as WebAssembly does, but does not compile.
    #[error("damaged or unsupported WebAssembly: {0}")]
    Invalid(String),
    /// The file is larger than any plugin may be.
    #[error("it is over the limit of {} MiB", Wasm::MAX_BYTES >> 20)]
    TooLarge,
    /// The compiler's process gave no code, for this reason.
    #[error("{0}")]
    Compiler(String),
    /// A core module's exports have no types to make signatures from.
    #[error("a core module without WIT types; build it as a component, or with wit-bindgen")]
    NoWit,
    /// The plugin needs something that the sandbox does not offer.
    #[error("imports something other than WASI 0.2 and wasmhost:plugin: {0}")]
    Import(String),
    /// The plugin faulted before it was given any record.
    #[error("failed while starting: {0}")]
    Start(Fault),
    /// The plugin exports an interface of the `wit/` package, but not as that defines it.
    #[error("its `{0}` export does not match wasmhost:plugin@0.1.0: {1}")]
    Interface(&'static str, String),
}

/// Why one row has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The function returned `err`.
    #[error("{0}")]
    Refused(String),
    /// An argument does not fit its WIT type, so the function was not called.
    #[error("argument `{parameter}`: {problem}")]
    Argument {
        /// The parameter's name.
        parameter: String,
        /// What is wrong with the value.
        problem: String,
    },
    /// The result does not fit its SQL type.
    #[error("result: {0}")]
    Result(String),
    /// The guest faulted, and did so again on a fresh instance.
    #[error(transparent)]
    Fault(Fault),
    /// The guest tried to send a request, in an [offline](crate::Plugin::offline) copy of its
    /// plugin. That says nothing of what the plugin would make of the row.
    #[error("{}", Self::OFFLINE)]
    Offline,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            // Any other interruption fails the whole call.
            Fault::Interrupted => Self::Offline,
            fault => Self::Fault(fault),
        }
    }
}

/// Why a whole chunk has no results.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The caller's arguments contradict the function's signature.
    #[error("the call does not match the plugin: {0}")]
    Mismatch(String),
    /// A plugin that started at load no longer does.
    #[error("the plugin could not be started again: {0}")]
    Start(Fault),
    /// The job was asked to stop while the plugin was calling a service.
    #[error("the job is stopping")]
    Stopped,
    /// A job that is meant to end by itself has waited long enough for a service.
    #[error("{0}")]
    Outage(String),
    /// The machine cannot give the plugin its `concurrency`.
    #[error("cannot start the threads for the plugin's calls: {0}")]
    Threads(String),
    /// The arrays could not be assembled.
    #[error("the plugin's results could not be assembled: {0}")]
    Arrow(#[from] ArrowError),
}

impl LoadError {
    pub(crate) fn invalid(cause: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{cause:#}"))
    }
}

impl Failure {
    /// What [`Offline`](Self::Offline) reads as.
    pub const OFFLINE: &str = "it calls a service, which a dry run does not";

    /// A guest chooses its reasons, and each is stored with a rejected record.
    const MAX_REASON_BYTES: usize = 1024;
    const MAX_PLACE_BYTES: usize = 200;

    pub(crate) fn refused(reason: String, settings: &Settings) -> Self {
        let reason = if reason.is_empty() { "returned an error".into() } else { reason };
        let reason = settings.conceal(reason);
        // A source's reason ends with its line, as in ` (clean.py:7)`, which outlasts the cut.
        let is_place =
            |at: &usize| reason.ends_with(')') && reason.len() - at < Self::MAX_PLACE_BYTES;
        let (words, place) =
            reason.split_at(reason.rfind(" (").filter(is_place).unwrap_or(reason.len()));
        Self::Refused(with_advice(shorten(words, Self::MAX_REASON_BYTES) + place))
    }
}

/// The beginning of `text`, marked if anything is left out.
pub(crate) fn shorten(text: &str, bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(bytes)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.to_owned() }
}

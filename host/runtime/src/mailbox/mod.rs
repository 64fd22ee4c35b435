//! How a request reaches a job that is running, and its outcome comes back.
//!
//! A request is a file in the checkpoint's `requests/`, in a local `folder` or in a `bucket`. Its
//! first line is the request, and the job adds the outcome: an empty line if it cannot read the request.

mod bucket;
mod folder;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::warn;
use wasmhost_core::{Diagnostic, Result};
use wasmhost_objects::is_url;

const FOLDER: &str = "requests";
const SENT: &str = "the job is running, so the request goes to it";

/// The job's end.
pub trait Mailbox: Send {
    /// The requests that have come since the last call.
    fn collect(&mut self) -> Vec<(String, Box<dyn Sender>)>;
    /// Where events tell of new ones, if any do.
    fn folder(&self) -> Option<PathBuf>;
}

/// Whoever has sent a request.
pub trait Sender: Send {
    fn is_waiting(&self) -> bool;
    /// `outcome` is one line, with its end.
    fn answer(&mut self, outcome: &str) -> Result<()>;
}

/// A request that is waiting for its outcome.
pub struct Asked<Request> {
    pub request: Request,
    sender: Box<dyn Sender>,
}

/// That of the job which is running on `checkpoint`. In an object store its run has an `epoch`.
pub fn open(checkpoint: &Path, epoch: Option<i64>) -> Result<Box<dyn Mailbox>> {
    Ok(match epoch {
        Some(epoch) => Box::new(bucket::Requests::open(checkpoint, epoch)?),
        None => Box::new(folder::Requests::open(checkpoint)?),
    })
}

/// Has the job that is running on `checkpoint` carry out `request`. `None` if there is none, or
/// if it ends before it has answered.
pub fn hand_over<Outcome: DeserializeOwned>(
    checkpoint: &Path,
    request: &impl Serialize,
) -> Result<Option<Outcome>> {
    let line = serde_json::to_string(request)? + "\n";
    let outcome = match is_url(checkpoint) {
        true => bucket::hand_over(checkpoint, &line)?,
        false => folder::hand_over(checkpoint, &line)?,
    };
    outcome.map(|line| serde_json::from_str(&line)).transpose().map_err(|_| {
        let diagnostic = Diagnostic::new("the running job is of another version of wasmhost");
        diagnostic.help("use the binary that it runs, or restart it with this one").into()
    })
}

impl<Request: DeserializeOwned> Asked<Request> {
    /// Those that have come to `mailbox` since the last call.
    pub fn collect(mailbox: &mut dyn Mailbox) -> impl Iterator<Item = Self> + use<Request> {
        let all = mailbox.collect().into_iter();
        all.filter_map(|(line, mut sender)| match serde_json::from_str(&line) {
            Ok(request) => Some(Self { request, sender }),
            Err(_) => {
                reply(&mut *sender, "");
                None
            }
        })
    }

    /// Whether its sender is still waiting.
    pub fn is_awaited(&self) -> bool {
        self.sender.is_waiting()
    }

    pub fn answer(mut self, outcome: &impl Serialize) {
        reply(&mut *self.sender, &serde_json::to_string(outcome).unwrap_or_default());
    }
}

fn reply(sender: &mut dyn Sender, outcome: &str) {
    if let Err(cause) = sender.answer(&format!("{outcome}\n")) {
        warn!("cannot answer a request: {cause}");
    }
}

/// The outcome in the `text` of a request's file, once it is whole.
fn outcome(text: &str) -> Option<String> {
    text.lines().nth(1).filter(|_| text.ends_with('\n')).map(String::from)
}

/// Whether `text` is a whole request with no outcome.
fn is_open(text: &str) -> bool {
    text.ends_with('\n') && text.lines().count() == 1
}

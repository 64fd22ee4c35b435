//! Requests in an object store, each of which its sender writes again for as long as it waits.
//!
//! A request is named for one run of the job, so that a later one does not carry it out a second time.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::{debug, info};
use wasmhost_core::connector::CommitId;
use wasmhost_core::{Diagnostic, Result};
use wasmhost_objects::{Location, Object};
use wasmhost_state::running_epoch;

use super::{FOLDER, Mailbox, SENT, Sender, is_open, outcome};

const SENDER_INTERVAL: Duration = Duration::from_secs(1);
/// A job asks at least every five seconds, and each look is a request.
const JOB_INTERVAL: Duration = Duration::from_secs(4);
/// An older request has lost its sender. It is deleted once no outcome can be of use to anyone.
const LIFETIME: Duration = Duration::from_secs(10);
const RETENTION: Duration = Duration::from_secs(3600);

pub fn hand_over(checkpoint: &Path, request: &str) -> Result<Option<String>> {
    let checkpoint = Location::open(checkpoint)?;
    let Some(epoch) = running_epoch(&checkpoint)? else { return Ok(None) };
    info!("{SENT}");
    let (folder, name) = (checkpoint.join(FOLDER)?, CommitId::new(epoch).to_string());
    let (object, mut version, mut running) = (folder.join(&name)?, None, Some(epoch));
    // The write fails once the job has added its outcome.
    while running == Some(epoch)
        && let Some(written) = object.put_if(request.to_owned(), version.as_ref()).wait()?
    {
        version = Some(written);
        std::thread::sleep(SENDER_INTERVAL);
        running = running_epoch(&checkpoint)?;
    }
    let answered = read(&object)?.and_then(|text| outcome(&text));
    folder.delete([name]).wait()?;
    if answered.is_none() && running.is_some() {
        let diagnostic = Diagnostic::new("the job was started again before it answered");
        return Err(diagnostic.help("`wasmhost status` shows what it has done").into());
    }
    Ok(answered)
}

fn read(object: &Location) -> Result<Option<String>> {
    Ok(object.get().wait()?.map(|(text, _)| String::from_utf8_lossy(&text).into()))
}

fn is_older(object: &Object, than: Duration) -> bool {
    object.modified.elapsed().is_ok_and(|age| age > than)
}

pub struct Requests {
    folder: Location,
    /// How the names of those for this run begin.
    start: String,
    collected: HashSet<String>,
    next_look: Instant,
}

impl Requests {
    pub fn open(checkpoint: &Path, epoch: i64) -> Result<Self> {
        let start = CommitId { batch: epoch, id: String::new() }.to_string();
        let folder = Location::open(checkpoint)?.join(FOLDER)?;
        Ok(Self { folder, start, collected: HashSet::new(), next_look: Instant::now() })
    }

    fn look(&mut self, new: &mut Vec<(String, Box<dyn Sender>)>) -> Result<()> {
        let mut all = self.folder.list().wait()?;
        self.collected.retain(|name| all.iter().any(|object| object.name == *name));
        let forgotten = all.extract_if(.., |object| is_older(object, RETENTION));
        self.folder.delete(forgotten.map(|object| object.name)).wait()?;
        for Object { name, .. } in all.into_iter().filter(|it| it.name.starts_with(&self.start)) {
            let object = self.folder.join(&name)?;
            if !self.collected.contains(&name)
                && let Some(request) = read(&object)?.filter(|text| is_open(text))
            {
                self.collected.insert(name);
                new.push((request.clone(), Box::new(Posted { object, request })));
            }
        }
        Ok(())
    }
}

impl Mailbox for Requests {
    fn collect(&mut self) -> Vec<(String, Box<dyn Sender>)> {
        let mut new = Vec::new();
        if self.next_look <= Instant::now() {
            // The next commit tells of an outage.
            self.look(&mut new).unwrap_or_else(|cause| debug!("cannot look for requests: {cause}"));
            self.next_look = Instant::now() + JOB_INTERVAL;
        }
        new
    }

    fn folder(&self) -> Option<PathBuf> {
        None
    }
}

struct Posted {
    object: Location,
    request: String,
}

impl Sender for Posted {
    fn is_waiting(&self) -> bool {
        // In doubt it is, since a sender would wait for ever for a request that was dropped.
        let found = self.object.head().wait();
        found.map_or(true, |found| found.is_some_and(|object| !is_older(&object, LIFETIME)))
    }

    fn answer(&mut self, outcome: &str) -> Result<()> {
        self.object.put(format!("{}{outcome}", self.request)).wait()
    }
}

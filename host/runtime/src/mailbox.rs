//! How a request reaches a job that is running, and its outcome comes back.
//!
//! A request is a file in the checkpoint's `requests/`, which its sender holds locked while it
//! waits. Its first line is the request, and the job appends the outcome. A socket would do too,
//! but one that a crash leaves behind stops many tools from copying the checkpoint.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::{info, warn};
use wasmhost_core::{IoContext, Result, disk};
use wasmhost_state::is_in_use;

const FOLDER: &str = "requests";
const INTERVAL: Duration = Duration::from_millis(20);

/// Has the job that is running on `checkpoint` carry out `request`. `None` if there is none, or
/// if it ends before it has answered.
pub fn hand_over<Outcome: DeserializeOwned>(
    checkpoint: &Path,
    request: &impl Serialize,
) -> Result<Option<Outcome>> {
    let folder = checkpoint.join(FOLDER);
    let mut sent = None;
    loop {
        let is_running = is_in_use(checkpoint);
        match &sent {
            None if is_running => {
                info!("the job is running, so the request goes to it");
                disk::create_folder(&folder)?;
                sent = Some(send(&folder, request).doing("write to", &folder)?);
            }
            None => {}
            Some(file) => {
                let text = fs::read_to_string(file).doing("read", file.path())?;
                if let Some(outcome) =
                    text.lines().nth(1).and_then(|it| serde_json::from_str(it).ok())
                {
                    return Ok(Some(outcome));
                }
            }
        }
        if !is_running {
            return Ok(None);
        }
        std::thread::sleep(INTERVAL);
    }
}

fn send(folder: &Path, request: &impl Serialize) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.as_file().lock()?;
    // The job may be another user's, as under sudo. The checkpoint's folder keeps others out.
    file.as_file().set_permissions(Permissions::from_mode(0o666))?;
    file.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes())?;
    Ok(file)
}

/// The job's end.
pub struct Mailbox {
    pub folder: PathBuf,
    collected: HashSet<PathBuf>,
}

/// A request that is waiting for its outcome.
pub struct Asked<Request> {
    pub request: Request,
    file: File,
}

impl Mailbox {
    pub fn open(checkpoint: &Path) -> Result<Self> {
        let folder = checkpoint.join(FOLDER);
        disk::create_folder(&folder)?;
        Ok(Self { folder, collected: HashSet::new() })
    }

    /// The requests that have come since the last call.
    pub fn collect<Request: DeserializeOwned>(&mut self) -> Vec<Asked<Request>> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let paths: HashSet<_> = entries.map(|entry| entry.path()).collect();
        self.collected.retain(|path| paths.contains(path));
        let new = paths.into_iter().filter_map(|path| {
            // Even one that is collected is read, which removes it if its sender has gone.
            let asked = Asked::read(&path)?;
            self.collected.insert(path).then_some(asked)
        });
        new.collect()
    }
}

impl<Request: DeserializeOwned> Asked<Request> {
    /// `None` unless the file has a whole request, no outcome, and a sender who is still waiting.
    fn read(path: &Path) -> Option<Self> {
        let mut file = File::options().read(true).append(true).open(path).ok()?;
        let mut text = String::new();
        file.read_to_string(&mut text).ok().filter(|length| *length > 0)?;
        if !disk::is_locked(&file) {
            let _ = fs::remove_file(path);
            return None;
        }
        Some(Self { request: serde_json::from_str(&text).ok()?, file })
    }

    /// Whether its sender is still waiting.
    pub fn is_awaited(&self) -> bool {
        disk::is_locked(&self.file)
    }

    pub fn answer(mut self, outcome: &impl Serialize) {
        let line = serde_json::to_string(outcome).unwrap_or_default() + "\n";
        if let Err(cause) = self.file.write_all(line.as_bytes()) {
            warn!("cannot answer a request: {cause}");
        }
    }
}

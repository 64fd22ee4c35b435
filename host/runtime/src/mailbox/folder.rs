//! Requests on the local disk, each of which its sender holds locked while it waits.
//!
//! A socket would do too, but one that a crash leaves behind stops many tools from copying the
//! checkpoint.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tracing::info;
use wasmhost_core::{IoContext, Result, disk};
use wasmhost_state::is_in_use;

use super::{FOLDER, Mailbox, SENT, Sender, is_open, outcome};

const INTERVAL: Duration = Duration::from_millis(20);

pub fn hand_over(checkpoint: &Path, request: &str) -> Result<Option<String>> {
    let folder = checkpoint.join(FOLDER);
    let mut sent = None;
    loop {
        let is_running = is_in_use(checkpoint)?;
        match &sent {
            None if is_running => {
                info!("{SENT}");
                disk::create_folder(&folder)?;
                sent = Some(send(&folder, request).doing("write to", &folder)?);
            }
            None => {}
            Some(file) => {
                if let Some(outcome) =
                    outcome(&fs::read_to_string(file).doing("read", file.path())?)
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

fn send(folder: &Path, request: &str) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.as_file().lock()?;
    // The job may be another user's, as under sudo. The checkpoint's folder keeps others out.
    file.as_file().set_permissions(Permissions::from_mode(0o666))?;
    file.write_all(request.as_bytes())?;
    Ok(file)
}

pub struct Requests {
    folder: PathBuf,
    collected: HashSet<PathBuf>,
}

impl Requests {
    pub fn open(checkpoint: &Path) -> Result<Self> {
        let folder = checkpoint.join(FOLDER);
        disk::create_folder(&folder)?;
        Ok(Self { folder, collected: HashSet::new() })
    }
}

impl Mailbox for Requests {
    fn collect(&mut self) -> Vec<(String, Box<dyn Sender>)> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let paths: HashSet<_> = entries.map(|entry| entry.path()).collect();
        self.collected.retain(|path| paths.contains(path));
        let new = paths.into_iter().filter_map(|path| {
            // Even one that is collected is read, which removes it if its sender has gone.
            let (request, file) = read(&path)?;
            self.collected.insert(path.clone()).then(|| (request, Box::new(Held(file, path)) as _))
        });
        new.collect()
    }

    fn folder(&self) -> Option<PathBuf> {
        Some(self.folder.clone())
    }
}

/// `None` unless the file has a whole request, no outcome, and a sender who is still waiting.
fn read(path: &Path) -> Option<(String, File)> {
    let mut file = File::options().read(true).append(true).open(path).ok()?;
    let mut text = String::new();
    file.read_to_string(&mut text).ok().filter(|length| *length > 0)?;
    if !disk::is_locked(&file) {
        let _ = fs::remove_file(path);
        return None;
    }
    is_open(&text).then_some((text, file))
}

struct Held(File, PathBuf);

impl Sender for Held {
    fn is_waiting(&self) -> bool {
        disk::is_locked(&self.0)
    }

    fn answer(&mut self, outcome: &str) -> Result<()> {
        self.0.write_all(outcome.as_bytes()).doing("write", &self.1)
    }
}

//! Whether a local folder is a checkpoint or may become one, and the lock that a job holds on it.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use wasmhost_core::{Diagnostic, IoContext, Result, disk};

use crate::pages::DATABASE;

const LOCK: &str = "lock";
/// What the Python package marks the checkpoint of a job on Spark with.
const OF_SPARK: &str = "spark.json";

/// [`is_locked`] holds the lock for an instant, so a job that finds it taken tries again.
const LOCK_ATTEMPTS: usize = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

/// Whether a process is running on the checkpoint in `folder`.
pub(crate) fn is_locked(folder: &Path) -> bool {
    File::open(folder.join(LOCK)).is_ok_and(|lock| disk::is_locked(&lock))
}

/// Whether `folder` has yet to become a checkpoint. It fails if it is somebody's folder of other
/// things.
pub fn is_vacant(folder: &Path) -> Result<bool> {
    disk::check_place(folder)?;
    check_not_sparks(folder)?;
    if folder.join(LOCK).exists() || folder.join(DATABASE).exists() {
        return Ok(false);
    }
    if !folder.exists() {
        return Ok(true);
    }
    let mut names = fs::read_dir(folder).doing("list", folder)?.flatten().map(|it| it.file_name());
    // The root of a volume that was mounted for the purpose has `lost+found` in it.
    let Some(name) = names.find(|name| name != "lost+found" && name != LOCK) else {
        return Ok(true);
    };
    let (folder, name) = (folder.display(), name.display());
    let diagnostic = Diagnostic::new(format!("{folder} is not a checkpoint: it holds `{name}`"));
    Err(diagnostic.help("give --checkpoint a new or empty folder").into())
}

pub(crate) fn check_not_sparks(folder: &Path) -> Result<(), Diagnostic> {
    if !folder.join(OF_SPARK).exists() {
        return Ok(());
    }
    let diagnostic =
        Diagnostic::new(format!("{} is the checkpoint of a job on Spark", folder.display()));
    Err(diagnostic.help("only `run --master` can use it; without that, give another --checkpoint"))
}

/// Makes `folder` ours alone.
pub(crate) fn claim(folder: &Path) -> Result<File> {
    if is_vacant(folder)? {
        disk::create_folder(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o700)).doing("protect", folder)?;
    }
    for _ in 0..LOCK_ATTEMPTS {
        if let Some(lock) = disk::claim(&folder.join(LOCK))? {
            return Ok(lock);
        }
        std::thread::sleep(LOCK_PAUSE);
    }
    let diagnostic =
        Diagnostic::new(format!("checkpoint {} is in use by another process", folder.display()));
    Err(diagnostic.help("stop that job first, or give this one another --checkpoint").into())
}

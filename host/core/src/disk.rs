//! Folders and files that outlast a power cut, and locks on them.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use rustix::fs::{Access, CWD, Mode, OFlags, access, fsync, mkdirat, openat, renameat};
use rustix::io::Errno;

use crate::{Diagnostic, IoContext, Result};

/// The longest path that the system takes.
pub const MAX_PATH_BYTES: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

/// Refuses a place for a folder where trying again, as after a full disk, would not help.
pub fn check_place(folder: &Path) -> Result<(), Diagnostic> {
    let nearest = folder.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."));
    let problem = match access(nearest, Access::WRITE_OK | Access::EXEC_OK) {
        _ if !nearest.is_dir() => "is not a folder",
        Err(Errno::ACCESS | Errno::PERM) => "may not be written by this user",
        _ => return Ok(()),
    };
    let (folder, nearest) = (folder.display(), nearest.display());
    Err(Diagnostic::new(format!("cannot create the folder {folder}: {nearest} {problem}")))
}

/// Creates a folder and any missing ones above it, so that they outlast a power cut.
pub fn create_folder(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let parent = parent_of(folder);
    create_folder(parent)?;
    match fs::create_dir(folder) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists && folder.is_dir() => {}
        created => created.doing("create the folder", folder)?,
    }
    sync(parent)
}

/// Creates a folder, or removes the files that are in it.
pub fn empty_folder(folder: &Path) -> Result<()> {
    create_folder(folder)?;
    for entry in fs::read_dir(folder).doing("list", folder)? {
        remove(&entry.doing("list", folder)?.path())?;
    }
    Ok(())
}

/// Removes a file, unless it is gone already.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.doing("remove", path),
    }
}

/// Gives a file new content in one step, so that it outlasts a power cut.
pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let draft = path.with_added_extension("tmp");
    let mut file = File::create(&draft).doing("create", &draft)?;
    write(&mut file).and_then(|()| file.sync_all()).doing("write", &draft)?;
    fs::rename(&draft, path).doing("replace", path)?;
    sync(parent_of(path))
}

/// Moves a file, unless it is gone already, to a path that is over [`MAX_PATH_BYTES`]. Its folders
/// are made and opened one at a time, and all of it outlasts a power cut.
pub(crate) fn move_deep(from: &Path, to: &Path) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut folder = openat(CWD, ".", flags, Mode::empty())?;
    for name in parent_of(to) {
        match mkdirat(&folder, name, Mode::from_raw_mode(0o777)) {
            Err(Errno::EXIST) => {}
            made => made.and_then(|()| fsync(&folder))?,
        }
        folder = openat(&folder, name, flags, Mode::empty())?;
    }
    if from.try_exists()? {
        renameat(CWD, from, &folder, to.file_name().unwrap_or_default())?;
    }
    Ok(fsync(&folder)?)
}

/// Holds `path` against other processes for as long as the file is kept. `None` if one has it.
pub fn claim(path: &Path) -> Result<Option<File>> {
    let file = File::options().create(true).append(true).open(path).doing("create", path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(cause)) => Err(cause).doing("lock", path),
    }
}

/// Whether someone holds `file` as [`claim`] does. If not, it is held against them while it is open.
pub fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock))
}

/// The folder that holds `path`, which is `.` for a bare name.
pub fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a file, or the names in a folder, outlast a power cut.
pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).doing("sync", path)
}

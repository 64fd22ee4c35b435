//! Replaces the files of a folder at one instant, so that a reader sees all old ones or all new ones.
//!
//! A twin of the folder is made of hard links, and the two trade places. Whatever a crash leaves of the
//! twin is links, or files that were to go, so the next attempt simply begins again.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::Builder;
use tracing::warn;
use walkdir::WalkDir;
use wasmhost_core::Result;
use wasmhost_core::disk::{create_folder, parent_of, remove};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::staging::Move;

use super::destination::partition_of;

/// Makes the `moves` from `hidden` to `root`, one partition at a time. It leaves them all to be made one
/// by one if that cannot be done, as on NFS, or for a `root` that is a mount point. A rebuild will
/// [`rehearse`] to find that out beforehand.
pub fn exchange_folders(root: &Path, hidden: &Path, moves: &[Move]) -> Result<()> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for step in moves {
        folders.entry(partition_of(&step.to)).or_default().push(step);
    }
    let mut folders = Vec::from_iter(folders);
    // Under another `partitionBy`, the old rows must be gone before the new ones appear.
    folders.sort_by_key(|(_, moves)| moves.iter().any(|it| it.from.is_some()));
    for (partition, moves) in folders {
        let folder = root.join(partition);
        create_folder(&folder)?;
        let exchanged = folder.canonicalize().and_then(|folder| {
            let twin = twin_of(&folder, hidden, partition);
            let exchanged = exchange(&folder, &twin, hidden, &moves);
            exchanged.and(remove_tree(&twin))
        });
        if let Err(cause) = exchanged {
            let folder = folder.display();
            warn!(
                "cannot exchange {folder} at once, so its old files go before the new come: {cause}"
            );
            return Ok(());
        }
        FailurePoint::Renamed.pass();
        moves.iter().flat_map(|it| &it.from).try_for_each(|name| remove(&hidden.join(name)))?;
    }
    Ok(())
}

/// Goes through the steps of exchanging a `partition` with two folders of its own, and leaves nothing.
pub fn rehearse(root: &Path, hidden: &Path, partition: &Path) -> io::Result<()> {
    let folder = root.join(partition).canonicalize()?;
    let twin = twin_of(&folder, hidden, partition);
    let prefix = format!(".{}", twin.file_name().unwrap_or_default().display());
    let stand_in = |within| Builder::new().prefix(&prefix).tempdir_in(within);
    // A sink that has lost its hidden folder will make that anew, in `root`.
    let place = Some(parent_of(&twin)).filter(|it| it.exists()).unwrap_or(root);
    let (old, new) = (stand_in(&*folder)?, stand_in(place)?);
    File::create(old.path().join("file"))?;
    fs::hard_link(old.path().join("file"), new.path().join("file"))?;
    adopt_access(new.path(), &folder.metadata()?)?;
    Ok(renameat_with(CWD, new.path(), CWD, old.path(), RenameFlags::EXCHANGE)?)
}

/// It must lie outside the `folder` that it trades places with.
fn twin_of(folder: &Path, hidden: &Path, partition: &Path) -> PathBuf {
    if !partition.as_os_str().is_empty() {
        return hidden.with_file_name("twin");
    }
    let name = folder.file_name().unwrap_or_default().display();
    folder.with_file_name(format!(".{name}.wasmhost-twin"))
}

fn exchange(folder: &Path, twin: &Path, hidden: &Path, moves: &[&Move]) -> io::Result<()> {
    let name = |step: &Move| PathBuf::from(Path::new(&step.to).file_name().unwrap_or_default());
    let staged = |step: &Move| step.from.as_ref().map(|from| hidden.join(from));
    // One whose staged file is gone was made by an earlier attempt.
    let left = Vec::from_iter(moves.iter().filter(|it| staged(it).is_none_or(|it| it.exists())));
    let replaced = HashSet::<_>::from_iter(left.iter().map(|it| name(it)));
    remove_tree(twin)?;
    let mut folders = Vec::new();
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        let within = entry.path().strip_prefix(folder).map_err(io::Error::other)?;
        if entry.file_type().is_dir() {
            fs::create_dir(twin.join(within))?;
            folders.push((twin.join(within), entry.metadata()?));
        } else if !replaced.contains(within) {
            fs::hard_link(entry.path(), twin.join(within))?;
        }
    }
    for step in left {
        staged(step).map_or(Ok(()), |from| fs::hard_link(from, twin.join(name(step))))?;
    }
    for (path, original) in folders {
        adopt_access(&path, &original)?;
        File::open(path)?.sync_all()?;
    }
    renameat_with(CWD, twin, CWD, folder, RenameFlags::EXCHANGE)?;
    File::open(parent_of(folder))?.sync_all()
}

fn adopt_access(path: &Path, original: &fs::Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, chown};
    chown(path, Some(original.uid()), Some(original.gid()))?;
    fs::set_permissions(path, original.permissions())
}

fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

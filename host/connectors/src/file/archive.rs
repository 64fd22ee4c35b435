//! Moves a file that has been read into the folder of `sourceArchiveDir`.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use wasmhost_core::checksum::Checksum;
use wasmhost_core::{Error, IoContext, Result, disk};

use super::content::each_part;
use super::provenance::full_path;
use super::stamp::Stamp;

/// As in Spark, a file keeps its whole path within the archive.
pub fn within(archive: &Path, file: &Path) -> PathBuf {
    archive.iter().chain(full_path(file).iter().skip(1)).collect()
}

/// Gives the folder that `file` is now in, or `None` if it is no longer as it was `read`.
pub fn move_into(archive: &Path, file: &Path, read: Stamp) -> Result<Option<PathBuf>> {
    let wanted = within(archive, file);
    let folder = disk::parent_of(&wanted);
    disk::create_folder(folder)?;
    let (vacant, earlier) = vacant(&wanted)?;
    if !read.holds_at(file) {
        return Ok(None);
    }
    match fs::rename(file, &vacant) {
        Err(cause) if cause.kind() == ErrorKind::CrossesDevices => {
            // A crash may have come between the copy and the removal.
            if !earlier.is_some_and(|earlier| is_copy(&earlier, file).unwrap_or(false)) {
                copy(file, &vacant)?;
            }
            if !read.holds_at(file) {
                return Ok(None);
            }
            disk::remove(file)?;
        }
        renamed => renamed.doing("archive", file)?,
    }
    Ok(Some(folder.into()))
}

/// `path`, or if an earlier file of its name is there, `path` with a number after it. With that
/// comes the last name that is taken.
fn vacant(path: &Path) -> Result<(PathBuf, Option<PathBuf>)> {
    let numbered = (1..u32::MAX).map(|number| path.with_added_extension(number.to_string()));
    let mut taken = None;
    for name in [path.into()].into_iter().chain(numbered) {
        if name.symlink_metadata().is_err() {
            return Ok((name, taken));
        }
        taken = Some(name);
    }
    Err(Error::Failed(format!("no name is left for {}", path.display())))
}

/// The copy appears whole, with the file's date and permissions, and outlasts a power cut.
fn copy(file: &Path, target: &Path) -> Result<()> {
    let draft = target.with_file_name(format!(".wasmhost-{:016x}", hash_of(target)));
    let write = || {
        fs::copy(file, &draft)?;
        File::open(&draft)?.set_modified(file.metadata()?.modified()?)
    };
    disk::remove(&draft)?;
    write().doing("archive", file)?;
    disk::sync(&draft)?;
    fs::rename(&draft, target).doing("archive", file)?;
    disk::sync(disk::parent_of(target))
}

fn hash_of(path: &Path) -> u64 {
    super::digest::hash(path.as_os_str().as_encoded_bytes())
}

fn is_copy(copy: &Path, file: &Path) -> io::Result<bool> {
    let checksum = |path| {
        let mut checksum = Checksum::default();
        each_part(File::open(path)?, |bytes| checksum = checksum.and(bytes)).map(|()| checksum)
    };
    Ok(copy.metadata()?.modified()? == file.metadata()?.modified()?
        && checksum(copy)? == checksum(file)?)
}

//! Whole files, in a local folder or under a prefix of an object store.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use wasmhost_core::checksum::Summing;
use wasmhost_core::{Diagnostic, IoContext, Result, disk};
use wasmhost_objects::{Location, Transfer, Upload, is_url};

/// The longest name of a folder, unless the file system allows less.
const MAX_NAME_BYTES: usize = 255;
/// The longest key that S3 takes.
const MAX_KEY_BYTES: usize = 1024;

#[derive(Clone)]
pub enum Store {
    Folder(PathBuf),
    Prefix(Location),
}

/// A file that is durable once its upload, if it has one, has ended.
pub struct Written {
    pub size: u64,
    pub crc: u32,
    pub upload: Option<Transfer<()>>,
}

/// How many bytes a store leaves for the folders of a partition.
#[derive(Clone, Copy)]
pub struct Room {
    /// For each of them.
    pub name: usize,
    /// For all, each with its slash.
    pub route: usize,
}

impl Store {
    /// That of a path or a URL. It makes no request.
    pub fn at(place: &Path) -> Result<Self, Diagnostic> {
        Ok(if is_url(place) {
            Self::Prefix(Location::open(place)?)
        } else {
            Self::Folder(place.into())
        })
    }

    /// What is left in the path of a file whose name has so many bytes, however a folder is reached.
    pub fn room(&self, name_bytes: usize) -> Room {
        let folder = match self {
            Self::Folder(folder) => folder,
            Self::Prefix(prefix) => {
                let route = MAX_KEY_BYTES.saturating_sub(prefix.to_string().len() + name_bytes);
                return Room { name: MAX_NAME_BYTES, route };
            }
        };
        let full = std::path::absolute(folder).unwrap_or_default();
        let taken = [folder, &full].map(|it| it.join("").as_os_str().len() + name_bytes);
        let system = full.ancestors().find_map(|above| rustix::fs::statvfs(above).ok());
        let name =
            system.map(|it| it.f_namemax as usize).filter(|max| (1..MAX_NAME_BYTES).contains(max));
        Room {
            name: name.unwrap_or(MAX_NAME_BYTES),
            route: disk::MAX_PATH_BYTES.saturating_sub(taken[0].max(taken[1])),
        }
    }

    /// Makes the file of this `name`, which may have slashes.
    pub fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
    ) -> Result<Written> {
        match self {
            Self::Folder(folder) => {
                let path = folder.join(name);
                disk::create_folder(disk::parent_of(&path))?;
                let mut summing = Summing::new(File::create(&path).doing("create", &path)?);
                fill(&mut summing).doing("write", &path)?;
                let (file, crc) = summing.finish();
                let size =
                    file.sync_all().and_then(|()| file.metadata()).doing("write", &path)?.len();
                disk::sync(disk::parent_of(&path))?;
                Ok(Written { size, crc, upload: None })
            }
            Self::Prefix(prefix) => {
                let location = prefix.join(name)?;
                let mut summing = Summing::new(Upload::new(location.clone()));
                fill(&mut summing).doing("write", location.to_string().as_ref())?;
                let (upload, crc) = summing.finish();
                Ok(Written { size: upload.size(), crc, upload: Some(upload.finish()?) })
            }
        }
    }
}

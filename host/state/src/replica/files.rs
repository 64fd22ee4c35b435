//! Keeps the files of a replica in its database too: rejected records, plugins, the last copies of
//! tables, and the outboxes of sinks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};

use rusqlite::{Connection, params};
use walkdir::WalkDir;
use wasmhost_core::{Error, IoContext, Result, disk, drafts};

pub const SCHEMA: &str = include_str!("files.sql");

const PART_BYTES: u64 = 1 << 20;

/// The files as they were when they were packed, by their names.
pub struct Packed(BTreeMap<String, Stamp>);

#[derive(PartialEq)]
enum Stamp {
    /// Its size, since it only grows.
    Draft(u64),
    /// Its inode, its size and the time of its last change.
    Other(u64, u64, i64, i64),
}

impl Packed {
    /// The files in the folders of `checkpoint`. A hidden one is a draft that another thread is writing.
    pub fn list(checkpoint: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(checkpoint).min_depth(2) {
            let failed = |cause| Error::caused("cannot list the checkpoint", cause);
            let entry = entry.map_err(failed)?;
            if entry.file_type().is_file()
                && !entry.file_name().as_encoded_bytes().starts_with(b".")
            {
                let file = entry.metadata().map_err(failed)?;
                let name = entry.path().strip_prefix(checkpoint).unwrap_or(entry.path());
                let stamp = match name.extension().is_some_and(|it| it == drafts::EXTENSION) {
                    true => Stamp::Draft(file.size()),
                    false => Stamp::Other(file.ino(), file.size(), file.ctime(), file.ctime_nsec()),
                };
                files.insert(name.display().to_string(), stamp);
            }
        }
        Ok(Self(files))
    }

    /// Brings `database` up to date with the files, within its transaction.
    pub fn update(&mut self, database: &Connection, checkpoint: &Path) -> Result<()> {
        let now = Self::list(checkpoint)?;
        for name in self.0.keys().filter(|name| !now.0.contains_key(*name)) {
            delete(database, name)?;
        }
        for (name, stamp) in &now.0 {
            let packed_bytes = match (self.0.get(name), stamp) {
                (Some(old), new) if old == new => continue,
                (Some(Stamp::Draft(old)), Stamp::Draft(new)) if old < new => Some(*old),
                (Some(_), _) => delete(database, name).map(|()| None)?,
                (None, _) => None,
            };
            pack(database, name, &checkpoint.join(name), packed_bytes)?;
        }
        *self = now;
        Ok(())
    }
}

fn delete(database: &Connection, name: &str) -> Result<()> {
    let delete = "DELETE FROM packed_files WHERE name = ? RETURNING id";
    let id: i64 = database.query_one(delete, [name], |row| row.get(0))?;
    Ok(database.execute("DELETE FROM packed_parts WHERE file = ?", [id]).map(drop)?)
}

/// Adds a file, or what it has gained since it had `packed_bytes`.
fn pack(database: &Connection, name: &str, path: &Path, packed_bytes: Option<u64>) -> Result<()> {
    let statement = match packed_bytes {
        Some(_) => "SELECT id FROM packed_files WHERE name = ?",
        None => "INSERT INTO packed_files (name) VALUES (?) RETURNING id",
    };
    let id: i64 = database.query_one(statement, [name], |row| row.get(0))?;
    let (mut file, mut part) = (File::open(path).doing("read", path)?, Vec::new());
    file.seek(SeekFrom::Start(packed_bytes.unwrap_or(0))).doing("read", path)?;
    while (&file).take(PART_BYTES).read_to_end(&mut part).doing("read", path)? > 0 {
        database.execute("INSERT INTO packed_parts VALUES (?, ?)", params![id, part])?;
        part.clear();
    }
    Ok(())
}

/// Makes the files in `checkpoint` those that `database` holds.
pub fn unpack(database: &Connection, checkpoint: &Path) -> Result<()> {
    Packed::list(checkpoint)?.0.keys().try_for_each(|name| disk::remove(&checkpoint.join(name)))?;
    let mut files = database.prepare("SELECT id, name FROM packed_files")?;
    let mut parts =
        database.prepare("SELECT bytes FROM packed_parts WHERE file = ? ORDER BY rowid")?;
    for file in files.query_map([], |row| <(i64, String)>::try_from(row))? {
        let (id, name) = file?;
        // Whoever can write to the bucket must not thereby write to this machine.
        if !Path::new(&name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::Damaged(format!("it has a file called `{name}`")));
        }
        let path = checkpoint.join(name);
        fs::create_dir_all(disk::parent_of(&path)).doing("create", &path)?;
        let mut file = File::create(&path).doing("create", &path)?;
        for part in parts.query_map([id], |row| row.get::<_, Vec<u8>>(0))? {
            file.write_all(&part?).doing("write", &path)?;
        }
    }
    Ok(())
}

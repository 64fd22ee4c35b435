//! The files that a plugin carries: a source, its packages and their data.
//!
//! Each is a custom section at the end of the component, which holds its path, a NUL, and its
//! content as one Zstandard frame. What comes before them is compiled and cached by itself, so a
//! new source for the same interpreter needs no compiling.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::sync::OnceLock;

use bytes::Bytes;
use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{BinaryReader, Parser};

use crate::{LoadError, Wasm};

/// Checkpoints hold plugins, so another layout needs another name.
const SECTION: &str = "wasmhost:file@1";
const HEADER_BYTES: usize = 8;

/// Of all a plugin's files, unpacked. Only those that a guest opens are.
const MAX_UNPACKED_BYTES: u64 = 1 << 30;

/// Adds a file to the end of a component. `path` has no slash at either end.
pub fn carry(component: &mut Vec<u8>, path: &str, content: &[u8]) -> io::Result<()> {
    let data = [path.as_bytes(), b"\0", &zstd::bulk::compress(content, 3)?].concat();
    CustomSection { name: SECTION.into(), data: data.into() }.append_to_component(component);
    Ok(())
}

/// By their paths. Folders are implied, and a path that ends with a slash stands for an empty one.
#[derive(Default)]
pub(crate) struct Files(BTreeMap<String, File>);

pub(crate) struct File {
    pub(crate) length: u64,
    frame: Bytes,
    /// Shared by all guests.
    content: OnceLock<Option<Bytes>>,
}

impl Files {
    /// Parts a plugin into its code and its files.
    pub(crate) fn split(wasm: &Wasm) -> Result<(Wasm, Self), LoadError> {
        wasm.check_kind()?;
        let (bytes, mut files, mut code_end) = (&wasm.bytes, Self::default(), None);
        if !Parser::is_component(bytes) {
            return Ok((wasm.clone(), files));
        }
        let mut reader = BinaryReader::new(&bytes[HEADER_BYTES..], HEADER_BYTES);
        while !reader.eof() {
            let start = reader.original_position();
            match carried(&mut reader).map_err(LoadError::invalid)? {
                Some(data) => {
                    code_end.get_or_insert(start);
                    let file = File::parse(bytes.slice_ref(data));
                    files.0.extend([file.ok_or(LoadError::invalid("a file in it is damaged"))?]);
                }
                // A tool may have added a section of its own.
                None => code_end = None,
            }
        }
        let lengths = files.0.values().map(|file| file.length);
        if lengths.fold(0, u64::saturating_add) > MAX_UNPACKED_BYTES {
            return Err(LoadError::invalid("its files are over the limit of 1 GiB"));
        }
        Ok((code_end.map_or_else(|| wasm.clone(), |end| Wasm::new(bytes.slice(..end))), files))
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn get(&self, path: &str) -> Option<&File> {
        self.0.get(path)
    }

    pub(crate) fn has_folder(&self, path: &str) -> bool {
        self.0.contains_key(&format!("{path}/")) || self.entry_after(path, "").is_some()
    }

    /// The first entry of `folder` that sorts after `previous`. A folder's name ends with a slash.
    pub(crate) fn entry_after(&self, folder: &str, previous: &str) -> Option<&str> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        // `0` follows the slash, and so all that is within a folder.
        let start = match previous.strip_suffix('/') {
            Some(folder) => Bound::Included(format!("{prefix}{folder}0")),
            None => Bound::Excluded(format!("{prefix}{previous}")),
        };
        let (path, _) = self.0.range((start, Bound::Unbounded)).next()?;
        path.strip_prefix(&prefix)?.split_inclusive('/').next()
    }
}

impl FromIterator<(String, File)> for Files {
    fn from_iter<I: IntoIterator<Item = (String, File)>>(files: I) -> Self {
        Self(files.into_iter().collect())
    }
}

/// Reads one section, and gives its data if it is a file.
fn carried<'a>(reader: &mut BinaryReader<'a>) -> wasmparser::Result<Option<&'a [u8]>> {
    let (id, mut section) = (reader.read_u8()?, reader.read_reader()?);
    if id != 0 || section.read_string()? != SECTION {
        return Ok(None);
    }
    section.read_bytes(section.bytes_remaining()).map(Some)
}

impl File {
    /// One that needs no unpacking.
    pub(crate) fn plain(content: Bytes) -> Self {
        Self { length: content.len() as u64, frame: Bytes::new(), content: Some(content).into() }
    }

    fn parse(data: Bytes) -> Option<(String, Self)> {
        let end = memchr::memchr(0, &data)?;
        let (path, frame) = (str::from_utf8(&data[..end]).ok()?, data.slice(end + 1..));
        let length = zstd::zstd_safe::get_frame_content_size(&frame).ok()??;
        Some((path.into(), Self { length, frame, content: OnceLock::new() }))
    }

    /// `None` if it is damaged.
    pub(crate) fn content(&self) -> Option<Bytes> {
        let unpack = || zstd::bulk::decompress(&self.frame, self.length as usize).ok();
        self.content.get_or_init(|| unpack().map(Bytes::from)).clone()
    }
}

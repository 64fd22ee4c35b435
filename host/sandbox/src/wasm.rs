//! A plugin's file: a component, or a core module that can be made into one.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::panic;
use std::path::Path;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW_1,
    WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as PREVIEW_1_ADAPTER,
};
use wit_component::ComponentEncoder;

use crate::LoadError;

const WASM_MAGIC: &[u8] = b"\0asm";
const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

/// The bytes of a plugin's file, which have not been checked yet.
#[derive(Clone)]
pub struct Wasm {
    pub(crate) bytes: Bytes,
    sha256: String,
    /// The bytes are then the reason why a source could not be built.
    is_unbuilt: bool,
}

impl Wasm {
    /// The size of the largest plugin. One in Python has about 21 MiB.
    pub const MAX_BYTES: usize = 256 << 20;

    /// Reads a file, unless it is too large.
    pub fn read(path: &Path) -> io::Result<Self> {
        let (file, limit) = (File::open(path)?, Self::MAX_BYTES as u64);
        let mut bytes = Vec::new();
        // A pipe or a device has no length to go by.
        if file.metadata()?.len() > limit
            || file.take(limit + 1).read_to_end(&mut bytes)? > Self::MAX_BYTES
        {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, LoadError::TooLarge));
        }
        Ok(Self::new(bytes))
    }

    /// Takes any bytes.
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { sha256: format!("{:x}", Sha256::digest(&bytes)), bytes, is_unbuilt: false }
    }

    /// What a source that cannot be built comes to: a version that fails to load, for `reason`.
    pub fn unbuilt(reason: String) -> Self {
        Self { is_unbuilt: true, ..Self::new(reason) }
    }

    /// The plugin that ships inside the host as `file_name`, such as `strlen.wasm`.
    pub fn bundled(file_name: &str) -> Option<Self> {
        Some(Self::new(match file_name {
            "jsonparse.wasm" => &include_bytes!("../bundled/jsonparse.wasm")[..],
            "strlen.wasm" => include_bytes!("../bundled/strlen.wasm"),
            _ => return None,
        }))
    }

    /// As they were given.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The hash of the bytes, in lower-case hex.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    /// The bytes, or if they are a core module that carries its WIT, a component made of that.
    pub fn component(&self) -> Result<Cow<'_, [u8]>, LoadError> {
        self.check_kind()?;
        // Wasmtime and wit-component take a section's word for its length, and panic if it is cut.
        let mut sections = wasmparser::Parser::new(0).parse_all(&self.bytes);
        sections.try_for_each(|section| section.map(drop)).map_err(LoadError::invalid)?;
        if self.bytes.starts_with(CORE_MODULE_HEADER) {
            // wit-component expects a toolchain's output, and asserts things that damage makes
            // false.
            panic::catch_unwind(|| wrap(&self.bytes))
                .unwrap_or_else(|_| Err(LoadError::invalid("its WIT types cannot be read")))
                .map(Cow::Owned)
        } else {
            Ok(Cow::Borrowed(&self.bytes))
        }
    }

    pub(crate) fn check_kind(&self) -> Result<(), LoadError> {
        if self.is_unbuilt {
            Err(LoadError::Unbuilt(String::from_utf8_lossy(&self.bytes).into_owned()))
        } else if self.bytes.len() > Self::MAX_BYTES {
            Err(LoadError::TooLarge)
        } else if !self.bytes.starts_with(WASM_MAGIC) {
            Err(LoadError::NotWasm)
        } else {
            Ok(())
        }
    }
}

fn wrap(module: &[u8]) -> Result<Vec<u8>, LoadError> {
    let (without_wit, _) = wit_component::metadata::decode(module).map_err(LoadError::invalid)?;
    if without_wit.is_none() {
        return Err(LoadError::NoWit);
    }
    let mut encoder = ComponentEncoder::default().module(module).map_err(LoadError::invalid)?;
    // The libraries of C and Go speak WASI 0.1.
    if module.windows(PREVIEW_1.len()).any(|bytes| bytes == PREVIEW_1.as_bytes()) {
        encoder = encoder.adapter(PREVIEW_1, PREVIEW_1_ADAPTER).map_err(LoadError::invalid)?;
    }
    encoder.encode().map_err(LoadError::invalid)
}

//! What all builds share: a cache, and a way to show that they are under way.

use std::any::Any;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use wasmhost_sandbox::CacheFolder;

use crate::error::Result;

/// Shows that some work, such as `building clean.py`, is under way, until its result is dropped.
pub type Progress = Arc<dyn Fn(String) -> Box<dyn Any> + Send + Sync>;

/// Runs builds. Clones share its cache.
#[derive(Clone)]
pub struct Builder {
    cache: Option<CacheFolder>,
    progress: Progress,
}

impl Builder {
    /// `cache` is a folder for what has been built; an unusable folder just means no cache.
    pub fn new(cache: Option<&Path>, progress: Progress) -> Self {
        let cache = cache.and_then(|folder| CacheFolder::open(folder.join("builds")).ok());
        Self { cache, progress }
    }

    pub(crate) fn announce(&self, work: impl Into<String>) -> Box<dyn Any> {
        (self.progress)(work.into())
    }

    /// Something slow to `make`, such as an interpreter, that depends on its `recipe` alone.
    /// Processes that need it at the same time take turns, so that all get the same bytes.
    pub(crate) fn once(
        &self,
        what: &str,
        recipe: &[&[u8]],
        make: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let key = key(recipe);
        if let Some(bytes) = self.get(&key) {
            return Ok(bytes);
        }
        let _progress = self.announce(format!("building {what}, which is needed only once"));
        let turn = self.cache.as_ref().map(|cache| cache.path(&format!("{key}.lock")));
        let _turn = turn.and_then(|path| File::create(path).ok()).filter(|it| it.lock().is_ok());
        self.get(&key).map_or_else(|| make().inspect(|bytes| self.put(&key, bytes)), Ok)
    }

    pub(crate) fn get(&self, key: &str) -> Option<Vec<u8>> {
        self.cache.as_ref()?.get(key)
    }

    pub(crate) fn put(&self, key: &str, bytes: &[u8]) {
        if let Some(Err(cause)) = self.cache.as_ref().map(|cache| cache.put(key, bytes)) {
            tracing::debug!("cannot use the cache of built plugins: {cause}");
        }
    }
}

/// A name in the cache for what is made from `recipe`.
pub(crate) fn key(recipe: &[&[u8]]) -> String {
    let parts =
        recipe.iter().fold(Sha256::new(), |all, part| all.chain_update(Sha256::digest(part)));
    format!("{:x}", parts.finalize())
}

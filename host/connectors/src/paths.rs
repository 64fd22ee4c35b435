//! Tells local paths from the URLs of object stores, and both from other URLs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use wasmhost_objects::{check_url, is_url};

/// As [`local_path`], but the URL of an object store is taken too, as it stands.
pub fn path_or_url(base: &Path, path: impl AsRef<OsStr>) -> Result<PathBuf, String> {
    let path = Path::new(&path);
    if is_url(path) { check_url(path).map(|()| path.into()) } else { local_path(base, path) }
}

/// The local path that a flag or an option gives, which is relative to `base`. As in Spark, a URL
/// may have one slash, as in `file:/data` and `dbfs:/data`.
///
/// A refusal quotes no more of a URL than its scheme, since the rest may hold a secret.
pub fn local_path(base: &Path, path: impl AsRef<OsStr>) -> Result<PathBuf, String> {
    let path = path.as_ref().as_bytes();
    let is_of_a_scheme = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-._".contains(byte);
    let (scheme, rest) = path.split_at(path.iter().take_while(is_of_a_scheme).count());
    let has_scheme = scheme.first().is_some_and(u8::is_ascii_alphabetic) && rest.starts_with(b":/");
    let (base, path) = match has_scheme {
        false => (base, path),
        true if scheme.eq_ignore_ascii_case(b"file") => {
            (Path::new(""), rest.strip_prefix(b"://").unwrap_or(&rest[1..]))
        }
        true => {
            let scheme = scheme.escape_ascii();
            return Err(match is_url(format!("{scheme}://").as_ref()) {
                true if rest.starts_with(b"://") => format!("{scheme}:// is not supported here"),
                true => format!("a URL has two slashes, as in {scheme}://bucket/path"),
                false => format!("{scheme}:// is not supported"),
            });
        }
    };
    if path.is_empty() { Err("it is empty".into()) } else { Ok(base.join(OsStr::from_bytes(path))) }
}

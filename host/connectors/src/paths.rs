//! Tells local paths from URLs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The local path that a flag or an option gives, which is relative to `base`. As in Spark, a URL
/// may have one slash, as in `file:/data` and `dbfs:/data`.
///
/// A refusal quotes no more of a URL than its scheme, since the rest may hold a secret.
pub fn local_path(base: &Path, path: impl AsRef<OsStr>) -> Result<PathBuf, String> {
    let path = path.as_ref().as_bytes();
    let is_of_a_scheme = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-._".contains(byte);
    let (scheme, rest) = path.split_at(path.iter().take_while(is_of_a_scheme).count());
    let is_url = scheme.first().is_some_and(u8::is_ascii_alphabetic) && rest.starts_with(b":/");
    let (base, path) = match is_url {
        false => (base, path),
        true if scheme.eq_ignore_ascii_case(b"file") => {
            (Path::new(""), rest.strip_prefix(b"://").unwrap_or(&rest[1..]))
        }
        true => {
            let scheme = scheme.escape_ascii();
            return Err(format!("{scheme}:// is not supported, only local paths are"));
        }
    };
    if path.is_empty() { Err("it is empty".into()) } else { Ok(base.join(OsStr::from_bytes(path))) }
}

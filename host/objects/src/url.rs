//! The URLs of object stores. They travel as paths, since they serve wherever a path does.

use std::path::{Path, PathBuf};

use object_store::path::Path as Key;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cloud {
    Amazon,
    Azure,
    Google,
}

/// The first of each cloud is its canonical one.
const SCHEMES: [(&str, Cloud); 5] = [
    ("s3", Cloud::Amazon),
    ("s3a", Cloud::Amazon),
    ("abfss", Cloud::Azure),
    ("abfs", Cloud::Azure),
    ("gs", Cloud::Google),
];

pub(crate) struct Url<'a> {
    pub cloud: Cloud,
    /// The scheme and the bucket.
    pub bucket: &'a str,
    /// As in Spark, it is not percent-decoded.
    pub key: Key,
}

fn split(path: &Path) -> Option<(Cloud, &str, &str)> {
    let url = path.to_str()?;
    let (scheme, address) = url.split_once("://")?;
    let (_, cloud) = SCHEMES.into_iter().find(|(known, _)| *known == scheme)?;
    Some((cloud, url, address))
}

/// Whether `path` has the scheme of an object store.
pub fn is_url(path: &Path) -> bool {
    split(path).is_some()
}

/// Says what is wrong with such a URL. It quotes none of it, since that may hold a secret.
pub fn check_url(url: &Path) -> Result<(), String> {
    Url::parse(url).map(drop)
}

/// The one spelling of such a URL, by which two can be compared.
pub fn canonical_url(url: &Path) -> Option<PathBuf> {
    let (cloud, _, address) = split(url)?;
    let (scheme, _) = SCHEMES.into_iter().find(|(_, of)| *of == cloud)?;
    Some(format!("{scheme}://{address}").into())
}

impl<'a> Url<'a> {
    pub fn parse(url: &'a Path) -> Result<Self, String> {
        let (cloud, url, address) = split(url).ok_or("it is not the URL of an object store")?;
        let (name, key) = address.split_once('/').unwrap_or((address, ""));
        let is_plain = |it: char| {
            it.is_ascii_alphanumeric() || ".-_".contains(it) || it == '@' && cloud == Cloud::Azure
        };
        if name.is_empty() || !name.chars().all(is_plain) || key.contains('?') {
            return Err("a URL has only a bucket and a path; credentials and an endpoint go in \
                        environment variables"
                .into());
        }
        if key.contains('*') {
            return Err("a URL has no wildcards; use the option `pathGlobFilter`".into());
        }
        let key = Key::parse(key).map_err(|_| "its path has `//`, `..` or a control character")?;
        Ok(Self { cloud, bucket: &url[..url.len() - address.len() + name.len()], key })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(url: &str) -> Result<(String, String), String> {
        Url::parse(url.as_ref()).map(|it| (it.bucket.into(), it.key.into()))
    }

    #[test]
    fn a_key_is_taken_as_it_is_written() {
        for (url, bucket, key) in [
            ("s3://lake", "s3://lake", ""),
            ("s3a://lake/a b/c%20#d/", "s3a://lake", "a b/c%20#d"),
            ("abfss://c@a.dfs.core.windows.net/x", "abfss://c@a.dfs.core.windows.net", "x"),
        ] {
            assert_eq!(parts(url), Ok((bucket.into(), key.into())));
        }
    }

    #[test]
    fn a_refusal_quotes_nothing_of_the_url() {
        for url in
            ["s3://me:hunter2@a/b", "gs://a/b?sig=hunter2", "s3:///hunter2", "s3://a/x//hunter2"]
        {
            assert!(!parts(url).unwrap_err().contains("hunter2"), "{url}");
        }
    }
}

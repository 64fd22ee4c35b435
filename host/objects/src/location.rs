//! An object or a prefix, and the requests for it.

use std::error::Error as _;
use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::list::PaginatedListOptions;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt, PutMode, UpdateVersion};
use wasmhost_core::connector::Watch;
use wasmhost_core::{Diagnostic, Error, IoContext, Result};

use crate::bucket::Bucket;
use crate::fault::Denial;
use crate::transfer::Transfer;
use crate::url::{Cloud, Url};

/// An object is downloaded in ranges of this size, and so many at a time.
const RANGE_BYTES: u64 = 4 << 20;
const RANGES_AT_ONCE: usize = 8;
/// A job that is stopping still waits for a download of this size.
const BRIEF_BYTES: u64 = 64 << 20;
const LONGEST_COPY: Duration = Duration::from_secs(300);

/// An object, or the prefix of some, which need not exist.
///
/// An outage is waited for: as a job does once it is [`watched`](Self::watched), and until then
/// for 20 seconds.
#[derive(Clone)]
pub struct Location {
    pub(crate) bucket: Arc<Bucket>,
    pub(crate) key: Key,
    pub(crate) watch: Option<Watch>,
}

/// An object as it was at one time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    /// Its key within the prefix that was listed. Empty if it was asked for itself.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
    /// When it was written, by the store's clock.
    pub modified: SystemTime,
    /// It changes with the content.
    pub e_tag: Option<String>,
}

/// What a conditional write expects to replace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version(UpdateVersion);

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.bucket.name, self.key)
    }
}

impl Location {
    /// That of a URL. It makes no request.
    pub fn open(url: &Path) -> Result<Self, Diagnostic> {
        let url = Url::parse(url).map_err(Diagnostic::new)?;
        Ok(Self { bucket: Bucket::of(&url)?, key: url.key, watch: None })
    }

    /// The same, for a job that runs under `watch`.
    pub fn watched(&self, watch: &Watch) -> Self {
        Self { watch: Some(watch.clone()), ..self.clone() }
    }

    /// What has this `name` within it, which may have slashes.
    pub fn join(&self, name: &str) -> Result<Self> {
        let key = Key::parse(format!("{}/{name}", self.key));
        let key = key.map_err(|cause| Error::caused(format_args!("a name in {self}"), cause))?;
        Ok(Self { key, ..self.clone() })
    }

    /// The prefix that holds it, and its name there. `None` for a whole bucket.
    pub fn split_last(&self) -> Option<(Self, &str)> {
        Some((Self { key: self.key.parent()?, ..self.clone() }, self.key.filename()?))
    }

    pub(crate) fn start<T: Send + 'static, Work: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> Work,
    ) -> Transfer<T> {
        Transfer::start(self.watch.as_ref().map(|it| it.control.clone()), work(self.clone()))
    }

    /// The first objects under it, for a job that is starting. A wrong key or a missing bucket is
    /// then the job's mistake.
    pub fn probe(&self) -> Result<Vec<Object>> {
        self.probe_pages(1)
    }

    /// The same, for all of them.
    pub fn probe_all(&self) -> Result<Vec<Object>> {
        self.probe_pages(usize::MAX)
    }

    fn probe_pages(&self, count: usize) -> Result<Vec<Object>> {
        self.pages(count).wait().map_err(|error| match error {
            error if error.is_failure() && !error.is_transient() => {
                Diagnostic::new(error.to_string()).into()
            }
            error => error,
        })
    }

    /// All objects under it, at any depth. It takes a request for each thousand.
    pub fn list(&self) -> Transfer<Vec<Object>> {
        self.pages(usize::MAX)
    }

    fn pages(&self, count: usize) -> Transfer<Vec<Object>> {
        self.start(async move |at| {
            Ok(at.metas(count, None).await?.into_iter().map(|meta| at.describe(meta)).collect())
        })
    }

    /// So many pages of the objects under it. The store may leave out those up to `offset`.
    pub(crate) async fn metas(
        &self,
        pages: usize,
        offset: Option<&Key>,
    ) -> Result<Vec<ObjectMeta>> {
        let prefix = self.key.filename().map(|_| format!("{}/", self.key));
        let (mut objects, mut page_token) = (Vec::new(), None);
        for _ in 0..pages {
            let offset = offset.map(Key::to_string);
            let options = PaginatedListOptions { page_token, offset, ..Default::default() };
            let list = || self.bucket.client.list_paginated(prefix.as_deref(), options.clone());
            let page = self.require("list", list).await?;
            // Consoles mark a folder with an empty object, whose key is the prefix itself.
            objects.extend(page.result.objects.into_iter().filter(|it| it.location != self.key));
            page_token = page.page_token;
            if page_token.is_none() {
                break;
            }
        }
        Ok(objects)
    }

    fn describe(&self, meta: ObjectMeta) -> Object {
        let name = meta.location.as_ref().strip_prefix(self.key.as_ref()).unwrap_or_default();
        let name = name.trim_start_matches('/').into();
        Object { name, size: meta.size, modified: meta.last_modified.into(), e_tag: meta.e_tag }
    }

    /// The object that is here, if there is one.
    pub fn head(&self) -> Transfer<Option<Object>> {
        self.start(async |at| at.find().await)
    }

    pub(crate) async fn find(&self) -> Result<Option<Object>> {
        if self.key.filename().is_none() {
            return Ok(None);
        }
        let meta = self.insist("read", || self.bucket.client.head(&self.key)).await?;
        Ok(meta.map(|meta| self.describe(meta)))
    }

    /// Its content, if it exists and is small enough for memory.
    pub fn get(&self) -> Transfer<Option<(Bytes, Version)>> {
        self.start(async |at| at.read().await)
    }

    async fn read(&self) -> Result<Option<(Bytes, Version)>> {
        let get = || async {
            let reply = self.bucket.client.get(&self.key).await?;
            let ObjectMeta { e_tag, version, .. } = reply.meta.clone();
            Ok((reply.bytes().await?, Version(UpdateVersion { e_tag, version })))
        };
        self.insist("read", get).await
    }

    /// Writes its content to `file`, and gives that back, unless it is no longer this `object`.
    /// The inner error is the store's refusal of this object, and the outer is any other.
    pub fn download(&self, object: &Object, file: File) -> Transfer<Result<Option<File>>> {
        let (size, e_tag) = (object.size, object.e_tag.clone());
        self.start(async move |at| {
            let fetch = |start: u64| {
                let range = start..size.min(start + RANGE_BYTES);
                let (at, if_match) = (&at, e_tag.clone());
                async move {
                    if size - start > BRIEF_BYTES && at.is_stopping() {
                        return Err(Error::Stopped);
                    }
                    let _room = at.bucket.admit(range.end - start).await?;
                    let options =
                        GetOptions { range: Some(range.into()), if_match, ..Default::default() };
                    let client = &at.bucket.client;
                    let get =
                        || async { client.get_opts(&at.key, options.clone()).await?.bytes().await };
                    Ok(at.insist("read", get).await?.map(|bytes| (start, bytes)))
                }
            };
            let starts = stream::iter((0..size).step_by(RANGE_BYTES as usize));
            let mut ranges = starts.map(fetch).buffer_unordered(RANGES_AT_ONCE);
            while let Some(range) = ranges.next().await {
                match range {
                    Ok(Some((start, bytes))) => {
                        file.write_all_at(&bytes, start)
                            .doing("write to", &std::env::temp_dir())?;
                    }
                    Ok(None) => return Ok(Ok(None)),
                    Err(error) if error.source().is_some_and(|it| it.is::<Denial>()) => {
                        return Ok(Err(error));
                    }
                    Err(error) => return Err(error),
                }
            }
            Ok(Ok(Some(file)))
        })
    }

    /// Writes it whole, over whatever is there.
    pub fn put(&self, content: impl Into<Bytes>) -> Transfer<()> {
        let content = content.into();
        self.start(async |at| at.write(content).await)
    }

    pub(crate) async fn write(&self, content: Bytes) -> Result<()> {
        let put = || self.bucket.client.put(&self.key, content.clone().into());
        self.require("write", put).await.map(drop)
    }

    /// Writes it only if it is still the `expected` version, or with none, if it does not exist.
    /// Gives the new version if so. No other writer may have the same `content`.
    pub fn put_if(
        &self,
        content: impl Into<Bytes>,
        expected: Option<&Version>,
    ) -> Transfer<Option<Version>> {
        let content = content.into();
        let mode = expected.map_or(PutMode::Create, |it| PutMode::Update(it.0.clone()));
        self.start(async move |at| at.write_if(content, mode).await)
    }

    pub(crate) async fn write_if(&self, content: Bytes, mode: PutMode) -> Result<Option<Version>> {
        let client = &self.bucket.client;
        let put = || client.put_opts(&self.key, content.clone().into(), mode.clone().into());
        if let Some(written) = self.insist("write", put).await? {
            return Ok(Some(Version(written.into())));
        }
        // An earlier try may have taken effect, and lost its answer.
        Ok(self.read().await?.and_then(|(found, version)| (found == content).then_some(version)))
    }

    /// Has the store copy it, and says whether it was there. The copy is then whole, at this `size`.
    pub fn copy_to(&self, target: Self, size: u64) -> Transfer<bool> {
        self.start(async move |at| {
            let _room = at.bucket.admit(0).await?;
            let copy = || at.bucket.client.copy(&at.key, &target.key);
            let (was_there, began) =
                (target.insist("write", copy).await?.is_some(), Instant::now());
            // Azure may answer before it has finished, and the library does not tell.
            while was_there
                && at.bucket.cloud == Cloud::Azure
                && target.find().await?.is_some_and(|copy| copy.size != size)
            {
                if began.elapsed() > LONGEST_COPY {
                    return Err(Error::Failed(format!("the store has not finished copying {at}")));
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            Ok(was_there)
        })
    }

    /// Deletes the objects that have these `names` within it, unless they are gone already.
    pub fn delete(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Transfer<()> {
        let keys = names.into_iter().map(|name| Ok(self.join(name.as_ref())?.key));
        let keys: Result<Vec<_>> = keys.collect();
        self.start(async |at| {
            let keys = keys?;
            let delete = || {
                let all = stream::iter(keys.clone()).map(Ok).boxed();
                let deleted = at.bucket.client.delete_stream(all).map(|it| match it {
                    Ok(_) | Err(object_store::Error::NotFound { .. }) => Ok(()),
                    Err(error) => Err(error),
                });
                deleted.try_collect::<()>()
            };
            at.require("delete from", delete).await
        })
    }
}

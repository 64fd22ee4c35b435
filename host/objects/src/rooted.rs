//! A prefix as an `ObjectStore`, for a library that makes its own requests.
//!
//! Those then wait out outages as ours do, and their errors hold no secret. Such a library reads and
//! writes small files, so each is held in memory.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use object_store::path::Path as Key;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result, UploadPart,
};

use crate::location::Location;

/// Its keys are relative to the prefix. It can get, put and list. The source of a
/// [`Generic`](Error::Generic) error is one of ours.
#[derive(Clone)]
pub struct Rooted(pub Location);

impl fmt::Display for Rooted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl fmt::Debug for Rooted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

fn ours(error: wasmhost_core::Error) -> Error {
    Error::Generic { store: "store", source: error.into() }
}

fn unsupported(operation: &str) -> Error {
    Error::NotImplemented { operation: operation.into(), implementer: "wasmhost".into() }
}

impl Rooted {
    fn at(&self, key: &Key) -> Result<Location> {
        self.0.join(key.as_ref()).map_err(ours)
    }

    fn list_after(
        &self,
        prefix: Option<&Key>,
        offset: Key,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let (root, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let list = async move {
            let after = root.at(&offset)?.key;
            let found = root.at(&prefix)?.metas(usize::MAX, Some(&after)).await.map_err(ours)?;
            let within =
                found.into_iter().filter(|meta| meta.location > after).filter_map(|meta| {
                    let location = meta.location.prefix_match(&root.0.key)?.collect();
                    Some(Ok(ObjectMeta { location, ..meta }))
                });
            Ok::<_, Error>(stream::iter(Vec::from_iter(within)))
        };
        stream::once(list).try_flatten().boxed()
    }
}

#[async_trait]
impl ObjectStore for Rooted {
    async fn put_opts(&self, key: &Key, payload: PutPayload, how: PutOptions) -> Result<PutResult> {
        let (at, content) = (self.at(key)?, Bytes::from(payload));
        match how.mode {
            PutMode::Overwrite => at.write(content).await.map_err(ours)?,
            PutMode::Create => {
                let taken = || Error::AlreadyExists { path: key.to_string(), source: "".into() };
                at.write_if(content, PutMode::Create).await.map_err(ours)?.ok_or_else(taken)?;
            }
            PutMode::Update(_) => return Err(unsupported("update")),
        }
        Ok(PutResult { e_tag: None, version: None, extensions: Default::default() })
    }

    async fn put_multipart_opts(
        &self,
        key: &Key,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Parts { root: self.clone(), key: key.clone(), parts: Vec::new() }))
    }

    async fn get_opts(&self, key: &Key, options: GetOptions) -> Result<GetResult> {
        let at = self.at(key)?;
        let get = || async {
            let reply = at.bucket.client.get_opts(&at.key, options.clone()).await?;
            let (meta, range) = (reply.meta.clone(), reply.range.clone());
            let content = if options.head { Bytes::new() } else { reply.bytes().await? };
            Ok(GetResult {
                payload: GetResultPayload::Stream(stream::iter([Ok(content)]).boxed()),
                meta: ObjectMeta { location: key.clone(), ..meta },
                range,
                attributes: Default::default(),
                extensions: Default::default(),
            })
        };
        let _room = at.bucket.admit(0).await.map_err(ours)?;
        let found = at.insist("read", get).await.map_err(ours)?;
        found.ok_or_else(|| Error::NotFound { path: key.to_string(), source: "".into() })
    }

    fn list(&self, prefix: Option<&Key>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_after(prefix, Key::default())
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Key>,
        offset: &Key,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_after(prefix, offset.clone())
    }

    async fn list_with_delimiter(&self, _: Option<&Key>) -> Result<ListResult> {
        Err(unsupported("list folders"))
    }

    fn delete_stream(&self, _: BoxStream<'static, Result<Key>>) -> BoxStream<'static, Result<Key>> {
        stream::iter([Err(unsupported("delete"))]).boxed()
    }

    async fn copy_opts(&self, _: &Key, _: &Key, _: CopyOptions) -> Result<()> {
        Err(unsupported("copy"))
    }
}

/// An object that is put once all of it is there.
#[derive(Debug)]
struct Parts {
    root: Rooted,
    key: Key,
    parts: Vec<Bytes>,
}

#[async_trait]
impl MultipartUpload for Parts {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.parts.extend(part);
        async { Ok(()) }.boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let whole = self.parts.drain(..).collect();
        self.root.put_opts(&self.key, whole, PutOptions::default()).await
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

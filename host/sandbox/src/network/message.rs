//! Requests and replies, each whole in memory, so that a request can be sent again.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderMap, LOCATION, USER_AGENT};
use hyper::{Method, StatusCode};
use url::Url;

/// Of a request, and of a reply.
pub(crate) const MAX_BODY_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

pub(crate) type Reply = hyper::Response<Bytes>;

/// Why a request has no reply. It never quotes a path, a query or a header, which may be secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("the sandbox denies {0}")]
    Denied(String),
    #[error("invalid request: {0}")]
    Invalid(String),
    #[error("the body of the {0} is over the limit of {limit} MiB", limit = MAX_BODY_BYTES >> 20)]
    TooLarge(&'static str),
    /// Nothing was sent, so the request cannot be to blame.
    #[error("cannot connect: {0}")]
    Unreachable(String),
    #[error("no whole reply within {0:?}")]
    Late(Duration),
    #[error("the reply is broken: {0}")]
    Broken(#[from] hyper::Error),
}

impl Request {
    pub(crate) fn new(method: Method, url: &str, headers: HeaderMap) -> Result<Self, Problem> {
        let url = Url::parse(url).map_err(Problem::invalid)?;
        Ok(Self { method, url, headers, body: Bytes::new() })
    }

    /// The request that `reply` asks for instead of this one, if it does.
    pub(super) fn redirected(&self, reply: &Reply) -> Option<Self> {
        let becomes_get = match reply.status() {
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => self.method == Method::POST,
            StatusCode::SEE_OTHER => self.method != Method::HEAD,
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => false,
            _ => return None,
        };
        let location = String::from_utf8_lossy(reply.headers().get(LOCATION)?.as_bytes());
        let mut next = Self { url: self.url.join(&location).ok()?, ..self.clone() };
        if next.url.origin() != self.url.origin() {
            // Any other header may be a key that is meant for the first service alone.
            let harmless = [ACCEPT, CONTENT_TYPE, USER_AGENT].into_iter();
            next.headers = harmless
                .filter_map(|name| Some((name.clone(), next.headers.remove(name)?)))
                .collect();
        }
        if becomes_get {
            next.method = Method::GET;
            next.body.clear();
            next.headers.remove(CONTENT_TYPE);
        }
        Some(next)
    }
}

impl Problem {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub(super) fn unreachable(cause: impl ToString) -> Self {
        Self::Unreachable(cause.to_string())
    }
}

/// All of `body`, or `None` as soon as it passes the limit.
pub(crate) async fn read_body<B>(mut body: B) -> Result<Option<Bytes>, B::Error>
where
    B: Body<Data = Bytes> + Unpin,
{
    let mut all = Vec::new();
    while (all.len() as u64).saturating_add(body.size_hint().lower()) <= MAX_BODY_BYTES as u64 {
        let Some(frame) = body.frame().await else { return Ok(Some(all.into())) };
        all.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    Ok(None)
}

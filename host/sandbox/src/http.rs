//! The two ways in which a guest sends a request: `wasi:http`, and the one blocking function of
//! `wit/http.wit`. Both lead to its [`Caller`].

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::Method;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Lift, Linker, Lower};
use wasmtime_wasi::runtime::in_tokio;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use crate::guest::{Blueprint, State};
use crate::network::{Access, Caller, MAX_BODY_BYTES, Problem, Reply, Request, read_body};

const INTERFACE: &str = "wasmhost:plugin/http@0.1.0";

/// Replies that a guest has not read lie in the host's memory, where its limit does not see them.
const MAX_UNREAD_BYTES: usize = 4 * MAX_BODY_BYTES;

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

/// One guest's way out.
#[derive(Clone)]
pub(crate) struct Http {
    pub(crate) caller: Arc<Caller>,
    blueprint: Arc<Blueprint>,
    unread: Arc<Semaphore>,
    /// The bodies of requests are taken in one at a time, for the same reason.
    uploading: Arc<tokio::sync::Mutex<()>>,
}

impl Http {
    pub(crate) fn new(blueprint: &Arc<Blueprint>, access: Access) -> Self {
        Self {
            caller: Arc::new(Caller::new(access, blueprint.limits.timeout)),
            blueprint: Arc::clone(blueprint),
            unread: Arc::new(Semaphore::new(MAX_UNREAD_BYTES)),
            uploading: Arc::default(),
        }
    }

    async fn exchange(
        &self,
        admitted: Result<Request, Error>,
        body: WasiBody,
    ) -> Result<hyper::Response<WasiBody>, Error> {
        let _uploading = self.uploading.lock().await;
        // Even that of a denied request: JavaScript's engine aborts if its stream closes early.
        let body = read_body(body).await;
        let mut request = admitted?;
        request.body = body?.ok_or(Error::HttpRequestBodySize(None))?;
        let reply = self.caller.send(&request).await.map_err(|problem| self.code(problem))?;
        let room = Arc::clone(&self.unread).try_acquire_many_owned(reply.body().len() as u32);
        let room = room.map_err(|_| Error::HttpResponseBodySize(None))?;
        Ok(reply.map(|bytes| {
            let body = Full::new(Bytes::from_owner(Unread { bytes, _room: room }));
            body.map_err(Error::from).boxed_unsync()
        }))
    }

    /// WASI's errors have no room for advice, so that goes to the log.
    fn code(&self, problem: Problem) -> Error {
        match problem {
            Problem::Denied(_) => {
                if self.caller.interruption().is_none() {
                    let Blueprint { log, settings, .. } = &*self.blueprint;
                    log.warn(format_args!("{}", settings.conceal(problem.to_string())));
                }
                Error::HttpRequestDenied
            }
            Problem::Invalid(_) => Error::HttpRequestUriInvalid,
            Problem::TooLarge(_) => Error::HttpResponseBodySize(None),
            Problem::Unreachable(_) => Error::DestinationUnavailable,
            Problem::Late(_) => Error::HttpResponseTimeout,
            Problem::Broken(_) => Error::HttpResponseIncomplete,
        }
    }
}

impl WasiHttpHooks for Http {
    fn send_request(
        &mut self,
        request: hyper::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(hyper::Response<WasiBody>, Pending<()>)> {
        let (http, (head, body)) = (self.clone(), request.into_parts());
        // At once, since the guest may return before the rest runs.
        let admitted = Request::new(head.method, &head.uri.to_string(), head.headers)
            .and_then(|request| self.caller.admit(&request.url).map(|()| request))
            .map_err(|problem| self.code(problem));
        Box::new(async move {
            let nothing_more: Pending<()> = Box::new(async { Ok(()) });
            Ok((http.exchange(admitted, body).await?, nothing_more))
        })
    }
}

struct Unread {
    bytes: Bytes,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[derive(ComponentType, Lift)]
#[component(record)]
struct GuestRequest {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    #[component(name = "manual-redirects")]
    has_manual_redirects: bool,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct GuestResponse {
    status: u16,
    url: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

pub(crate) fn add_to_linker(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    linker.instance(INTERFACE)?.func_wrap(
        "send",
        |mut store: StoreContextMut<State>, (request,): (GuestRequest,)| {
            let State { wasi, stopwatch, .. } = store.data_mut();
            stopwatch.remaining()?;
            let response = in_tokio(request.send(&wasi.network.caller));
            if wasi.network.caller.interruption().is_some() {
                stopwatch.remaining()?;
            }
            Ok((response.map_err(|problem| problem.to_string()),))
        },
    )
}

impl GuestRequest {
    async fn send(self, caller: &Caller) -> Result<GuestResponse, Problem> {
        let method = match self.method.as_str() {
            "" => Method::GET,
            method => method.parse().map_err(Problem::invalid)?,
        };
        let mut headers = HeaderMap::new();
        for (name, value) in self.headers {
            let name = HeaderName::try_from(name).map_err(Problem::invalid)?;
            let value = HeaderValue::try_from(value).map_err(Problem::invalid)?;
            headers.try_append(name, value).map_err(Problem::invalid)?;
        }
        if self.body.len() > MAX_BODY_BYTES {
            return Err(Problem::TooLarge("request"));
        }
        let mut request =
            Request { body: self.body.into(), ..Request::new(method, &self.url, headers)? };
        let reply = match self.has_manual_redirects {
            true => caller.send(&request).await?,
            false => caller.follow(&mut request).await?,
        };
        Ok(GuestResponse::new(request, reply))
    }
}

impl GuestResponse {
    fn new(request: Request, reply: Reply) -> Self {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        Self {
            status: reply.status().as_u16(),
            url: request.url.into(),
            headers: reply
                .headers()
                .iter()
                .map(|(name, it)| (name.to_string(), text(it)))
                .collect(),
            body: reply.into_body().into(),
        }
    }
}

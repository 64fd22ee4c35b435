//! Takes connections, and decides what each request is answered with.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::{Site, history, metrics, page};

/// Clients must not use up the files that the job may open. Past this many, the oldest is dropped.
const MAX_CONNECTIONS: usize = 32;
const LONGEST_CONNECTION: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

const TEXT: &str = "text/plain; charset=utf-8";

/// The page loads nothing from elsewhere, and no other page may embed any of it.
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

pub fn start(listener: std::net::TcpListener, site: Site) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (listener, site) =
        (runtime.block_on(async { TcpListener::from_std(listener) })?, Arc::new(site));
    runtime.spawn(sample(site.clone()));
    let serve = move || runtime.block_on(accept(listener, site));
    std::thread::Builder::new().name("server".into()).spawn(serve).map(drop)
}

async fn sample(site: Arc<Site>) {
    loop {
        site.history().add(&site.control.monitor().read());
        sleep(history::INTERVAL).await;
    }
}

async fn accept(listener: TcpListener, site: Arc<Site>) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tokio::spawn(converse(stream, site.clone())));
        // The one is closed, and the other read, before the next is taken.
        tokio::task::yield_now().await;
    }
}

async fn converse(stream: TcpStream, site: Arc<Site>) {
    let service =
        service_fn(|request| std::future::ready(Ok::<_, Infallible>(site.respond(&request))));
    let connection =
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
    _ = timeout(LONGEST_CONNECTION, connection).await;
}

impl Site {
    fn respond(&self, request: &Request<Incoming>) -> Response<String> {
        let (status, kind, body) = self.answer(request);
        let mut response = Response::new(body);
        *response.status_mut() = status;
        for (name, value) in
            HEADERS.into_iter().chain([("content-type", kind), ("allow", "GET, HEAD")])
        {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }

    fn answer(&self, request: &Request<Incoming>) -> (StatusCode, &'static str, String) {
        let refuse = |status, words: &str| (status, TEXT, format!("{words}\n"));
        // Probes and scrapers come by whatever name a cluster has for the job, and learn only counts.
        let is_open = self.is_public && ["/healthz", "/metrics"].contains(&request.uri().path());
        if !is_open && !request.headers().get(header::HOST).is_none_or(|host| self.is_ours(host)) {
            let remedy = "this job does not answer to that name; start it with --listen-name NAME";
            return refuse(StatusCode::FORBIDDEN, remedy);
        } else if ![Method::GET, Method::HEAD].contains(request.method()) {
            return refuse(StatusCode::METHOD_NOT_ALLOWED, "nothing here can be changed");
        }
        let readings = self.control.monitor().read();
        let (kind, body) = match request.uri().path() {
            "/healthz" => match readings.trouble() {
                Some(trouble) => return refuse(StatusCode::SERVICE_UNAVAILABLE, &trouble),
                None => (TEXT, "ok\n".into()),
            },
            "/metrics" => match metrics::render(&readings) {
                Ok(text) => ("text/plain; version=0.0.4; charset=utf-8", text),
                Err(cause) => return refuse(StatusCode::INTERNAL_SERVER_ERROR, &cause.to_string()),
            },
            "/" => ("text/html; charset=utf-8", page::render(self, &readings)),
            "/page.css" => ("text/css", include_str!("page.css").into()),
            "/page.js" => ("text/javascript", include_str!("page.js").into()),
            _ => return refuse(StatusCode::NOT_FOUND, "there are /, /healthz and /metrics"),
        };
        (StatusCode::OK, kind, body)
    }

    /// Another site can point its own name at this machine, and a browser then lets its pages read
    /// ours. It cannot have an address for its name, nor a name without a dot, such as `localhost`.
    fn is_ours(&self, host: &HeaderValue) -> bool {
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let host = authority.host();
            !host.contains('.')
                || host.parse::<Ipv4Addr>().is_ok()
                || host.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok()
                || self.names.iter().any(|name| name.eq_ignore_ascii_case(host))
        })
    }
}

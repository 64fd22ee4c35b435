//! Sends one request once, over a connection that is kept for the next.
//!
//! It connects to the origin itself, whatever proxy the environment names.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::Method;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{CONTENT_LENGTH, HOST};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use url::Position;
use wasmtime_wasi::runtime::{AbortOnDropJoinHandle, spawn, spawn_blocking};
use wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS;

use super::allowlist::{Allowlist, Origin};
use super::message::{Problem, Reply, Request, read_body};
use crate::locks::lock;

/// A firewall may have forgotten an older connection, and a request on it would hang.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// The connections to one origin.
pub(super) struct Connections {
    pub(super) origin: Origin,
    allowlist: Arc<Allowlist>,
    /// The last used is last.
    idle: Mutex<Vec<(Connection, Instant)>>,
}

struct Connection {
    sender: SendRequest<Full<Bytes>>,
    _driver: AbortOnDropJoinHandle<hyper::Result<()>>,
}

impl Connections {
    pub(super) fn new(origin: Origin, allowlist: Arc<Allowlist>) -> Self {
        Self { origin, allowlist, idle: Mutex::default() }
    }

    /// `limit` is for all of it, from looking up the name to the reply's last byte.
    pub(super) async fn send(&self, request: &Request, limit: Duration) -> Result<Reply, Problem> {
        let began = Instant::now();
        let left = || limit.saturating_sub(began.elapsed());
        let exchange = async |connection| {
            let exchanged = timeout(left(), self.exchange(connection, request)).await;
            exchanged.unwrap_or(Err(Problem::Late(limit)))
        };
        if let Some(connection) = self.reuse() {
            match exchange(connection).await {
                // The server may have closed it just then.
                Err(Problem::Broken(_)) => {}
                outcome => return outcome,
            }
        }
        let connected = timeout(left(), self.connect(left())).await;
        exchange(connected.map_err(|_| Problem::unreachable("timed out"))??).await
    }

    fn reuse(&self) -> Option<Connection> {
        let mut idle = self.idle();
        idle.retain(|(it, since)| !it.sender.is_closed() && since.elapsed() < MAX_IDLE);
        idle.pop().map(|(connection, _)| connection)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Connection, Instant)>> {
        lock(&self.idle)
    }

    async fn exchange(
        &self,
        mut connection: Connection,
        request: &Request,
    ) -> Result<Reply, Problem> {
        connection.sender.ready().await?;
        let (head, body) = connection.sender.send_request(for_wire(request)?).await?.into_parts();
        let body = read_body(body).await?.ok_or(Problem::TooLarge("reply"))?;
        self.idle().push((connection, Instant::now()));
        Ok(Reply::from_parts(head, body))
    }

    async fn connect(&self, limit: Duration) -> Result<Connection, Problem> {
        let (origin, allowlist) = (self.origin.clone(), Arc::clone(&self.allowlist));
        let resolve = |name: &str| Ok((name, 0).to_socket_addrs()?.map(|it| it.ip()).collect());
        let addresses = spawn_blocking(move || allowlist.addresses(&origin, resolve)).await?;
        let stream = first_to_accept(&addresses, limit).await?;
        stream.set_nodelay(true).map_err(Problem::unreachable)?;
        match self.origin.is_secure {
            false => Connection::over(stream).await,
            #[cfg(feature = "https")]
            true => Connection::over(super::tls::secure(stream, &self.origin.host).await?).await,
            #[cfg(not(feature = "https"))]
            true => Err(Problem::invalid("this build lacks the feature `https`")),
        }
    }
}

impl Connection {
    async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, Problem> {
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
        Ok(Self { sender, _driver: spawn(driver) })
    }
}

/// Each address has a share of the time, so that a silent one does not hide the others.
async fn first_to_accept(addresses: &[SocketAddr], limit: Duration) -> Result<TcpStream, Problem> {
    let mut problem = Problem::unreachable("the name has no address");
    for address in addresses {
        problem = match timeout(limit / addresses.len() as u32, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(cause)) => Problem::unreachable(cause),
            Err(_) => Problem::unreachable("timed out"),
        };
    }
    Err(problem)
}

/// The guest has no say in the headers that route or frame a request. With those it could reach
/// another site behind the same address.
fn for_wire(request: &Request) -> Result<hyper::Request<Full<Bytes>>, Problem> {
    let Request { method, url, headers, body } = request;
    if method == Method::CONNECT {
        return Err(Problem::Denied("tunnels".into()));
    }
    let mut wire = hyper::Request::builder()
        .method(method)
        .uri(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort]);
    if !(body.is_empty() && method.is_safe()) {
        wire = wire.header(CONTENT_LENGTH, body.len());
    }
    for (name, value) in headers {
        if name != CONTENT_LENGTH && !DEFAULT_FORBIDDEN_HEADERS.contains(name) {
            wire = wire.header(name, value);
        }
    }
    wire.body(Full::new(body.clone())).map_err(Problem::invalid)
}

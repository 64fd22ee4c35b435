//! TLS, by the system's OpenSSL and with the system's roots.

use std::pin::Pin;
use std::sync::LazyLock;

use openssl::error::ErrorStack;
use openssl::ssl::{SslConnector, SslMethod, SslVersion};
use openssl::x509::X509VerifyResult;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;
use url::Host;

use super::message::Problem;

/// Reading the roots takes long, so it is done once, and only if they are needed.
static CONNECTOR: LazyLock<Result<SslConnector, ErrorStack>> = LazyLock::new(|| {
    let mut connector = SslConnector::builder(SslMethod::tls_client())?;
    connector.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    Ok(connector.build())
});

/// Fails unless the peer has a trusted certificate for `host`.
pub(super) async fn secure(
    stream: TcpStream,
    host: &Host,
) -> Result<SslStream<TcpStream>, Problem> {
    let name = host.to_string().replace(['[', ']'], "");
    let connector = CONNECTOR.as_ref().map_err(Problem::unreachable)?;
    let session = connector.configure().and_then(|it| it.into_ssl(&name));
    let mut stream =
        session.and_then(|it| SslStream::new(it, stream)).map_err(Problem::unreachable)?;
    match (Pin::new(&mut stream).connect().await, stream.ssl().verify_result()) {
        (Ok(()), _) => Ok(stream),
        (Err(cause), X509VerifyResult::OK) => Err(Problem::unreachable(cause)),
        (Err(_), flaw) => Err(Problem::Unreachable(format!("untrusted certificate: {flaw}"))),
    }
}

//! Requests to the services beside a cluster: a schema registry, and an issuer of tokens.

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::{Certificate, StatusCode};
use wasmhost_core::outage::root_cause;

const REQUEST_TIME: Duration = Duration::from_secs(10);

/// By default it trusts the system's authorities.
#[derive(Default)]
pub struct Http {
    roots: Option<Vec<Certificate>>,
    /// It is made when it is first needed, since that starts a thread.
    client: OnceLock<reqwest::Result<Client>>,
}

impl Http {
    /// One that trusts just the authorities in this file.
    pub fn trusting(file: &Path) -> Result<Self, String> {
        let pem = std::fs::read(file).map_err(|cause| cause.to_string())?;
        let roots = Certificate::from_pem_bundle(&pem).ok().filter(|all| !all.is_empty());
        Ok(Self {
            roots: Some(roots.ok_or("expected certificates in PEM")?),
            client: OnceLock::new(),
        })
    }

    /// Gives the answer, or else the cause of there being none.
    pub fn send(
        &self,
        request: impl FnOnce(&Client) -> RequestBuilder,
    ) -> Result<(StatusCode, Vec<u8>), String> {
        let client = self.client.get_or_init(|| {
            let builder = Client::builder().timeout(REQUEST_TIME);
            if let Some(roots) = self.roots.clone() {
                builder.tls_certs_only(roots)
            } else {
                builder
            }
            .build()
        });
        let answer = request(client.as_ref().map_err(|it| root_cause(it))?).send();
        answer.and_then(|it| Ok((it.status(), it.bytes()?.into()))).map_err(|it| root_cause(&it))
    }
}

/// Parses the URL of such a service.
pub fn url(text: &str) -> Result<url::Url, String> {
    let url = url::Url::parse(text).ok().filter(|it| ["http", "https"].contains(&it.scheme()));
    url.filter(|_| !text.contains(",http"))
        .ok_or("expected one URL that begins with https:// or http://".into())
}

/// Whether an answer says that the service is down, or busy.
pub fn is_outage(status: StatusCode) -> bool {
    status.is_server_error()
        || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
}

/// Whether there is no answer because the service's certificate is not trusted.
pub fn is_untrusted(cause: &str) -> bool {
    cause.contains("certificate")
}

//! A blocking HTTP client, for the hosts that a job grants with `CREATE PLUGIN … GRANT`.
//!
//! ```
//! use wasmhost_sdk::{http, udf};
//!
//! #[udf]
//! pub fn name_of(id: i64) -> Result<String, String> {
//!     Ok(http::get(&format!("https://api.example.org/names/{id}"))?.error_for_status()?.text())
//! }
//! ```
//!
//! Redirects are followed. In a job, a request does not return while its service is down. Outside
//! WebAssembly, every request fails.

use crate::bindings::wasmhost::plugin::http as host;

/// A request that is yet to be sent.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request(host::Request);

/// A whole response, of any status.
#[derive(Clone, Debug)]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// Where it came from, after any redirects.
    pub url: String,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    /// As it was sent.
    pub body: Vec<u8>,
}

/// Sends a plain `GET`.
pub fn get(url: &str) -> Result<Response, String> {
    Request::new("GET", url).send()
}

impl Request {
    /// One without headers or a body.
    pub fn new(method: &str, url: &str) -> Self {
        Self(host::Request {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
            manual_redirects: false,
        })
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.0.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.0.body = body.into();
        self
    }

    /// Waits for the response, or says why there is none.
    pub fn send(&self) -> Result<Response, String> {
        if !cfg!(target_family = "wasm") {
            return Err("only a plugin that wasmhost runs can send requests".into());
        }
        let host::Response { status, url, headers, body } = host::send(&self.0)?;
        Ok(Response { status, url, headers, body })
    }
}

impl Response {
    /// The first header of this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The body, with U+FFFD for whatever is not UTF-8.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Makes an error of a status from 400 on.
    pub fn error_for_status(self) -> Result<Self, String> {
        if self.status < 400 { Ok(self) } else { Err(format!("HTTP status {}", self.status)) }
    }
}

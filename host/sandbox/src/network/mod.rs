//! The HTTP client behind `GRANT (hosts = …)`. It knows nothing of WebAssembly.
//!
//! A guest's `caller` takes each `message` to the `service` that the `allowlist` has for its URL.
//! That sends it over its `connections`, and holds it for as long as its `health` says that the
//! service is to blame. The guest is blocked meanwhile, so it never sees an outage.

mod allowlist;
mod caller;
mod connections;
mod health;
mod hosts;
mod message;
mod service;
mod supervisor;
#[cfg(feature = "https")]
mod tls;

pub(crate) use caller::{Access, Caller, Mode};
pub use hosts::Hosts;
pub(crate) use message::{MAX_BODY_BYTES, Problem, Reply, Request, read_body};
pub(crate) use supervisor::Interruption;
pub use supervisor::Supervisor;

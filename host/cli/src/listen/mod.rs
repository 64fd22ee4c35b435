//! `--listen`: health, metrics and the status page, over HTTP.
//!
//! The `server` answers from the job's monitor alone, so it can neither change the job nor hold it
//! up. `metrics` and `page` are two views of the same readings, and the page draws the `graph` of
//! each query, a `chart` of each series in the `history`, and the versions of the `plugins`.

mod chart;
mod graph;
mod history;
mod metrics;
mod page;
mod plugins;
mod server;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tracing::info;
use wasmhost_engine::{Control, Diagnostic, Error, Outline, Prepared, Result};

use self::history::History;
use crate::arguments::Listening;

/// All that the server knows.
struct Site {
    job: String,
    queries: Vec<Outline>,
    control: Control,
    history: Mutex<History>,
    /// The names of hosts that it answers to, besides those that no other site can have.
    names: Vec<String>,
    /// It is bound to more than loopback.
    is_public: bool,
    shows_records: bool,
}

impl Site {
    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// If `listening` asks for it, serves on a thread of its own until the process ends.
pub fn start(
    listening: &Listening,
    job: String,
    prepared: &Prepared,
    control: &Control,
) -> Result<()> {
    let Some(address) = &listening.listen else { return Ok(()) };
    let listener = match address.strip_prefix(':').unwrap_or(address).parse() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        Err(_) => TcpListener::bind(address),
    };
    let bound = listener.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (at, listener) = bound.map_err(|cause| {
        Diagnostic::new(format!("cannot listen on {address}: {cause}"))
            .help("give a port that is free, such as 9090, or an address, such as 0.0.0.0:9090")
    })?;
    let own_name = address.rsplit_once(':').map(|(host, _)| host.to_owned());
    let site = Site {
        job,
        queries: prepared.outline()?,
        control: control.clone(),
        history: Mutex::new(History::new()),
        names: listening.listen_names.iter().cloned().chain(own_name).collect(),
        is_public: !at.ip().is_loopback(),
        shows_records: listening.show_records,
    };
    let url = format!("http://{at}/");
    control.monitor().update(|readings| readings.counts_entries = true);
    server::start(listener, site).map_err(|cause| Error::caused("cannot serve", cause))?;
    info!(url, "the status page is at {url}");
    Ok(())
}

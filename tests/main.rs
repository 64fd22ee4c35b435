//! The `wasmhost` binary as its users run it. One test binary, since each link is slow.
#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

mod cases;
mod changes;
mod check;
mod checkpoint;
mod cluster;
mod command;
mod debezium;
mod docs;
mod event_time;
mod faults;
mod files;
mod formats;
mod functions;
mod harness;
mod kafka;
mod limits;
mod listening;
mod logging;
mod mistakes;
mod model;
mod objects;
mod operating;
mod plugins;
mod queries;
mod rejected;
mod server;
mod spark;
mod statsd;
mod stored;
mod streams;
mod structure;
mod tables;
mod time;
mod watching;

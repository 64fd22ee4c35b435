//! `--listen`: health, metrics, and the page in a real browser.

mod browser;
mod serving;

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::{Running, Scratch};

/// A running job, and where it listens.
pub struct Site {
    pub address: String,
    pub job: Running,
}

impl Site {
    pub fn start(scratch: &Scratch, more: &[&str]) -> Self {
        Self::start_at(scratch, "0", more)
    }

    pub fn start_at(scratch: &Scratch, address: &str, more: &[&str]) -> Self {
        let job = scratch.start(&[&["--listen", address], more].concat());
        let address = || {
            let log = scratch.read("log");
            Some(log.split_once("the status page is at http://")?.1.split_once("/\n")?.0.to_owned())
        };
        scratch.wait_until("the address", || address().is_some());
        Self { address: address().unwrap().replace("0.0.0.0", "127.0.0.1"), job }
    }

    /// The status and the body of the answer to a request that begins like `GET /`.
    pub fn ask(&self, request: &str, host: &str) -> (u16, String) {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(format!("{request} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        self.ask(&format!("GET {path}"), &self.address)
    }

    /// The value of the series that is written like this, after `wasmhost_`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let (text, start) = (self.get("/metrics").1, format!("wasmhost_{series} "));
        text.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
    }

    #[track_caller]
    pub fn await_metric(&self, scratch: &Scratch, series: &str, value: f64) {
        scratch
            .wait_until(&format!("{series} to be {value}"), || self.metric(series) == Some(value));
    }
}

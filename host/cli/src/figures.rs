//! Numbers as people read them.

use std::time::Duration;

use bytesize::ByteSize;
use indicatif::HumanCount;
use wasmhost_engine::connector::Backlog;
use wasmhost_engine::counted;
use wasmhost_engine::monitor::{Cost, Readings, Shadow};

/// The input that all sources have waiting.
#[derive(Debug, Default, Clone, Copy)]
pub struct Lag {
    /// `None` if no source counts its backlog in that unit.
    pub bytes: Option<u64>,
    pub records: Option<u64>,
}

impl Lag {
    pub fn of(readings: &Readings) -> Self {
        Self::sum(readings.sources.iter().filter_map(|source| source.backlog))
    }

    pub fn sum(backlogs: impl IntoIterator<Item = Backlog>) -> Self {
        let mut lag = Self::default();
        for backlog in backlogs {
            match backlog {
                Backlog::Bytes(bytes) => *lag.bytes.get_or_insert(0) += bytes,
                Backlog::Records(records) => *lag.records.get_or_insert(0) += records,
            }
        }
        lag
    }

    /// `None` if nothing is waiting.
    pub fn text(self) -> Option<String> {
        let bytes = self.bytes.filter(|it| *it > 0).map(size);
        let records = self.records.filter(|it| *it > 0).map(|it| counted(count(it), "record"));
        bytes.into_iter().chain(records).reduce(|bytes, records| format!("{bytes} and {records}"))
    }
}

pub fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

pub fn time(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{:.1} ms", time.as_secs_f64() * 1e3),
        1..120 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

/// The calls of a function or of a version, in a few words.
pub fn cost(Cost { calls, rejected, seconds }: Cost) -> String {
    let each = match seconds / calls.max(1) as f64 {
        each @ ..1e-6 => format!("{:.0} ns", each * 1e9),
        each @ ..1e-3 => format!("{:.1} µs", each * 1e6),
        each => time(Duration::from_secs_f64(each)),
    };
    let (calls, all) = (counted(count(calls), "call"), time(Duration::from_secs_f64(seconds)));
    format!("{calls} in {all}, {each} each, {} rejected", count(rejected))
}

/// How a shadow has compared with the running version, in a few words.
pub fn differences(shadow: &Shadow) -> String {
    let Shadow { compared, different, rejected, seconds, running_seconds, .. } = *shadow;
    if compared == 0 {
        return "no calls compared yet".into();
    }
    format!(
        "differs in {} of {} ({:.1}%), rejects {} of those, and takes {:.1} times as long",
        count(different),
        counted(count(compared), "call"),
        100.0 * different as f64 / compared as f64,
        count(rejected),
        seconds / running_seconds
    )
}

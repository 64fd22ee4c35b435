//! What moves a watermark besides records in order: a drain, an idle source and a mistaken time.

mod copies;
mod draining;
mod idling;
pub mod timers;

use std::time::{SystemTime, UNIX_EPOCH};

use crate::harness::Scratch;

const COUNTS: &str =
    "SELECT bigint(window.start) AS at, count(*) AS n FROM a GROUP BY window(ts, '20 seconds')";
const PAIRS: &str = "SELECT a.id, b.id AS partner FROM a LEFT JOIN b
                     ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 7 SECONDS";

/// The sources `a` and `b`, with a delay of ten seconds. Their records are `id,key,seconds`.
fn sources(options_of_a: &str, options_of_b: &str) -> String {
    let source = |(name, options)| {
        format!(
            "CREATE SOURCE {name} (id INT, k INT, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL 10 SECONDS)
             USING csv OPTIONS (path = '{name}', header = false, timestampFormat = 'epochSeconds' {options});"
        )
    };
    [("a", options_of_a), ("b", options_of_b)].map(source).concat()
}

fn with_text(text: &str) -> Scratch {
    let scratch = Scratch::with_job(text);
    scratch.put("a/_folder", "");
    scratch.put("b/_folder", "");
    scratch
}

/// A job that writes `query` to the folder `out`.
fn writing(sources: &str, query: &str) -> Scratch {
    let sink = "CREATE SINK o USING json OPTIONS (path = 'out')";
    with_text(&format!("{sources} {sink}; INSERT INTO o {query}"))
}

fn job(query: &str) -> Scratch {
    writing(&sources("", ""), query)
}

/// In seconds since 1970.
fn clock() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

use wasmhost_sdk::{Timestamp, udf};

struct Seen {
    last: i64,
    warned: bool,
}

#[udf]
mod quiet {
    use super::*;

    pub fn scan(_seen: Option<Seen>, second: i64) -> (Option<Seen>, Option<i64>) {
        (Some(Seen { last: second, warned: false }), None)
    }

    pub fn timer(seen: Seen) -> Option<Timestamp> {
        let second = seen.last + if seen.warned { 6 } else { 3 };
        Some(Timestamp { micros_since_epoch: second * 1_000_000 })
    }

    pub fn on_timer(seen: Seen) -> (Option<Seen>, Option<i64>) {
        match seen.warned {
            true => (None, Some(-seen.last)),
            false => (Some(Seen { warned: true, ..seen }), Some(seen.last)),
        }
    }

    pub fn migrate(last: i64) -> Result<Seen, String> {
        Ok(Seen { last, warned: false })
    }
}

//! The options that say when a sink's files are published.

use std::time::Duration;

use bytesize::ByteSize;
use wasmhost_core::declaration::OptionReader;

pub const SIZE: &str = "rollSize";

/// The usual intervals: for local text, and for all that is costly in small files.
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);

const MAX_INTERVAL: Duration = Duration::from_secs(7 * 24 * 3600);
/// S3 copies at most 5 GiB at once.
const MAX_SIZE: ByteSize = ByteSize::gib(4);

#[derive(Clone, Copy)]
pub struct Policy {
    pub interval: Duration,
    pub size: u64,
}

impl Policy {
    pub fn new(usual_interval: Duration, options: &mut OptionReader) -> Self {
        let interval = options.get("rollInterval", |text| {
            let interval = humantime::parse_duration(text).ok().filter(|it| *it <= MAX_INTERVAL);
            interval.ok_or("expected a time of up to a week, such as '0s' or '5 minutes'".into())
        });
        let size = options.get(SIZE, |text| {
            let size = text.parse().ok().filter(|it| (ByteSize(1)..=MAX_SIZE).contains(it));
            size.ok_or("expected a size of up to 4 GiB, such as '64MiB'".into())
        });
        let size = size.unwrap_or(ByteSize::mib(128)).as_u64();
        Self { interval: interval.unwrap_or(usual_interval), size }
    }
}

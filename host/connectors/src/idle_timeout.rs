//! `idleTimeout`, an option of every source. The runtime acts on it, and no connector sees it.

use std::time::Duration;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, DurationMicrosecondType, TimeUnit};
use wasmhost_core::declaration::Declaration;
use wasmhost_functions::interval;

pub const OPTION: &str = "idleTimeout";

/// That of a source, if it has a valid one.
pub fn idle_timeout(source: &Declaration) -> Option<Duration> {
    parse(&source.option(OPTION)?.value.text).ok()
}

/// Reads an interval as a window's length is written.
pub fn parse(text: &str) -> Result<Duration, String> {
    let length = interval::literal(text)
        .filter(|it| matches!(it.data_type(), DataType::Duration(_)))
        .and_then(|it| cast(&it, &DataType::Duration(TimeUnit::Microsecond)).ok());
    match length.and_then(|it| it.as_primitive::<DurationMicrosecondType>().iter().next()?) {
        Some(micros @ 1..) => Ok(Duration::from_micros(micros.unsigned_abs())),
        _ => Err("expected a time above 0 in weeks or less, such as '5 seconds'".into()),
    }
}

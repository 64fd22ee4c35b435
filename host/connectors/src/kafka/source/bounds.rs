//! Where a new job starts in its partitions, and where a run ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::TimestampMicrosecondType;
use serde::Serialize;
use wasmhost_core::declaration::OptionReader;
use wasmhost_core::{Diagnostic, Failures, types};
use wasmhost_functions::cast::cast;

use super::positions::Partition;

/// A place in each partition. The checkpoint keeps the JSON of the start, to notice an edit.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Bound {
    Everywhere(OffsetSpec),
    Each(BTreeMap<String, BTreeMap<i32, OffsetSpec>>),
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OffsetSpec {
    Earliest,
    Latest,
    Offset(i64),
    /// The first record at or after these milliseconds since 1970.
    Time(i64),
}

/// The options that give a start, and those that give an end.
pub const STARTING: [&str; 3] =
    ["startingTimestamp", "startingOffsetsByTimestamp", "startingOffsets"];
pub const ENDING: [&str; 3] = ["endingTimestamp", "endingOffsetsByTimestamp", "endingOffsets"];

impl Bound {
    /// As in Spark, a timestamp wins over timestamps for each partition, and those over offsets.
    pub fn new(
        [time, times, offsets]: [&'static str; 3],
        options: &mut OptionReader,
    ) -> Option<Self> {
        let time = options.get(time, |text| {
            let expected =
                "expected a time such as '2024-03-01 09:00:00', or milliseconds since 1970";
            OffsetSpec::at_time(text).map(Self::Everywhere).ok_or(expected.into())
        });
        let times = options.get(times, |json| {
            Self::each(json, OffsetSpec::at_time)
                .ok_or(r#"expected JSON such as {"fruit": {"0": 1709214330000}}"#.into())
        });
        let offsets = options.get(offsets, |text| match text.trim().to_lowercase().as_str() {
            "earliest" => Ok(Self::Everywhere(OffsetSpec::Earliest)),
            "latest" => Ok(Self::Everywhere(OffsetSpec::Latest)),
            _ => Self::each(text, OffsetSpec::at_offset).ok_or(
                r#"expected `earliest`, `latest` or JSON such as {"fruit": {"0": 23}}"#.into(),
            ),
        });
        time.or(times).or(offsets)
    }

    fn each(json: &str, place: fn(&str) -> Option<OffsetSpec>) -> Option<Self> {
        type Values = BTreeMap<i32, serde_json::Value>;
        let values: BTreeMap<String, Values> = serde_json::from_str(json).ok()?;
        let place = |(number, value): (i32, serde_json::Value)| {
            Some((number, value.as_str().map_or_else(|| place(&value.to_string()), place)?))
        };
        let places = |(topic, of): (_, Values)| {
            Some((topic, of.into_iter().map(place).collect::<Option<_>>()?))
        };
        values.into_iter().map(places).collect::<Option<_>>().map(Self::Each)
    }

    pub fn place(&self, of: &Partition) -> Result<OffsetSpec, Diagnostic> {
        let place = match self {
            Self::Everywhere(place) => Some(place),
            Self::Each(places) => places.get(&*of.topic).and_then(|it| it.get(&of.number)),
        };
        place.copied().ok_or_else(|| {
            Diagnostic::new(format!("the offsets in the source's options leave out {of}"))
                .help("list every partition; as an offset, -2 is the earliest and -1 the latest")
        })
    }
}

impl OffsetSpec {
    fn at_offset(text: &str) -> Option<Self> {
        match text.parse().ok()? {
            -2 => Some(Self::Earliest),
            -1 => Some(Self::Latest),
            offset => (offset >= 0).then_some(Self::Offset(offset)),
        }
    }

    fn at_time(text: &str) -> Option<Self> {
        let written = || {
            let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
            let time = cast(&text, &types::timestamp(), &mut Failures::default()).ok()?;
            Some(time.as_primitive::<TimestampMicrosecondType>().iter().next()?? / 1000)
        };
        let millis = text.trim().parse().ok().or_else(written);
        millis.filter(|millis| *millis >= 0).map(Self::Time)
    }

    pub fn as_time(self) -> Option<i64> {
        if let Self::Time(millis) = self { Some(millis) } else { None }
    }
}

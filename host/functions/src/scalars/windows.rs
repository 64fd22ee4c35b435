//! The windows of time that a row belongs to.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, StructArray, TimestampMicrosecondArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, DurationMicrosecondType, Fields, TimestampMicrosecondType};
use wasmhost_core::lists::Lists;
use wasmhost_core::memory::admit;
use wasmhost_core::types;

use super::arrays::array;
use super::maps::{field, fields, structure};
use crate::builtins::{Builtin, builtins};
use crate::cast::convert;
use crate::coercion::coerce;
use crate::expr::Expr;
use crate::interval::{self, DAY_TO_SECOND};
use crate::per_row::{Compiled, Fallible, Micros, Timestamp, per_row};
use crate::time_arithmetic::{time_like, within};
use crate::{Bound, Unfit, because, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// Each period of this length that the time is in, as a column `window` with a `start` and an
    /// `end`. One begins every `slide`, counted from `offset` after 1970. The time may be a shorter
    /// window. See [event time](event-time.md).
    "window(time, length[, slide[, offset]])" => Window(window);
    /// As a key of GROUP BY, a column `session_window`: a run of rows, each within `gap` of the one
    /// before.
    "session_window(time, gap)" => Window(session);
    /// The last microsecond of a window.
    "window_time(window)" => Scalar(|args| exactly(args).and_then(|[window]| window_time(window)));
};

/// A row goes into no more sliding windows than this.
const MAX_WINDOWS: i64 = 10_000;

impl Compiled for Micros {
    fn compile(text: &str) -> Fallible<Self> {
        let bare = text.trim().to_lowercase();
        let length = interval::literal(bare.trim_start_matches("interval ")).map(Expr::constant);
        let refusal = || {
            format!("'{text:.80}' is not a length of time in weeks or less, such as '10 minutes'")
        };
        length.as_ref().and_then(constant_micros).map(Self).ok_or_else(refusal)
    }
}

/// The length of a constant interval of days or less.
pub fn constant_micros(interval: &Expr) -> Option<i64> {
    let micros = convert(interval.clone(), &DAY_TO_SECOND).ok()?;
    micros.as_constant()?.as_primitive::<DurationMicrosecondType>().iter().next()?
}

/// An interval, or a string that spells one.
fn length(written: Expr) -> Bound {
    match written.data_type {
        DataType::Utf8 => per_row(vec![written], |length: &Micros| *length),
        _ => convert(written, &DAY_TO_SECOND),
    }
}

fn window_fields(of: &DataType) -> Fields {
    fields(["start", "end"].map(|name| (name.into(), of.clone())))
}

/// The last microsecond of a window.
pub fn window_time(window: Expr) -> Bound {
    let end = field(window, "end")?;
    let of = time_like(&end.data_type);
    convert(per_row(vec![end], |Timestamp(end)| within(end.checked_sub(1)).map(Timestamp))?, &of)
}

/// The length of a window, from its argument.
pub fn window_length(written: Expr) -> Option<i64> {
    constant_micros(&length(written).ok()?)
}

/// So many `micros` after the end of the last of an array of windows.
pub fn last_end(windows: Expr, micros: i64) -> Expr {
    windows.map(types::timestamp(), move |windows, _| {
        let windows = windows.as_list::<i32>();
        let bounds = windows.value_offsets().windows(2);
        let lasts = Int32Array::from_iter(bounds.map(|it| (it[0] < it[1]).then(|| it[1] - 1)));
        let ends = take(windows.values().as_struct().column(1), &lasts, None)?;
        let ends: TimestampMicrosecondArray =
            ends.as_primitive::<TimestampMicrosecondType>().unary(|it| it.saturating_add(micros));
        Ok(Arc::new(ends.with_data_type(types::timestamp())))
    })
}

/// The time that a row is put in windows by. That of a window is its last microsecond.
fn event_time(time: Expr) -> Bound {
    let is_window = [types::timestamp(), types::TIMESTAMP_NTZ]
        .iter()
        .any(|of| time.data_type == DataType::Struct(window_fields(of)));
    let time = if is_window { window_time(time)? } else { time };
    let of = time_like(&time.data_type);
    coerce(time, &of)
}

/// Gives an array, which is empty for NULL.
fn window(arguments: Vec<Expr>) -> Bound {
    let (time, lengths) = arguments.split_first().ok_or(Unfit::Types)?;
    let constant = |it: &Expr| {
        constant_micros(&length(it.clone())?)
            .ok_or_else(|| because("a window's lengths must be constants"))
    };
    let (size, slide, offset) = match lengths.iter().map(constant).collect::<Bound<Vec<_>>>()?[..] {
        [size] => (size, size, 0),
        [size, slide] => (size, slide, 0),
        [size, slide, offset] => (size, slide, offset),
        _ => return Err(Unfit::Types),
    };
    if !(1..=size).contains(&slide) || offset.unsigned_abs() >= slide as u64 {
        return Err(because(
            "a window needs a slide above zero and up to its length, and an offset below that",
        ));
    } else if size / slide > MAX_WINDOWS {
        return Err(because(format!("a row may be in at most {MAX_WINDOWS} windows")));
    }
    let time = event_time(time.clone())?;
    let ends = window_fields(&time.data_type);
    let result = types::array(&DataType::Struct(ends.clone()));
    Ok(time.map(result, move |times, failures| {
        admit(times.len() * (size / slide) as usize * size_of::<[i64; 2]>())?;
        let (mut starts, mut offsets) = (Vec::with_capacity(times.len()), vec![0]);
        for (row, time) in times.as_primitive::<TimestampMicrosecondType>().iter().enumerate() {
            match time {
                Some(time) if time.checked_sub(size).and(time.checked_add(size)).is_some() => {
                    let last = time - (time - offset).rem_euclid(slide);
                    let earlier =
                        if size == slide { 0 } else { (last - (time - size) - 1) / slide };
                    (1..earlier + 1).rev().for_each(|steps| starts.push(last - steps * slide));
                    starts.push(last);
                }
                Some(_) => failures.push(row, "its window is out of range"),
                None => {}
            }
            offsets.push(starts.len() as i32);
        }
        let column = |after: i64| -> ArrayRef {
            let micros = TimestampMicrosecondArray::from_iter_values(
                starts.iter().map(|start| start + after),
            );
            Arc::new(micros.with_data_type(times.data_type().clone()))
        };
        let items =
            Arc::new(StructArray::try_new(ends.clone(), vec![column(0), column(size)], None)?);
        Lists { offsets: OffsetBuffer::new(offsets.into()), items, nulls: None }.into_arrays()
    }))
}

/// The session of a row alone, in an array. As in Spark, a row whose gap is not positive has none.
fn session(arguments: Vec<Expr>) -> Bound {
    let [time, gap] = exactly(arguments)?;
    let (time, gap) = (event_time(time)?, length(gap)?);
    if constant_micros(&gap).is_some_and(|gap| gap <= 0) {
        return Err(because("the gap must be above zero"));
    }
    let end = per_row(vec![time.clone(), gap], |Timestamp(start), Micros(gap)| {
        (gap > 0).then(|| within(start.checked_add(gap)).map(Timestamp))
    })?;
    let end = convert(end, &time.data_type)?;
    let alone = array(vec![structure([("start", time), ("end", end)])?])?;
    Ok(alone.clone().map(alone.data_type, |lists, _| {
        let lists = Lists::of(lists)?;
        let ends = lists.items.as_struct().column(1);
        lists.pick(|_, items| Some(items.filter(|item| ends.is_valid(*item))))?.into_arrays()
    }))
}

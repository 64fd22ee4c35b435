//! Repeats the totals of panes for each sliding window that they are part of.

use arrow::array::{Array, AsArray};
use arrow::datatypes::TimestampMicrosecondType;
use wasmhost_core::Result;
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_sql::plan::{Aggregate, Slides};
use wasmhost_state::entries::time_bytes;

use super::groups::Finished;
use super::sessions::WINDOW_BYTES;

/// About so much of the windows is made at a time.
const BYTES_AT_ONCE: usize = 4 << 20;

/// Shows `visit` the groups that the `panes` make, but for those that the `watermark` has closed.
pub fn repeat(
    spec: &Aggregate,
    Slides { key, slide, count }: Slides,
    panes: &Finished,
    watermark: i64,
    mut visit: impl FnMut(Finished) -> Result<()>,
) -> Result<()> {
    let fields = spec.keys[..=key].iter().map(|it| it.field.clone()).collect();
    let columns = unpack(panes.keys.iter().collect(), &fields)?;
    let starts = columns[key].as_struct().column(0).as_primitive::<TimestampMicrosecondType>();
    let before = Packed::new(&columns[..key], panes.keys.len())?;
    let after = spec.expiry.filter(|it| it.column == key).map(|it| it.after);
    let is_open = |end: i64| after.is_none_or(|after| end.saturating_add(after) > watermark);
    let total_bytes = panes.totals.iter().map(|it| it.get_buffer_memory_size()).sum::<usize>()
        / panes.keys.len().max(1);
    let (mut keys, mut numbers) = (Packed::default(), Vec::new());
    for (number, (whole, before)) in panes.keys.iter().zip(before.iter()).enumerate() {
        for start in (0..count).map(|slides| starts.value(number).saturating_sub(slides * slide)) {
            let end = start.saturating_add(count * slide);
            if is_open(end) {
                let rest = &whole[before.len() + WINDOW_BYTES..];
                keys.push_parts(&[
                    before,
                    &[1, 1],
                    &time_bytes(start),
                    &[1],
                    &time_bytes(end),
                    rest,
                ]);
                numbers.push(number as u32);
            }
            if keys.size() + numbers.len() * total_bytes > BYTES_AT_ONCE {
                let totals = panes.totals_of(std::mem::take(&mut numbers))?;
                visit(Finished { keys: std::mem::take(&mut keys), totals })?;
            }
        }
    }
    visit(Finished { keys, totals: panes.totals_of(numbers)? })
}

//! Rows that wait for the watermark.

use wasmhost_core::Result;
use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_state::entries::{read_waiting, write_waiting};
use wasmhost_state::{Change, Store};

use super::buffer::{self, Entry};
use crate::dataflow::PAGE;

/// So much of what is stored is released at a time, and the rest that is due at the same moment.
const MAX_RELEASED_BYTES: usize = 32 << 20;

/// Shows `visit` the rows that are due by `watermark`, whether they are `new` or in `store`, and stores
/// the other new ones. Each call has its rows in the order of their keys, and they are all due before
/// those of the next.
pub fn release(
    store: &Store,
    mut new: Vec<Entry>,
    watermark: i64,
    pool: &Pool,
    mut visit: impl FnMut(&[Entry]) -> Result<()>,
) -> Result<()> {
    let mut until = None;
    while until != Some(watermark) {
        let (mut pages, mut bytes, mut last) = (Vec::new(), 0, watermark);
        while let Some(page) = store.take_expired(last, PAGE)? {
            bytes += page.keys.size() + page.values.size();
            if let Some(value) = page.values.iter().last().filter(|_| bytes > MAX_RELEASED_BYTES) {
                last = read_waiting(value)?.0;
            }
            pages.push(page);
        }
        let mut due = Vec::from_iter(new.extract_if(.., |row| row.due <= Some(last)));
        for (key, value) in pages.iter().flat_map(|page| page.iter()) {
            due.push(Entry { key, value: read_waiting(value)?.1, due: None, is_added: true });
        }
        if bytes > 0 {
            pool.sort_by(&mut due, |a, b| a.key.cmp(b.key));
        }
        visit(&due)?;
        until = Some(last);
    }
    let mut values = Packed::default();
    for row in &new {
        values.push(|out| write_waiting(out, row.due.unwrap_or_default(), row.value));
    }
    let rows = new.iter().zip(values.iter());
    buffer::write(store, rows.map(|(row, value)| Change { value: Some(value), ..row.change() }))
}

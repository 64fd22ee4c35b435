//! How each kind of state lies in the keys and values of a [`Store`](crate::Store). This is part of
//! the checkpoint's format. Columns are [packed](wasmhost_core::packed).
//!
//! | Kind | Key | Value |
//! |---|---|---|
//! | Groups | The group's keys | The batch that last changed it, as a varint, and its totals |
//! | Distinct values | The group's keys, and a BINARY that holds the packed values | Empty |
//! | Distinct rows | The keys | Empty |
//! | Distinct rows `WITHIN WATERMARK` | The keys, and the row's time. Earlier releases left the time out. | Empty |
//! | A plugin's aggregate or scan | The keys | The state |
//! | Timers of a scan | The keys | The timer's time |
//! | Rows of a join | The keys, the row's time, and its [`RowId`] | 1 if it has matched, or 0, and its columns |
//! | Input of a join | 0, or with a NULL among them 1 plus its side; the keys; a [`Serial`] | How many partners it has, as a varint, and its columns |
//! | Inputs of an aggregate | The group's keys, the total's place as two bytes, and the input | How often, as a varint; for DISTINCT also what the totals took |
//! | Top rows, window rows | The partition, the order, and a [`Serial`] | An [`OrderedRow`] |
//! | Waiting rows | As the row will have once it is due | When it is due, and the value that it will have |
//! | Versions | The keys and the time; or nothing, for the latest time | Nothing once it is deleted, or 1 and its columns |
//! | Rows of a source | 1 and the primary key; or 0, for its last truncation | A [`SourceRow`] |
//! | The same without a key | 1 and the row; or 2 and an event that has been seen | How many such rows, as a varint |
//! | A ledger, written keys | The id that an operator gives a row | For each row made of it, a [`LedgerRow`] |
//! | Rows of a table | The primary key | 0, or 1 and its place in the database's log; and its columns |

use wasmhost_core::{Result, connector};

pub use crate::keyed::time_bytes;
use crate::keyed::time_of;
use crate::varint::{self, cut_short};

/// Each descriptor has it, so that a later layout can be told from this one.
pub(crate) const VERSION: u32 = 1;

/// The value of a group.
pub struct Group<'a> {
    /// The batch that last changed it.
    pub batch: i64,
    /// Its accumulators.
    pub totals: &'a [u8],
}

impl<'a> Group<'a> {
    /// Adds it to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        varint::write(out, self.batch as u64);
        out.extend_from_slice(self.totals);
    }

    /// The reverse.
    pub fn read(mut value: &'a [u8]) -> Result<Self> {
        Ok(Self { batch: varint::read(&mut value)? as i64, totals: value })
    }
}

/// Adds `keys` and then `time` to `out`. That is the key of a version, or of a row that `WITHIN
/// WATERMARK` has let pass, and the start of the key of a join's row.
pub fn timed_key(out: &mut Vec<u8>, keys: &[u8], time: i64) {
    out.extend_from_slice(keys);
    out.extend(time_bytes(time));
}

/// Tells a row of a join from all others of its key and time. Each part takes six bytes.
#[derive(Clone, Copy)]
pub struct RowId {
    /// One more than the batch in which it arrived.
    pub generation: u64,
    /// Its number within that.
    pub number: u64,
}

const ROW_ID_BYTES: usize = 12;

/// Adds the key of a join's row to `out`.
pub fn join_key(out: &mut Vec<u8>, keys: &[u8], time: i64, id: RowId) {
    timed_key(out, keys, time);
    for part in [id.generation, id.number] {
        out.extend_from_slice(&part.to_be_bytes()[2..]);
    }
}

/// The keys and the time of a join's row.
pub fn read_join_key(key: &[u8]) -> Result<(&[u8], i64)> {
    let (rest, _) = key.split_last_chunk::<ROW_ID_BYTES>().ok_or_else(cut_short)?;
    let (keys, time) = rest.split_last_chunk().ok_or_else(cut_short)?;
    Ok((keys, time_of(*time)))
}

/// The value of a join's row.
pub struct JoinRow<'a> {
    /// Whether it has had a partner.
    pub is_matched: bool,
    /// All that the join gives of it.
    pub columns: &'a [u8],
}

impl<'a> JoinRow<'a> {
    /// Adds it to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(self.is_matched.into());
        out.extend_from_slice(self.columns);
    }

    /// The reverse.
    pub fn read(value: &'a [u8]) -> Result<Self> {
        let (flag, columns) = value.split_first().ok_or_else(cut_short)?;
        Ok(Self { is_matched: *flag == 1, columns })
    }
}

/// Tells a row from all others that its query has ever held. Later rows have greater ones.
pub type Serial = [u8; 16];

/// A key without the [`Serial`] that ends it, and that.
#[inline]
pub fn split_serial(key: &[u8]) -> (&[u8], &[u8]) {
    key.split_at(key.len().saturating_sub(size_of::<Serial>()))
}

/// A value that begins with a count.
pub struct Counted<'a> {
    /// That count.
    pub count: u64,
    /// What follows it.
    pub rest: &'a [u8],
}

impl<'a> Counted<'a> {
    /// Adds it to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        varint::write(out, self.count);
        out.extend_from_slice(self.rest);
    }

    /// The reverse.
    #[inline]
    pub fn read(mut value: &'a [u8]) -> Result<Self> {
        Ok(Self { count: varint::read(&mut value)?, rest: value })
    }
}

/// What the last change to a key of a source has left.
#[derive(Clone, Copy, Default)]
pub struct SourceRow<'a> {
    /// That change's place in the database's log, if it is known.
    pub order: Option<connector::Order>,
    /// `None` if it was a delete.
    pub columns: Option<&'a [u8]>,
}

impl<'a> SourceRow<'a> {
    /// A byte with a bit for each part that it has, and then those.
    pub fn to_bytes(self) -> Vec<u8> {
        let mut out = vec![u8::from(self.order.is_some()) | u8::from(self.columns.is_some()) << 1];
        out.extend(self.order.iter().flat_map(|order| order.0.to_be_bytes()));
        out.extend_from_slice(self.columns.unwrap_or_default());
        out
    }

    /// The reverse.
    pub fn read(value: &'a [u8]) -> Result<Self> {
        let (parts, rest) = value.split_first().ok_or_else(cut_short)?;
        let (order, rest) = match parts & 1 {
            0 => (None, rest),
            _ => rest
                .split_first_chunk()
                .map(|(it, rest)| (Some(*it), rest))
                .ok_or_else(cut_short)?,
        };
        Ok(Self {
            order: order.map(i128::from_be_bytes).map(connector::Order),
            columns: (parts & 2 > 0).then_some(rest),
        })
    }
}

/// One of the rows that an edge has made of a changing row.
pub struct LedgerRow<'a> {
    /// What the next operator knows it by.
    pub serial: Serial,
    /// What that has taken of it.
    pub columns: &'a [u8],
}

impl<'a> LedgerRow<'a> {
    /// Adds it to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.serial);
        write_part(out, self.columns);
    }

    /// Takes one off the front of `value`.
    pub fn read(value: &mut &'a [u8]) -> Result<Self> {
        let (serial, rest) = value.split_first_chunk().ok_or_else(cut_short)?;
        *value = rest;
        Ok(Self { serial: *serial, columns: read_part(value)? })
    }
}

/// The value of a row that has a place in a partition.
#[derive(Clone, Copy, Default)]
pub struct OrderedRow<'a> {
    /// How many bytes of its key are the partition.
    pub partition_bytes: usize,
    /// The first and the last order that a RANGE frame of it takes in. Empty without such a frame.
    pub range: [&'a [u8]; 2],
    /// What goes on of it.
    pub columns: &'a [u8],
    /// The results of its window functions, then their running totals. Empty until they are known.
    pub results: &'a [u8],
}

impl<'a> OrderedRow<'a> {
    /// Adds it to `out`.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        varint::write(out, self.partition_bytes as u64);
        for part in [self.range[0], self.range[1], self.columns] {
            write_part(out, part);
        }
        out.extend_from_slice(self.results);
    }

    /// The reverse.
    #[inline]
    pub fn read(mut value: &'a [u8]) -> Result<Self> {
        let partition_bytes = varint::read(&mut value)? as usize;
        let range = [read_part(&mut value)?, read_part(&mut value)?];
        Ok(Self { partition_bytes, range, columns: read_part(&mut value)?, results: value })
    }

    /// The partition and the order in its `key`.
    #[inline]
    pub fn place<'k>(&self, key: &'k [u8]) -> Result<(&'k [u8], &'k [u8])> {
        split_serial(key).0.split_at_checked(self.partition_bytes).ok_or_else(cut_short)
    }
}

/// Adds to `out` the value of a row that is due at `time`, and then has this `value`.
pub fn write_waiting(out: &mut Vec<u8>, time: i64, value: &[u8]) {
    out.extend(time_bytes(time));
    out.extend_from_slice(value);
}

/// The reverse.
pub fn read_waiting(value: &[u8]) -> Result<(i64, &[u8])> {
    let (time, value) = value.split_first_chunk().ok_or_else(cut_short)?;
    Ok((time_of(*time), value))
}

#[inline]
fn write_part(out: &mut Vec<u8>, part: &[u8]) {
    varint::write(out, part.len() as u64);
    out.extend_from_slice(part);
}

#[inline]
fn read_part<'a>(value: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = varint::read(value)? as usize;
    value.split_off(..length).ok_or_else(cut_short)
}

/// A place in a database's log, as bytes that sort as it does.
pub(crate) type Order = [u8; 16];

/// The value of a row of a table that follows a database.
pub(crate) struct TableRow<'a> {
    pub written: Option<Order>,
    pub columns: &'a [u8],
}

impl<'a> TableRow<'a> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let written = self.written.as_ref().map_or(&[][..], |it| it);
        [&[self.written.is_some().into()], written, self.columns].concat()
    }

    pub fn read(value: &'a [u8]) -> Result<Self> {
        match value.split_first().ok_or_else(cut_short)? {
            (0, columns) => Ok(Self { written: None, columns }),
            (_, rest) => {
                let (written, columns) = rest.split_first_chunk().ok_or_else(cut_short)?;
                Ok(Self { written: Some(*written), columns })
            }
        }
    }
}

//! How each kind of state lies in the keys and values of a [`Store`](crate::Store). This is part of
//! the checkpoint's format. Columns are [packed](wasmhost_core::packed).
//!
//! | Kind | Key | Value |
//! |---|---|---|
//! | Groups | The group's keys | The batch that last changed it, as a varint, and its totals |
//! | Distinct values | The group's keys, and a BINARY that holds the packed values | Empty |
//! | Distinct rows | The keys | Empty |
//! | A plugin's aggregate or scan | The keys | The state |
//! | Rows of a join | The keys, the row's time, and its [`RowId`] | 1 if it has matched, or 0, and its columns |
//! | Rows of a table | The primary key | 0, or 1 and its place in the database's log; and its columns |

use wasmhost_core::Result;

use crate::keyed::{time_bytes, time_of};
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

/// Tells a row of a join from all others of its key and time. Each part takes six bytes.
#[derive(Clone, Copy)]
pub struct RowId {
    /// One more than the batch in which it arrived.
    pub generation: u64,
    /// Its number within that.
    pub number: u64,
}

const ROW_ID_BYTES: usize = 12;

/// Adds to `out` what the keys of a join's rows with these `keys` and this `time` begin with.
pub fn join_prefix(out: &mut Vec<u8>, keys: &[u8], time: i64) {
    out.extend_from_slice(keys);
    out.extend(time_bytes(time));
}

/// Adds the key of a join's row to `out`.
pub fn join_key(out: &mut Vec<u8>, keys: &[u8], time: i64, id: RowId) {
    join_prefix(out, keys, time);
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

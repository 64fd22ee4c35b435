//! Rows as keys that sort as the rows are to.

use arrow::array::AsArray;
use arrow::datatypes::TimestampMicrosecondType;
use wasmhost_core::Result;
use wasmhost_core::packed::{Packed, invert};
use wasmhost_functions::expr::{Frame, Slot};
use wasmhost_sql::plan::{Partitions, Rank, SortKey};
use wasmhost_state::entries::{OrderedRow, Serial};

use super::buffer::{Entry, Part};
use super::outlet::pack;

/// For each row, bytes that sort as its `keys` do.
pub fn sort_bytes(keys: &[SortKey], rows: &Frame) -> Result<Packed> {
    let pack = |key: &SortKey| Packed::new(&rows.columns(&[key.slot])?, rows.rows());
    let columns = keys.iter().map(pack).collect::<Result<Vec<_>>>()?;
    let mut bytes = Packed::default();
    for row in 0..rows.rows() {
        bytes.push(|out| {
            for (key, column) in keys.iter().zip(&columns) {
                let (start, value) = (out.len(), column.get(row));
                out.extend_from_slice(value);
                match value {
                    [0] if !key.nulls_first => out[start] = 2,
                    _ if key.descending => invert(&mut out[start + 1..]),
                    _ => {}
                }
            }
        });
    }
    Ok(bytes)
}

/// The places of some rows.
pub struct Places {
    pub partitions: Packed,
    pub orders: Packed,
}

impl Places {
    pub fn of(spec: &Partitions, rows: &Frame) -> Result<Self> {
        Ok(Self { partitions: pack(&spec.keys, rows)?, orders: sort_bytes(&spec.order, rows)? })
    }

    /// The `rows` as they are stored, each with the `range` that its frames take in.
    pub fn part<'a>(
        &self,
        spec: &Partitions,
        rows: &Frame,
        serials: &[Serial],
        range: impl Fn(usize) -> [&'a [u8]; 2],
    ) -> Result<Part> {
        let mut part = Part::default();
        for (row, columns) in pack(&spec.columns, rows)?.iter().enumerate() {
            let partition = self.partitions.get(row);
            part.keys.push_parts(&[partition, self.orders.get(row), &serials[row]]);
            let value = OrderedRow {
                partition_bytes: partition.len(),
                range: range(row),
                columns,
                results: &[],
            };
            part.values.push(|out| value.write(out));
        }
        if let Some(release) = spec.release {
            part.times = due_times(rows, release.time, release.after)?;
        }
        Ok(part)
    }
}

/// The partition of a row that is stored so.
pub fn partition_of(row: Entry<'_>) -> Result<&[u8]> {
    Ok(OrderedRow::read(row.value)?.place(row.key)?.0)
}

/// For each row, the moment that is `after` its `time`.
pub fn due_times(rows: &Frame, time: Slot, after: i64) -> Result<Vec<i64>> {
    let times = rows.column(time)?.as_primitive::<TimestampMicrosecondType>().values();
    Ok(times.iter().map(|time| time.saturating_add(after)).collect())
}

/// Numbers the rows of one partition, which it is shown in order.
#[derive(Clone, Default)]
pub struct Ranker {
    /// The last row's number, as each [`Rank`] has it.
    pub numbers: [usize; 3],
    order: Vec<u8>,
}

impl Ranker {
    /// Begins another partition.
    pub fn reset(&mut self) {
        self.numbers = [0; 3];
    }

    /// Gives the number of the next row, which has this `order`.
    pub fn next(&mut self, order: &[u8], rank: Rank) -> usize {
        let [rows, with_gaps, dense] = &mut self.numbers;
        *rows += 1;
        if rank != Rank::RowNumber && (*rows == 1 || self.order != order) {
            (*with_gaps, *dense) = (*rows, *dense + 1);
            order.clone_into(&mut self.order);
        }
        self.numbers[rank as usize]
    }
}

/// A row's number, as a packed INT.
pub fn packed_number(number: usize) -> [u8; 5] {
    let [a, b, c, d] = (number.min(i32::MAX as usize) as u32 ^ 1 << 31).to_be_bytes();
    [1, a, b, c, d]
}

//! What an expression needs from the job that runs it.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::ArrayRef;
use wasmhost_core::packed::Packed;
use wasmhost_core::{Failures, Result};

use super::Frame;

/// Plugins and clocks, which the runtime supplies.
pub trait Environment {
    /// Calls a scalar function once for each of `calls`, on the same `rows` rows. For an aggregate
    /// it calls `finish` on the states that are the only argument.
    fn call(
        &mut self,
        callee: &Callee,
        calls: &[&[Argument]],
        rows: usize,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>>;
    /// When the rows arrived.
    fn moment(&self) -> Moment;
    /// The watermark of the rows, as it was when the batch began, in microseconds since 1970.
    fn watermark(&self) -> i64;
}

/// A plugin's function. It goes by name, since another version may have them in another order.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Callee {
    /// The place of its plugin among the job's.
    pub plugin: usize,
    /// In snake_case.
    pub name: Arc<str>,
    /// How many parameters it has.
    pub arity: usize,
}

/// The values of one argument for all rows.
#[derive(Debug, Clone)]
pub enum Argument {
    /// One for each row.
    Column(ArrayRef),
    /// An array of one value, which stands for every row.
    Constant(ArrayRef),
}

impl Argument {
    /// Its values, however many they are.
    pub fn array(&self) -> &ArrayRef {
        let (Self::Column(array) | Self::Constant(array)) = self;
        array
    }
}

/// When some rows came, by the clock and among all others.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    /// When their batch began, in microseconds since 1970.
    pub micros: i64,
    /// The number of that batch.
    pub batch: i64,
    /// The place of their chunk in it.
    pub chunk: u64,
}

impl Moment {
    /// The start of this batch.
    pub fn now(batch: i64) -> Self {
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { micros: since.as_micros() as i64, batch, chunk: 0 }
    }

    /// For the rows of `frame` at these places, bytes that sort in the order of arrival.
    pub fn arrivals(&self, frame: &Frame, rows: impl Iterator<Item = u32>) -> Result<ArrayRef> {
        let mut stamps = Packed::default();
        for row in rows {
            let within = [self.chunk as u32, frame.records()[row as usize], row];
            stamps.push(|out| {
                out.extend(self.batch.to_be_bytes());
                out.extend(within.into_iter().flat_map(u32::to_be_bytes));
            });
        }
        stamps.into_column(None)
    }
}

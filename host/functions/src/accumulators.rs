//! What an aggregate keeps for each group. Every built-in aggregate is made of these few kinds.
//!
//! A row's input is the state of a group with that row alone, and two states combine to one. So the
//! same code adds rows, merges the groups of two workers and brings in stored state, in any order.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BinaryArray};
use arrow::compute::kernels::numeric::neg_wrapping;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Decimal256Type, Float64Type, Int64Type,
    TimestampMicrosecondType,
};
use wasmhost_core::packed::{self, Packed};
use wasmhost_core::{Error, Result};

use crate::exact_sum;
use crate::per_row::primitives;

/// Makes a blob of bytes shorter, without changing what it says.
pub type Tidy = Arc<dyn Fn(Vec<u8>) -> Vec<u8> + Send + Sync>;

/// How two states of a group combine. NULL is the state of a group without values.
#[derive(Clone)]
pub enum Accumulator {
    /// Their sum. It wraps, so an aggregate picks a type that is wide enough.
    Sum,
    /// The same for the states of an [`exact_sum`].
    ExactSum,
    /// The lesser. BINARY values compare byte by byte.
    Min,
    /// The greater.
    Max,
    /// An operation on the bits of a BIGINT.
    Bits(fn(i64, i64) -> i64),
    /// Their bytes end to end. The function compacts them before they are stored.
    Blob(Tidy),
    /// As the accumulator has it that this function starts.
    Custom(fn() -> Box<dyn GroupsAccumulator>),
}

/// The states of one [`Accumulator`] for many groups, which are numbered from 0.
///
/// ```text
/// add(values: [5, 1, NULL, 2], groups: [0, 1, 2, 0], count: 3)
/// finish(3) of a Sum: [7, 1, NULL]
/// ```
pub trait GroupsAccumulator: Send {
    /// Combines `values[i]` with the state of group `groups[i]`, and skips NULLs. `count` is the
    /// number of groups so far, so it is greater than every entry of `groups`.
    fn add(&mut self, values: &dyn Array, groups: &[usize], count: usize);
    /// The state of each of `count` groups, as a column that [`add`](Self::add) takes again.
    fn finish(self: Box<Self>, count: usize) -> Result<ArrayRef>;
    /// The memory that the states take, in bytes.
    fn size(&self) -> usize;
}

impl Accumulator {
    /// Whether it takes a row back by adding the [negation](Self::negate) of its input.
    pub fn subtracts(&self) -> bool {
        matches!(self, Self::Sum | Self::ExactSum)
    }

    /// The inputs that cancel these, if it [subtracts](Self::subtracts).
    pub fn negate(&self, inputs: &ArrayRef) -> Result<ArrayRef> {
        let Self::ExactSum = self else { return Ok(neg_wrapping(inputs)?) };
        let states = inputs.as_binary::<i32>().iter();
        Ok(Arc::new(BinaryArray::from_iter(states.map(|it| it.map(exact_sum::negated)))))
    }

    /// An accumulator for states of the type `of`, with no groups yet.
    pub fn start(&self, of: &DataType) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match (self, of) {
            (Self::Bits(combine), _) => numbers::<Int64Type>(of, *combine),
            (Self::Blob(tidy), _) => Box::new(Blobs::new(tidy.clone())),
            (Self::Custom(start), _) => start(),
            (Self::ExactSum, _) => Box::new(Blobs::new(Arc::new(|it| exact_sum::compacted(&it)))),
            (_, DataType::Binary) => {
                let wins = if let Self::Min = self { Ordering::Less } else { Ordering::Greater };
                Box::new(Extremes { wins, values: Vec::new(), size: 0 })
            }
            (_, DataType::Int64) => self.numbers::<Int64Type>(of),
            (_, DataType::Float64) => self.numbers::<Float64Type>(of),
            (_, DataType::Decimal128(..)) => self.numbers::<Decimal128Type>(of),
            (_, DataType::Decimal256(..)) => self.numbers::<Decimal256Type>(of),
            (_, DataType::Date32) => self.numbers::<Date32Type>(of),
            (_, DataType::Timestamp(..)) => self.numbers::<TimestampMicrosecondType>(of),
            _ => return Err(Error::Internal(format!("there is no accumulator of type {of}"))),
        })
    }

    fn numbers<T: ArrowPrimitiveType>(&self, of: &DataType) -> Box<dyn GroupsAccumulator> {
        match self {
            Self::Min => numbers::<T>(of, |a, b| if b.is_lt(a) { b } else { a }),
            Self::Max => numbers::<T>(of, |a, b| if b.is_gt(a) { b } else { a }),
            _ => numbers::<T>(of, ArrowNativeTypeOp::add_wrapping),
        }
    }
}

struct Numbers<T: ArrowPrimitiveType, Combine> {
    values: Vec<Option<T::Native>>,
    combine: Combine,
    data_type: DataType,
}

fn numbers<T: ArrowPrimitiveType>(
    of: &DataType,
    combine: impl Fn(T::Native, T::Native) -> T::Native + Send + 'static,
) -> Box<dyn GroupsAccumulator> {
    Box::new(Numbers::<T, _> { values: Vec::new(), combine, data_type: of.clone() })
}

impl<T, Combine> GroupsAccumulator for Numbers<T, Combine>
where
    T: ArrowPrimitiveType,
    Combine: Fn(T::Native, T::Native) -> T::Native + Send,
{
    fn add(&mut self, values: &dyn Array, groups: &[usize], count: usize) {
        self.values.resize(count, None);
        let nulls = values.nulls().filter(|it| it.null_count() > 0);
        let values = values.as_primitive::<T>().values();
        if let ([state], None) = (&mut self.values[..], nulls) {
            // One state stays in a register, and several values are combined with it at once.
            *state = state.iter().chain(values).copied().reduce(&self.combine);
            return;
        }
        let mut add = |value: T::Native, group: usize| {
            let state = &mut self.values[group];
            *state = Some(state.map_or(value, |state| (self.combine)(state, value)));
        };
        match nulls {
            None => values.iter().zip(groups).for_each(|(value, group)| add(*value, *group)),
            Some(nulls) => nulls.valid_indices().for_each(|row| add(values[row], groups[row])),
        }
    }

    fn finish(mut self: Box<Self>, count: usize) -> Result<ArrayRef> {
        self.values.resize(count, None);
        Ok(Arc::new(primitives::<T>(self.values.into_iter()).with_data_type(self.data_type)))
    }

    fn size(&self) -> usize {
        size_of_val(&*self.values)
    }
}

/// The least or the greatest bytes of each group. No input is empty, so that stands for no state.
struct Extremes {
    /// How a value compares with one that it replaces.
    wins: Ordering,
    values: Vec<Vec<u8>>,
    size: usize,
}

impl GroupsAccumulator for Extremes {
    fn add(&mut self, values: &dyn Array, groups: &[usize], count: usize) {
        self.values.resize(count, Vec::new());
        for (value, group) in values.as_binary::<i32>().iter().zip(groups) {
            let (Some(value), state) = (value, &mut self.values[*group]) else { continue };
            if state.is_empty() || packed::compare(value, state) == self.wins {
                self.size = self.size - state.len() + value.len();
                value.clone_into(state);
            }
        }
    }

    fn finish(mut self: Box<Self>, count: usize) -> Result<ArrayRef> {
        self.values.resize(count, Vec::new());
        let mut all = Packed::default();
        self.values.iter().for_each(|value| all.push(|out| out.extend_from_slice(value)));
        all.into_column(Some(self.values.iter().map(|it| !it.is_empty()).collect()))
    }

    fn size(&self) -> usize {
        self.size + size_of_val(&*self.values)
    }
}

/// Bytes end to end. They stay as they came until it is finished, so that a group costs no allocation.
struct Blobs {
    tidy: Tidy,
    /// Each with the groups of its rows.
    added: Vec<(BinaryArray, Vec<u32>)>,
    size: usize,
}

impl Blobs {
    fn new(tidy: Tidy) -> Self {
        Self { tidy, added: Vec::new(), size: 0 }
    }

    fn each(&self, mut visit: impl FnMut(&[u8], usize)) {
        for (values, groups) in &self.added {
            for (value, group) in values.iter().zip(groups) {
                value.inspect(|value| visit(value, *group as usize));
            }
        }
    }
}

impl GroupsAccumulator for Blobs {
    fn add(&mut self, values: &dyn Array, groups: &[usize], _: usize) {
        let values = values.as_binary::<i32>();
        let bytes = values.offsets().last() - values.offsets().first();
        self.size += bytes as usize + 2 * size_of::<u32>() * groups.len();
        self.added.push((values.clone(), groups.iter().map(|group| *group as u32).collect()));
    }

    fn finish(mut self: Box<Self>, count: usize) -> Result<ArrayRef> {
        // First the size of each group, then where it begins, and at last where it ends.
        let (mut ends, mut size) = (vec![0; count], 0);
        self.each(|value, group| ends[group] += value.len());
        let present = ends.iter().map(|size| *size > 0).collect();
        ends.iter_mut().for_each(|end| size += std::mem::replace(end, size));
        let mut bytes = vec![0; size];
        self.each(|value, group| {
            bytes[ends[group]..][..value.len()].copy_from_slice(value);
            ends[group] += value.len();
        });
        self.added.clear();

        let (mut all, mut blob, mut start) = (Packed::default(), Vec::new(), 0);
        for end in ends {
            bytes[std::mem::replace(&mut start, end)..end].clone_into(&mut blob);
            if !blob.is_empty() {
                blob = (self.tidy)(blob);
            }
            all.push(|out| out.extend_from_slice(&blob));
        }
        all.into_column(Some(present))
    }

    fn size(&self) -> usize {
        self.size
    }
}

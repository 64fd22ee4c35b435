//! What an aggregate keeps for each group. Every built-in aggregate is made of these few kinds.
//!
//! A row's input is the state of a group with that row alone, and two states combine to one. So the
//! same code adds rows, merges the groups of two workers and brings in stored state, in any order.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BinaryArray, PrimitiveArray,
};
use arrow::compute::kernels::numeric::neg_wrapping;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Decimal256Type, Float64Type, Int64Type,
    TimestampMicrosecondType,
};
use wasmhost_core::packed::Packed;
use wasmhost_core::{Error, Result};

use crate::exact_sum;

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
            (_, DataType::Binary) => {
                Box::new(Bytes { accumulator: self.clone(), values: Vec::new(), size: 0 })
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
        let (nulls, values) = (values.nulls(), values.as_primitive::<T>().values());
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
        Ok(Arc::new(PrimitiveArray::<T>::from_iter(self.values).with_data_type(self.data_type)))
    }

    fn size(&self) -> usize {
        size_of_val(&*self.values)
    }
}

/// No input is empty, so that stands for no state.
struct Bytes {
    accumulator: Accumulator,
    values: Vec<Vec<u8>>,
    size: usize,
}

impl GroupsAccumulator for Bytes {
    fn add(&mut self, values: &dyn Array, groups: &[usize], count: usize) {
        self.values.resize(count, Vec::new());
        for (value, group) in values.as_binary::<i32>().iter().zip(groups) {
            let (Some(value), state) = (value, &mut self.values[*group]) else { continue };
            match self.accumulator {
                Accumulator::Min if !state.is_empty() && **state <= *value => continue,
                Accumulator::Max if **state >= *value => continue,
                Accumulator::Min | Accumulator::Max => {
                    self.size -= state.len();
                    state.clear();
                }
                _ => {}
            }
            state.extend_from_slice(value);
            self.size += value.len();
        }
    }

    fn finish(mut self: Box<Self>, count: usize) -> Result<ArrayRef> {
        self.values.resize(count, Vec::new());
        let (present, mut all) =
            (self.values.iter().map(|it| !it.is_empty()).collect(), Packed::default());
        for value in self.values {
            let value = match &self.accumulator {
                Accumulator::Blob(tidy) if !value.is_empty() => tidy(value),
                Accumulator::ExactSum if !value.is_empty() => exact_sum::compacted(&value),
                _ => value,
            };
            all.push(|out| out.extend_from_slice(&value));
        }
        all.into_column(Some(present))
    }

    fn size(&self) -> usize {
        self.size + size_of_val(&*self.values)
    }
}

//! Makes a SQL function of a closure on single values.
//!
//! The closure's types are its signature: `per_row(args, |text: &str, count: i32| …)` converts the
//! arguments as Spark would, and gives NULL without a call if one is NULL. It may return a value,
//! an `Option` for NULL, or a `Result` whose error fails the row.

use std::sync::{Arc, Mutex};

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, Date32Array,
    DurationMicrosecondArray, Float64Array, Int32Array, Int64Array, IntervalMonthDayNanoArray,
    IntervalYearMonthArray, ListArray, NullBufferBuilder, PrimitiveArray, StringArray,
    TimestampMicrosecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType, Date32Type, DurationMicrosecondType, Field, Float64Type, Int32Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalYearMonthType,
    TimestampMicrosecondType,
};
use wasmhost_core::memory::admit;
use wasmhost_core::{Error, Failures, Result, lock, types};

use crate::calendar_interval::{CALENDAR, CalendarInterval};
use crate::coercion::coerce;
use crate::expr::{Argument, Expr, TimeLimit};
use crate::literal::constant_text;
use crate::{Bound, Unfit, exactly, interval};

/// A DATE, as days since 1970.
#[derive(Debug, Clone, Copy)]
pub(super) struct Date(pub i32);

/// A TIMESTAMP, as microseconds since 1970.
#[derive(Debug, Clone, Copy)]
pub(super) struct Timestamp(pub i64);

/// An interval of days and less.
#[derive(Debug, Clone, Copy)]
pub(super) struct Micros(pub i64);

/// An interval of years and months.
#[derive(Debug, Clone, Copy)]
pub(super) struct Months(pub i32);

/// A value, or why its row fails.
pub(super) type Fallible<T> = Result<T, String>;

pub(super) fn per_row<P, R>(arguments: Vec<Expr>, function: impl RowFunction<P, R>) -> Bound {
    function.bind(arguments)
}

/// Fails a row that is about to make a value of too many bytes.
#[inline]
pub(super) fn room_for(bytes: usize) -> Fallible<()> {
    admit(bytes).map_err(|error| error.to_string())
}

/// A constant.
pub(super) fn constant<T: Value>(value: T) -> Expr {
    Expr::constant(T::column([Some(value)].into_iter()))
}

/// The argument that a call has left out.
pub(super) trait Defaults {
    /// Adds `value` if the arguments end just before `place`.
    fn or(self, place: usize, value: impl Value) -> Self;
}

impl Defaults for Vec<Expr> {
    fn or(mut self, place: usize, value: impl Value) -> Self {
        if self.len() == place {
            self.push(constant(value));
        }
        self
    }
}

/// What a closure can take.
pub(super) trait Parameter: 'static {
    type Value<'a>;
    type Column: Array + 'static;
    /// What it keeps from row to row.
    type Memory: Default + Send + 'static;

    fn accept(argument: Expr, memory: &mut Self::Memory) -> Bound;
    /// Lets go of what is not worth keeping for the next frame.
    fn rest(_memory: &mut Self::Memory) {}
    /// `None` if the closure is not to be called.
    fn read<'a>(
        column: &'a Self::Column,
        row: usize,
        memory: &'a mut Self::Memory,
    ) -> Fallible<Option<Self::Value<'a>>>;
}

/// What a closure can give.
pub(super) trait Value: Sized + 'static {
    fn column(values: impl Iterator<Item = Option<Self>>) -> ArrayRef;
    /// How many bytes it takes, if that varies.
    fn size(&self) -> usize {
        0
    }
}

macro_rules! parameters {
    ($($type:ty => $value:ty, $column:ty, $data_type:expr, $wrap:expr;)*) => {$(
        impl Parameter for $type {
            type Value<'a> = $value;
            type Column = $column;
            type Memory = ();

            fn accept(argument: Expr, (): &mut ()) -> Bound {
                coerce(argument, &$data_type)
            }

            #[inline]
            fn read<'a>(column: &'a $column, row: usize, (): &'a mut ()) -> Fallible<Option<Self::Value<'a>>> {
                Ok(column.is_valid(row).then(|| column.value(row)).map($wrap))
            }
        }
    )*};
}

parameters! {
    &'static str => &'a str, StringArray, DataType::Utf8, <&str>::from;
    &'static [u8] => &'a [u8], BinaryArray, DataType::Binary, <&[u8]>::from;
    bool => bool, BooleanArray, DataType::Boolean, bool::from;
    i32 => i32, Int32Array, DataType::Int32, i32::from;
    i64 => i64, Int64Array, DataType::Int64, i64::from;
    f64 => f64, Float64Array, DataType::Float64, f64::from;
    Date => Date, Date32Array, DataType::Date32, Date;
    Timestamp => Timestamp, TimestampMicrosecondArray, types::timestamp(), Timestamp;
    Micros => Micros, DurationMicrosecondArray, interval::DAY_TO_SECOND, Micros;
    Months => Months, IntervalYearMonthArray, interval::YEAR_TO_MONTH, Months;
    CalendarInterval => CalendarInterval, IntervalMonthDayNanoArray, CALENDAR, CalendarInterval::from;
}

/// The closure is called for NULL too.
impl<P: Parameter> Parameter for Option<P> {
    type Value<'a> = Option<P::Value<'a>>;
    type Column = P::Column;
    type Memory = P::Memory;

    fn accept(argument: Expr, memory: &mut P::Memory) -> Bound {
        P::accept(argument, memory)
    }

    fn rest(memory: &mut P::Memory) {
        P::rest(memory);
    }

    fn read<'a>(
        column: &'a P::Column,
        row: usize,
        memory: &'a mut P::Memory,
    ) -> Fallible<Option<Self::Value<'a>>> {
        P::read(column, row, memory).map(Some)
    }
}

/// A string that is costly to make sense of, such as a pattern. A constant one is compiled when
/// the job is planned, and refused then if it must be.
pub(super) trait Compiled: Sized + Send + Sync + 'static {
    fn compile(text: &str) -> Fallible<Self>;
}

/// How many compiled strings of one argument are kept.
const MAX_REMEMBERED: usize = 256;

impl<T: Compiled> Parameter for &'static T {
    type Value<'a> = &'a T;
    type Column = StringArray;
    type Memory = Vec<(String, T)>;

    fn accept(argument: Expr, memory: &mut Self::Memory) -> Bound {
        let argument = coerce(argument, &DataType::Utf8)?;
        if let Some(text) = constant_text(&argument) {
            memory.push((text.into(), T::compile(text).map_err(Unfit::Because)?));
        }
        Ok(argument)
    }

    fn rest(memory: &mut Self::Memory) {
        memory.truncate(1);
    }

    fn read<'a>(
        column: &'a StringArray,
        row: usize,
        memory: &'a mut Self::Memory,
    ) -> Fallible<Option<&'a T>> {
        if column.is_null(row) {
            return Ok(None);
        }
        let text = column.value(row);
        if let Some(known) = memory.iter().position(|(known, _)| known == text) {
            return Ok(Some(&memory[known].1));
        }
        memory.truncate(MAX_REMEMBERED - 1);
        memory.push((text.into(), T::compile(text)?));
        Ok(memory.last().map(|(_, compiled)| compiled))
    }
}

macro_rules! values {
    ($($type:ty => $column:ty, $unwrap:expr $(, $size:expr)?;)*) => {$(
        impl Value for $type {
            fn column(values: impl Iterator<Item = Option<Self>>) -> ArrayRef {
                Arc::new(values.map(|value| value.map($unwrap)).collect::<$column>())
            }
            $(fn size(&self) -> usize { $size(self) })?
        }
    )*};
}

values! {
    &'static str => StringArray, <&str>::from;
    String => StringArray, String::from, String::len;
    Vec<u8> => BinaryArray, Vec::<u8>::from, Vec::len;
    bool => BooleanArray, bool::from;
}

macro_rules! primitive_values {
    ($($type:ty => $arrow:ty, $unwrap:expr;)*) => {$(
        impl Value for $type {
            fn column(values: impl Iterator<Item = Option<Self>>) -> ArrayRef {
                Arc::new(primitives::<$arrow>(values.map(|value| value.map($unwrap))))
            }
        }
    )*};
}

primitive_values! {
    i32 => Int32Type, i32::from;
    i64 => Int64Type, i64::from;
    f64 => Float64Type, f64::from;
    Date => Date32Type, |Date(days)| days;
    Micros => DurationMicrosecondType, |Micros(micros)| micros;
    Months => IntervalYearMonthType, |Months(months)| months;
    CalendarInterval => IntervalMonthDayNanoType, IntervalMonthDayNano::from;
}

/// Unlike Arrow's own, it spends nothing on a bitmap until it meets a NULL.
#[inline]
pub(super) fn primitives<T: ArrowPrimitiveType>(
    values: impl Iterator<Item = Option<T::Native>>,
) -> PrimitiveArray<T> {
    let mut nulls = NullBufferBuilder::new(values.size_hint().0);
    let values = Vec::from_iter(values.map(|value| {
        nulls.append(value.is_some());
        value.unwrap_or_default()
    }));
    PrimitiveArray::new(values.into(), nulls.finish())
}

impl Value for Timestamp {
    fn column(values: impl Iterator<Item = Option<Self>>) -> ArrayRef {
        let micros = values.map(|value| value.map(|Self(micros)| micros));
        Arc::new(primitives::<TimestampMicrosecondType>(micros).with_data_type(types::timestamp()))
    }
}

/// A BINARY of so many bytes, which costs no allocation.
impl<const BYTES: usize> Value for [u8; BYTES] {
    fn column(values: impl Iterator<Item = Option<Self>>) -> ArrayRef {
        let rows = values.size_hint().0;
        let (mut all, mut nulls) = (Vec::with_capacity(rows), NullBufferBuilder::new(rows));
        for value in values {
            nulls.append(value.is_some());
            all.push(value.unwrap_or([0; BYTES]));
        }
        even_blobs(all, nulls.finish())
    }

    fn size(&self) -> usize {
        BYTES
    }
}

/// A column of BINARY values that all have one size.
pub(super) fn even_blobs<const BYTES: usize>(
    all: Vec<[u8; BYTES]>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let offsets = OffsetBuffer::from_repeated_length(BYTES, all.len());
    Arc::new(BinaryArray::new(offsets, all.into_flattened().into(), nulls))
}

/// An array of strings, which costs no allocation for each.
pub(super) struct Texts {
    all: String,
    ends: Vec<usize>,
}

impl Texts {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { all: String::with_capacity(bytes), ends: Vec::with_capacity(8) }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Fails if it would grow too large.
    #[inline]
    pub fn push(&mut self, text: &str) -> Fallible<()> {
        room_for(self.size() + text.len())?;
        self.all.push_str(text);
        self.ends.push(self.all.len());
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        let mut start = 0;
        self.ends.iter().map(move |end| &self.all[std::mem::replace(&mut start, *end)..*end])
    }
}

impl Value for Texts {
    fn column(values: impl Iterator<Item = Option<Self>>) -> ArrayRef {
        let (mut bytes, mut ends, mut lengths) = (Vec::new(), vec![0], Vec::new());
        let mut nulls = NullBufferBuilder::new(0);
        for texts in values {
            nulls.append(texts.is_some());
            lengths.push(texts.as_ref().map_or(0, Self::len));
            let Some(Self { all, ends: own }) = texts else { continue };
            ends.extend(own.iter().map(|end| (bytes.len() + end) as i32));
            bytes.extend_from_slice(all.as_bytes());
        }
        let items = StringArray::new(OffsetBuffer::new(ends.into()), bytes.into(), None);
        let item = Field::new_list_field(DataType::Utf8, true).into();
        let offsets = OffsetBuffer::from_lengths(lengths);
        Arc::new(ListArray::new(item, offsets, Arc::new(items), nulls.finish()))
    }

    /// The functions of arrays take about so much for each item.
    fn size(&self) -> usize {
        self.all.len() + self.len() * size_of::<[usize; 3]>()
    }
}

/// A value, perhaps within an `Option` or a `Result`.
pub(super) trait Outcome: 'static {
    type Value: Value;
    fn settle(self) -> Fallible<Option<Self::Value>>;
}

impl<T: Value> Outcome for T {
    type Value = T;
    fn settle(self) -> Fallible<Option<T>> {
        Ok(Some(self))
    }
}

impl<T: Outcome> Outcome for Option<T> {
    type Value = T::Value;
    fn settle(self) -> Fallible<Option<T::Value>> {
        self.map_or(Ok(None), T::settle)
    }
}

impl<T: Outcome> Outcome for Fallible<T> {
    type Value = T::Value;
    fn settle(self) -> Fallible<Option<T::Value>> {
        self?.settle()
    }
}

/// The column of what `compute` gives for each of `rows` rows.
pub(super) fn collect<T: Value>(
    rows: usize,
    failures: &mut Failures,
    compute: &mut dyn FnMut(usize) -> Fallible<Option<T>>,
) -> Result<ArrayRef> {
    let (mut bytes, mut excess) = (0, None);
    // Each value goes straight into the column, so the next one can reuse its memory.
    let column = T::column((0..rows).map(|row| {
        if excess.is_some() {
            return None;
        }
        let value = compute(row).map_err(|reason| failures.push(row, reason)).unwrap_or_default();
        bytes += value.as_ref().map_or(0, T::size);
        let in_time = || if row % 64 == 63 { TimeLimit::check() } else { Ok(()) };
        match admit(bytes).and_then(|()| in_time()) {
            Ok(()) => value,
            Err(error) => {
                excess = Some(error);
                None
            }
        }
    }));
    excess.map_or(Ok(column), Err)
}

/// An argument as its own kind of array, and by what to multiply a row to find its value.
fn typed<C: 'static>(argument: Option<&Argument>) -> Result<(&C, usize)> {
    let step = usize::from(matches!(argument, Some(Argument::Column(_))));
    let column = argument.and_then(|argument| argument.array().as_any().downcast_ref());
    Ok((column.ok_or_else(|| Error::Internal("an argument has the wrong type".into()))?, step))
}

pub(super) trait RowFunction<Parameters, Returned> {
    fn bind(self, arguments: Vec<Expr>) -> Bound;
}

macro_rules! row_function {
    ($($P:ident $argument:ident $memory:ident),*) => {
        // The first bound names the closure's types; the second lets it borrow from any column.
        impl<Function, R: Outcome, $($P: Parameter),*> RowFunction<($($P,)*), R> for Function
        where
            Function: Fn($($P),*) -> R + for<'a> Fn($($P::Value<'a>),*) -> R + Send + Sync + 'static,
        {
            fn bind(self, arguments: Vec<Expr>) -> Bound {
                fn call<R, $($P),*>(function: impl Fn($($P),*) -> R, ($($argument,)*): ($($P,)*)) -> R {
                    function($($argument),*)
                }
                let [$($argument),*] = exactly(arguments)?;
                $(let mut $memory = $P::Memory::default();)*
                let inputs = vec![$($P::accept($argument, &mut $memory)?),*];
                let data_type = R::Value::column(std::iter::empty()).data_type().clone();
                // Workers that shared a compiled pattern would take turns at its scratch space.
                let memories = Mutex::new(vec![($($memory,)*)]);
                Ok(Expr::call(inputs, data_type, move |inputs, failures| {
                    let mut given = inputs.values().iter();
                    $(let $argument = typed(given.next())?;)*
                    let ($(mut $memory,)*) = lock(&memories).pop().unwrap_or_default();
                    let column = collect(inputs.rows, failures, &mut |row| {
                        $(let Some($argument) = $P::read($argument.0, row * $argument.1, &mut $memory)?
                        else {
                            return Ok(None);
                        };)*
                        call::<R, $($P::Value<'_>),*>(&self, ($($argument,)*)).settle()
                    });
                    $($P::rest(&mut $memory);)*
                    lock(&memories).push(($($memory,)*));
                    column
                }))
            }
        }
    };
}

row_function!(A a ma);
row_function!(A a ma, B b mb);
row_function!(A a ma, B b mb, C c mc);
row_function!(A a ma, B b mb, C c mc, D d md);
row_function!(A a ma, B b mb, C c mc, D d md, E e me);
row_function!(A a ma, B b mb, C c mc, D d md, E e me, F f mf, G g mg);

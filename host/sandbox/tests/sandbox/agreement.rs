//! The fast path, the generated loop and the plain exports give the same answers.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array,
    Int32Array, Int64Array, ListArray, MapArray, StringArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, nullif, sort};
use arrow::datatypes::DataType;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use wasmhost_sandbox::{Argument, Function, Instance, Plugin};

use crate::harness::{ALL_PATHS, number_of, shown};

/// Both sides of every WIT integer's range.
fn edges() -> Vec<i64> {
    let powers = [0, 7, 8, 15, 16, 31, 32, 62].map(|bits| 1_i64 << bits);
    let near = powers.into_iter().flat_map(|power| [power - 1, power, -power, -power - 1]);
    near.chain([i64::MIN, i64::MAX]).collect()
}

fn flat<T: Debug + 'static, A: Array + 'static>(
    values: impl Strategy<Value = T> + 'static,
    rows: usize,
    build: fn(Vec<T>) -> A,
) -> BoxedStrategy<ArrayRef> {
    vec(values, rows).prop_map(move |values| Arc::new(build(values)) as ArrayRef).boxed()
}

fn without_nulls(data_type: &DataType, rows: usize) -> BoxedStrategy<ArrayRef> {
    // Mostly small, or a record of ten numbers would hardly ever fit.
    let integers = prop_oneof![6 => 0..6_i64, 1 => select(edges())];
    let words = select(&["red", "red", "sea-green", "sea-green", "é", "🍎", "", "a\0b ç"][..]);
    match data_type.clone() {
        DataType::Boolean => flat(any::<bool>(), rows, BooleanArray::from),
        DataType::Int32 => flat(integers.prop_map(|n| n as i32), rows, Int32Array::from),
        DataType::Int64 => flat(integers, rows, Int64Array::from),
        DataType::Float32 => flat(prop::num::f32::ANY, rows, Float32Array::from),
        DataType::Float64 => flat(prop::num::f64::ANY, rows, Float64Array::from),
        DataType::Utf8 => flat(words, rows, StringArray::from),
        DataType::Binary => flat(vec(any::<u8>(), 0..5), rows, BinaryArray::from_iter_values),
        DataType::List(item) => vec(0..4_usize, rows)
            .prop_flat_map(move |lengths| {
                let item = Arc::clone(&item);
                arrays(item.data_type(), lengths.iter().sum()).prop_map(move |items| {
                    let offsets = OffsetBuffer::from_lengths(lengths.clone());
                    Arc::new(ListArray::new(Arc::clone(&item), offsets, items, None)) as ArrayRef
                })
            })
            .boxed(),
        DataType::Map(entry, _) => vec(0..3_usize, rows)
            .prop_flat_map(move |lengths| {
                let (entry, count) = (Arc::clone(&entry), lengths.iter().sum());
                let DataType::Struct(parts) = entry.data_type().clone() else { unreachable!() };
                let keys = without_nulls(parts[0].data_type(), count);
                (keys, arrays(parts[1].data_type(), count)).prop_map(move |(keys, values)| {
                    // In the order in which a guest's sorted map gives them back.
                    let keys = sort(&keys, None).unwrap();
                    let entries = StructArray::new(parts.clone(), vec![keys, values], None);
                    let offsets = OffsetBuffer::from_lengths(lengths.clone());
                    Arc::new(MapArray::new(entry.clone(), offsets, entries, None, false))
                        as ArrayRef
                })
            })
            .boxed(),
        decimal @ DataType::Decimal128(..) => vec(any::<i128>(), rows)
            .prop_map(move |all| {
                Arc::new(Decimal128Array::from(all).with_data_type(decimal.clone())) as ArrayRef
            })
            .boxed(),
        DataType::Struct(fields) => {
            Vec::from_iter(fields.iter().map(|f| arrays(f.data_type(), rows)))
                .prop_map(move |all| {
                    Arc::new(StructArray::new(fields.clone(), all, None)) as ArrayRef
                })
                .boxed()
        }
        time => without_nulls(&DataType::Int32, rows)
            .prop_map(move |numbers| cast(&numbers, &time).unwrap())
            .boxed(),
    }
}

/// Slices of larger arrays, half of them with NULLs that hide arbitrary values.
fn arrays(data_type: &DataType, rows: usize) -> BoxedStrategy<ArrayRef> {
    let padded = rows + 3;
    let nulls = prop::option::of(vec(prop::bool::weighted(0.15), padded));
    (without_nulls(data_type, padded), nulls, 0..=3_usize)
        .prop_map(move |(array, nulls, start)| match nulls {
            Some(nulls) => nullif(&array, &nulls.into()).unwrap().slice(start, rows),
            None => array.slice(start, rows),
        })
        .boxed()
}

fn chunks(function: &Function) -> impl Strategy<Value = (Vec<Argument>, usize)> {
    (0..20_usize).prop_flat_map(|rows| {
        let arguments = function.parameters.iter().map(|parameter| {
            prop_oneof![
                3 => arrays(&parameter.data_type, rows).prop_map(Argument::Column),
                1 => arrays(&parameter.data_type, 1).prop_map(Argument::Constant),
            ]
        });
        (Vec::from_iter(arguments), Just(rows))
    })
}

#[test]
fn all_paths_agree_on_values_nulls_and_errors() {
    let fast = &ALL_PATHS[0];
    let instances = RefCell::new(ALL_PATHS.each_ref().map(Plugin::instance));
    let count_call = || {
        let count = |it: &mut Instance| shown(&it.call(number_of(fast, "calls"), &[], 1).unwrap());
        instances.borrow_mut().each_mut().map(count).concat()
    };
    assert_eq!(count_call(), ["1"; 3]);
    let pure =
        |function: &&Function| !["repeat", "calls", "obey"].contains(&function.name.as_str());
    for function in fast.functions().iter().filter(pure).filter(|it| it.state.is_none()) {
        let number = number_of(fast, &function.name);
        let mut runner = TestRunner::new(Config {
            cases: 100,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        });
        let outcome = runner.run(&chunks(function), |(arguments, rows)| {
            let [by_columns, by_loop, by_records] = instances
                .borrow_mut()
                .each_mut()
                .map(|instance| instance.call(number, &arguments, rows).unwrap());
            prop_assert_eq!(&by_columns.failures, &by_records.failures);
            prop_assert_eq!(&by_columns.values, &by_records.values);
            prop_assert_eq!(&by_loop.failures, &by_records.failures);
            prop_assert_eq!(&by_loop.values, &by_records.values);
            prop_assert_eq!(by_columns.values.len(), rows);
            prop_assert_eq!(by_columns.values.data_type(), &function.returns);

            if let (true, [Argument::Column(given)]) =
                (function.name.starts_with("same_"), arguments.as_slice())
            {
                for row in (0..rows).filter(|row| by_columns.failures.iter().all(|f| f.0 != *row)) {
                    prop_assert_eq!(&by_columns.values.slice(row, 1), &given.slice(row, 1));
                }
            }
            Ok(())
        });
        assert!(outcome.is_ok(), "{}: {outcome:?}", function.name);
    }
    assert_eq!(count_call(), ["2"; 3], "a replay replaced the guest, and hid a broken fast path");
}

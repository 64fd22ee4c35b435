//! Functions on structs and maps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field, Fields};
use wasmhost_core::lists::{Lists, entries};
use wasmhost_core::{Failures, Result, types};

use super::arrays::{SharedLists, all_lists, array, item_type, take_items};
use super::sets::{Ranked, Search};
use crate::builtins::{Builtin, builtins};
use crate::cast::convert;
use crate::coercion::{coerce, widen};
use crate::compare::{orderable, ranks};
use crate::expr::Expr;
use crate::literal::constant_text;
use crate::per_row::{collect, constant};
use crate::{Bound, Unfit, because, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// A struct of these, under their own names or those after `AS`. `struct(*)` takes every
    /// column.
    "struct(a, …)" => Named(|args, names| {
        structure((1..).zip(names).map(|(place, name)| name.unwrap_or(format!("col{place}"))).zip(args))
    });
    /// A struct with these fields.
    "named_struct(name, value, …)" => Scalar(|args| {
        let (pairs, []) = args.as_chunks::<2>() else { return Err(Unfit::Types) };
        let named = pairs.iter().map(|[name, value]| Some((constant_text(name)?.to_owned(), value.clone())));
        structure(named.collect::<Option<Vec<_>>>().ok_or(Unfit::Types)?)
    });
    /// A map of these. A key that is NULL, or given twice, rejects the record.
    "map(key, value, …)" => Scalar(|args| {
        let (pairs, []) = args.as_chunks::<2>() else { return Err(Unfit::Types) };
        let (keys, values) = pairs.iter().cloned().map(|[key, value]| (key, value)).unzip();
        from_arrays(vec![array(keys)?, array(values)?])
    });
    /// A map of each key and the value at its place.
    "map_from_arrays(keys, values)" => Scalar(from_arrays);
    /// A map from an array of structs, each of a key and a value.
    "map_from_entries(entries)" => Scalar(|args| exactly(args).and_then(|[entries]| from_entries(entries)));
    /// One map of all their entries.
    "map_concat(map, …)" => Scalar(|args| {
        let (maps, result @ DataType::Map(..)) = widen(args)? else { return Err(Unfit::Types) };
        Ok(Expr::call(maps, result, |inputs, failures| checked(Lists::joined(&all_lists(&inputs.arrays()?)?)?, failures)))
    });
    /// An array of structs, each of a `key` and a `value`.
    "map_entries(map)" => Scalar(|args| exactly(args).and_then(|[map]| to_entries(map)));
    /// An array of its keys.
    "map_keys(map)" => Scalar(|args| exactly(args).and_then(|[map]| field(to_entries(map)?, "key")));
    /// An array of its values.
    "map_values(map)" => Scalar(|args| exactly(args).and_then(|[map]| field(to_entries(map)?, "value")));
    /// Whether it has the key.
    "map_contains_key(map, key)" => Scalar(|args| {
        let [map, key] = exactly(args)?;
        look_up(map, key, |_| DataType::Boolean, |_, search, failures| {
            collect(search.rows(), failures, &mut |row| Ok(search.find(row).map(|found| found.is_some())))
        })
    });
};

pub(crate) fn fields(all: impl IntoIterator<Item = (String, DataType)>) -> Fields {
    all.into_iter().map(|(name, of)| Field::new(name, of, true)).collect()
}

/// A STRUCT of these values under these names.
pub fn structure(all: impl IntoIterator<Item = (impl Into<String>, Expr)>) -> Bound {
    let (names, values): (Vec<String>, Vec<Expr>) =
        all.into_iter().map(|(a, b)| (a.into(), b)).unzip();
    let fields = fields(names.into_iter().zip(values.iter().map(|it| it.data_type.clone())));
    Ok(Expr::call(
        super::at_least(1, values)?,
        DataType::Struct(fields.clone()),
        move |inputs, _| {
            Ok(Arc::new(StructArray::try_new(fields.clone(), inputs.arrays()?, None)?))
        },
    ))
}

/// `whole.name`: of a struct, of each struct in an array, or of a map with strings for keys.
pub fn field(whole: Expr, name: &str) -> Bound {
    let fields = match item_type(&whole).unwrap_or(whole.data_type.clone()) {
        DataType::Struct(fields) => fields,
        _ if matches!(whole.data_type, DataType::Map(..)) => {
            return value_of(whole, constant(name.to_owned()));
        }
        _ => Fields::empty(),
    };
    let mut places =
        (0..fields.len()).filter(|at| fields[*at].name().to_lowercase() == name.to_lowercase());
    match (places.next(), places.next()) {
        (Some(place), None) => field_at(whole, place),
        (first, _) => {
            let count = if first.is_some() { "more than one" } else { "no" };
            Err(because(format!("{} has {count} field `{name}`", types::name(&whole.data_type))))
        }
    }
}

/// The same by its place.
pub(crate) fn field_at(whole: Expr, place: usize) -> Bound {
    let part = move |structs: &ArrayRef, _: &mut Failures| -> Result<ArrayRef> {
        Ok(nullif(structs.as_struct().column(place), &is_null(structs)?)?)
    };
    match (whole.data_type.clone(), item_type(&whole)) {
        (DataType::Struct(fields), _) => Ok(whole.map(fields[place].data_type().clone(), part)),
        (_, Ok(DataType::Struct(fields))) => {
            let result = types::array(fields[place].data_type());
            Ok(whole.map(result, move |lists, failures| {
                Lists::of(lists)?.map(failures, part)?.into_arrays()
            }))
        }
        _ => Err(Unfit::Types),
    }
}

/// The maps of these entries. A row fails if it has a key twice, or NULL for one.
pub(super) fn checked(lists: Lists, failures: &mut Failures) -> Result<ArrayRef> {
    let keys = Ranked { ranks: ranks(lists.items.as_struct().column(0))?, lists };
    let rows: Vec<_> = failures.map(keys.lists.rows(), |items| {
        let is_unique = keys.firsts(items.clone()).count() == items.len();
        is_unique.then_some(items).ok_or("a map cannot have a key twice".into())
    });
    Lists::gather(&keys.lists.items, rows)?.into_maps(failures)
}

fn map_type(key: &DataType, value: &DataType) -> Bound<DataType> {
    orderable(key).map(|()| types::map(key, value))
}

fn from_arrays(arguments: Vec<Expr>) -> Bound {
    let [keys, values] = exactly(arguments)?;
    let keys = if item_type(&keys)?.is_null() {
        convert(keys, &types::array(&DataType::Utf8))?
    } else {
        keys
    };
    let result = map_type(&item_type(&keys)?, &item_type(&values)?)?;
    Ok(Expr::call(vec![keys, values], result, |inputs, failures| {
        let (keys, values) = (Lists::of(&inputs.array(0)?)?, Lists::of(&inputs.array(1)?)?);
        let pairs: Vec<_> =
            failures.map(keys.rows().zip(values.rows()).map(|(a, b)| a.zip(b)), |(a, b)| {
                (a.len() == b.len())
                    .then_some([a, b])
                    .ok_or("the keys and the values differ in number".into())
            });
        let side = |of: &Lists, at: usize| {
            Lists::gather(&of.items, pairs.iter().map(|pair| Some(pair.as_ref()?[at].clone())))
        };
        let (keys, values) = (side(&keys, 0)?, side(&values, 1)?);
        checked(Lists { items: entries(keys.items.clone(), values.items)?, ..keys }, failures)
    }))
}

pub(super) fn from_entries(entries: Expr) -> Bound {
    let result = match item_type(&entries)? {
        DataType::Struct(pair) if pair.len() == 2 => {
            map_type(pair[0].data_type(), pair[1].data_type())?
        }
        _ => return Err(Unfit::Types),
    };
    Ok(entries.map(result, |entries, failures| {
        let all = Lists::of(entries)?;
        let whole = all
            .pick(|_, items| items.clone().all(|item| all.items.is_valid(item)).then_some(items))?;
        checked(whole, failures)
    }))
}

pub(super) fn to_entries(map: Expr) -> Bound {
    let (key, value) = types::map_parts(&map.data_type).ok_or(Unfit::Types)?;
    let result = types::array(&DataType::Struct(types::pair_fields(key, value)));
    Ok(map.map(result, |maps, failures| {
        let pairs = |all: &ArrayRef, _: &mut _| {
            entries(all.as_struct().column(0).clone(), all.as_struct().column(1).clone())
        };
        Lists::of(maps)?.map(failures, pairs)?.into_arrays()
    }))
}

/// `map[key]`.
pub(super) fn value_of(map: Expr, key: Expr) -> Bound {
    look_up(map, key, DataType::clone, |values, search, _| {
        let place = |row| Some((search.items(row)?.start + search.find(row)??) as u32);
        take_items(values, &(0..search.rows()).map(place).collect())
    })
}

/// `result` is given the type of the map's values, and `kernel` those values.
fn look_up(
    map: Expr,
    key: Expr,
    result: fn(&DataType) -> DataType,
    kernel: fn(&ArrayRef, &Search, &mut Failures) -> Result<ArrayRef>,
) -> Bound {
    let (of_keys, of_values) = types::map_parts(&map.data_type).ok_or(Unfit::Types)?;
    let (key, result) = (coerce(key, of_keys)?, result(of_values));
    Ok(Expr::call(vec![map, key], result, move |inputs, failures| {
        let maps = SharedLists::of(inputs, 0)?;
        let [keys, values] = [0, 1].map(|at| maps.lists.items.as_struct().column(at).clone());
        kernel(&values, &Search::new(maps, &keys, inputs)?, failures)
    }))
}

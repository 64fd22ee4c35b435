//! Functions that make rows. Each gives an array of structs, whose fields become columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, StructArray};
use arrow::datatypes::{DataType, Fields};
use wasmhost_core::lists::Lists;
use wasmhost_core::types;

use super::arrays::{array, item_type, zip};
use super::maps::{fields, structure, to_entries};
use super::{at_least, constant_number, json};
use crate::builtins::{Builtin, builtins};
use crate::expr::Expr;
use crate::{Bound, Unfit, because, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// A row with `col` for each item of an array, or with `key` and `value` for each entry of a
    /// map.
    "explode(array)" or "explode_outer" => Generator(explode);
    /// The same, after a column `pos` that counts from 0.
    "posexplode(array)" or "posexplode_outer" => Generator(|args| with_position(explode(args)?));
    /// A row for each struct of an array.
    "inline(array)" or "inline_outer" => Generator(|args| match exactly(args)? {
        [structs] if matches!(item_type(&structs)?, DataType::Struct(_)) => Ok(structs),
        _ => Err(Unfit::Types),
    });
    /// The values, laid out in `n` rows.
    "stack(n, value, …)" => Generator(stack);
    /// One row with the values of these keys as text, in `c0`, `c1` and so on.
    "json_tuple(json, key, …)" => Generator(|args| array(vec![json::tuple(at_least(2, args)?)?]));
};

fn explode(arguments: Vec<Expr>) -> Bound {
    match exactly(arguments)? {
        [map @ Expr { data_type: DataType::Map(..), .. }] => to_entries(map),
        [array] => zip(vec![array], vec!["col".into()]),
    }
}

/// For each item, a struct of its index and itself.
pub(super) fn numbered(array: Expr) -> Bound {
    with_position(zip(vec![array], vec!["col".into()])?)
}

fn with_position(structs: Expr) -> Bound {
    let DataType::Struct(others) = item_type(&structs)? else { return Err(Unfit::Types) };
    let all: Fields =
        fields([("pos".into(), DataType::Int32)]).iter().chain(&others).cloned().collect();
    Ok(structs.map(types::array(&DataType::Struct(all.clone())), move |lists, _| {
        let lists = Lists::of(lists)?;
        let positions = lists.offsets.lengths().flat_map(|size| 0..size as i32);
        let positions: ArrayRef = Arc::new(Int32Array::from_iter_values(positions));
        let columns = [&[positions], lists.items.as_struct().columns()].concat();
        Lists { items: Arc::new(StructArray::try_new(all.clone(), columns, None)?), ..lists }
            .into_arrays()
    }))
}

fn stack(arguments: Vec<Expr>) -> Bound {
    let mut values = at_least(2, arguments)?;
    let rows = constant_number(&values.remove(0)).filter(|rows| (1.0..=10_000.0).contains(rows));
    let rows = rows
        .ok_or_else(|| because("the number of rows must be a constant from 1 to 10,000"))?
        as usize;
    let width = values.len().div_ceil(rows);
    values.resize(rows * width, Expr::null(&DataType::Null));
    let row =
        |values: &[Expr]| structure((0..).map(|place| format!("col{place}")).zip(values.to_vec()));
    array(values.chunks(width).map(row).collect::<Bound<_>>()?)
}

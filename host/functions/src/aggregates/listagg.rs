//! `listagg`: the values of a group end to end.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use wasmhost_core::lists::Lists;
use wasmhost_core::packed::Packed;
use wasmhost_core::{Result, types};

use super::order::Order;
use super::picks::{list, unless_null};
use crate::builtins::AggregateBuilder;
use crate::cast::convert;
use crate::coercion::coerce;
use crate::compare::ranks;
use crate::expr::{Direction, Expr};
use crate::per_row::{collect, room_for};
use crate::scalars::maps::structure;
use crate::{Bound, because, exactly};

pub fn listagg(mut arguments: Vec<Expr>, builder: &mut dyn AggregateBuilder) -> Bound {
    let order = Order::take(&mut arguments);
    if arguments.len() == 1 {
        arguments.push(Expr::null(&DataType::Null));
    }
    // A list of the arguments' types would show the order as one of them.
    let refusal =
        |_| because("`listagg` takes a value that is not nested, and perhaps a separator");
    let [value, separator] = exactly(arguments).map_err(refusal)?;
    let of = if value.data_type == DataType::Binary { DataType::Binary } else { DataType::Utf8 };
    let value = coerce(value, &of).map_err(refusal)?;
    let separator = constant_bytes(separator, &of)?;
    builder.values_end_at(1 + usize::from(order.is_some()));
    let values = match order {
        None => list(value, builder)?,
        Some(Order { keys, directions }) => {
            let entry = structure([("keys", keys), ("value", value.clone())])?;
            let entries = list(unless_null(value, entry)?, builder)?;
            entries.map(types::array(&of), move |entries, _| sorted(entries, &directions))
        }
    };
    let values = convert(values, &types::array(&DataType::Binary))?;
    let joined = values.map(DataType::Binary, move |lists, failures| {
        let lists = Lists::of(lists)?;
        let values = lists.items.as_binary::<i32>();
        collect(lists.rows().count(), failures, &mut |row| {
            let parts =
                Vec::from_iter(lists.row(row).unwrap_or_default().map(|at| values.value(at)));
            room_for(parts.iter().map(|part| part.len() + separator.len()).sum())?;
            Ok((!parts.is_empty()).then(|| parts.join(&separator[..])))
        })
    });
    convert(joined, &of)
}

/// The separator between values of the type `of`. NULL stands for none.
fn constant_bytes(separator: Expr, of: &DataType) -> Bound<Vec<u8>> {
    let refusal = || because(format!("the separator must be a constant {}", types::name(of)));
    let is_binary = |of: &DataType| *of == DataType::Binary;
    if !separator.data_type.is_null() && is_binary(&separator.data_type) != is_binary(of) {
        return Err(refusal());
    }
    let bytes = convert(coerce(separator, of).map_err(|_| refusal())?, &DataType::Binary)?;
    let bytes = bytes.as_constant().ok_or_else(refusal)?.as_binary::<i32>();
    Ok(if bytes.is_null(0) { Vec::new() } else { bytes.value(0).to_vec() })
}

/// The values of arrays of keys and values, in the order of their keys. Ties stay in that of arrival.
fn sorted(entries: &ArrayRef, directions: &[Direction]) -> Result<ArrayRef> {
    let lists = Lists::of(entries)?;
    let entries = lists.items.as_struct();
    let keys = entries.column(0).as_struct().columns().iter().map(ranks);
    let keys = keys.collect::<Result<Vec<Packed>>>()?;
    let compare = |a: &usize, b: &usize| {
        let mut all =
            keys.iter().zip(directions).map(|(key, it)| it.compare(key.get(*a), key.get(*b)));
        all.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
    };
    let rows = lists.rows().map(|items| {
        let mut items = Vec::from_iter(items?);
        items.sort_by(compare);
        Some(items)
    });
    Lists::gather(entries.column(1), rows)?.into_arrays()
}

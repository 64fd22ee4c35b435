//! Functions that take a lambda, such as `x -> x + 1`.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use wasmhost_core::lists::Lists;
use wasmhost_core::types;

use super::arrays::{item_type, zip};
use super::generators::numbered;
use super::maps::{field_at, from_entries, structure, to_entries};
use crate::builtins::{Builtin, Lambdas, builtins};
use crate::cast::convert;
use crate::compare::{condition, connective};
use crate::expr::{Expr, Lambda, Slot};
use crate::per_row::{constant, per_row};
use crate::{Bound, Unfit, because, coercion, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// What the lambda makes of each item. It may take the item's index too.
    "transform(array, x -> …)" => Higher(|args, lambdas| each_item(args, lambdas, |_, result| Ok(result)));
    /// The items of which the lambda holds. It may take the item's index too.
    "filter(array, x -> …)" => Higher(|args, lambdas| kept(each_item(args, lambdas, flagged)?));
    /// Whether the lambda holds of any item.
    "exists(array, x -> …)" => Higher(|args, lambdas| until(args, lambdas, true));
    /// Whether the lambda holds of every item.
    "forall(array, x -> …)" => Higher(|args, lambdas| until(args, lambdas, false));
    /// Brings each item into a total. A second lambda makes the result of that.
    "aggregate(array, start, (total, x) -> …[, total -> …])" or "reduce" => Higher(aggregate);
    /// What the lambda makes of their first items, of their second items, and so on.
    "zip_with(a, b, (x, y) -> …)" => Higher(|args, lambdas| {
        each_pair(zip(exactly::<2>(args)?.into(), vec!["a".into(), "b".into()])?, lambdas, |_, result| Ok(result))
    });
    /// The entries of which the lambda holds.
    "map_filter(map, (key, value) -> …)" => Higher(|args, lambdas| {
        from_entries(kept(each_pair(entries(args)?, lambdas, flagged)?)?)
    });
    /// With the lambda's results as its keys.
    "transform_keys(map, (key, value) -> …)" => Higher(|args, lambdas| {
        from_entries(each_pair(entries(args)?, lambdas, |old, key| structure([("key", key), ("value", field_at(old, 1)?)]))?)
    });
    /// With the lambda's results as its values.
    "transform_values(map, (key, value) -> …)" => Higher(|args, lambdas| {
        from_entries(each_pair(entries(args)?, lambdas, |old, value| structure([("key", field_at(old, 0)?), ("value", value)]))?)
    });
};

fn expect(lambdas: &dyn Lambdas, choices: &[&[usize]]) -> Bound<()> {
    let fits = choices.contains(&lambdas.arities().as_slice());
    if fits {
        Ok(())
    } else {
        Err(because("the lambda is missing, or has the wrong number of parameters"))
    }
}

/// A slot for each item of `array` in turn, and the expression that reads it.
fn item_of(array: &Expr, lambdas: &mut dyn Lambdas) -> Bound<(Slot, Expr)> {
    let slot = lambdas.variable();
    Ok((slot, Expr::column(slot, item_type(array)?)))
}

/// An array of what `make` gives for each item and the lambda's result for it.
fn each_item(
    arguments: Vec<Expr>,
    lambdas: &mut dyn Lambdas,
    make: fn(Expr, Expr) -> Bound,
) -> Bound {
    expect(lambdas, &[&[1], &[2]])?;
    let ([array], with_index) = (exactly(arguments)?, lambdas.arities() == [2]);
    let array = if with_index { numbered(array)? } else { array };
    let (slot, item) = item_of(&array, lambdas)?;
    let parameters = match with_index {
        true => vec![field_at(item.clone(), 1)?, field_at(item, 0)?],
        false => vec![item],
    };
    Ok(Lambda::map(array, slot, make(parameters[0].clone(), lambdas.body(0, parameters)?)?))
}

/// The same for an array of structs, whose two fields are the lambda's parameters.
fn each_pair(pairs: Expr, lambdas: &mut dyn Lambdas, make: fn(Expr, Expr) -> Bound) -> Bound {
    expect(lambdas, &[&[2]])?;
    let (slot, pair) = item_of(&pairs, lambdas)?;
    let result = lambdas.body(0, vec![field_at(pair.clone(), 0)?, field_at(pair.clone(), 1)?])?;
    Ok(Lambda::map(pairs, slot, make(pair, result)?))
}

fn entries(arguments: Vec<Expr>) -> Bound {
    exactly(arguments).and_then(|[map]| to_entries(map))
}

fn flagged(item: Expr, holds: Expr) -> Bound {
    structure([("item", item), ("holds", condition(holds)?)])
}

/// The items that were [`flagged`] as true.
fn kept(flagged: Expr) -> Bound {
    let result = flagged.data_type.clone();
    let kept = flagged.map(result, |lists, _| {
        let lists = Lists::of(lists)?;
        let flags = lists.items.as_struct().column(1).as_boolean();
        let holds = |item: &usize| flags.is_valid(*item) && flags.value(*item);
        lists.pick(|_, items| Some(items.filter(holds)))?.into_arrays()
    });
    field_at(kept, 0)
}

/// Once an item has decided, the lambda is not computed for the rest.
fn until(arguments: Vec<Expr>, lambdas: &mut dyn Lambdas, decisive: bool) -> Bound {
    expect(lambdas, &[&[1]])?;
    let ([array], start, total) = (exactly(arguments)?, constant(!decisive), lambdas.variable());
    let (slot, item) = item_of(&array, lambdas)?;
    let both = vec![Expr::column(total, start.data_type.clone()), lambdas.body(0, vec![item])?];
    Ok(Lambda::fold(array, start, [total, slot], connective(decisive, both)?))
}

fn aggregate(arguments: Vec<Expr>, lambdas: &mut dyn Lambdas) -> Bound {
    expect(lambdas, &[&[2], &[2, 1]])?;
    let ([array, start], total) = (exactly(arguments)?, lambdas.variable());
    let ((slot, item), of) = (item_of(&array, lambdas)?, start.data_type.clone());
    let next = lambdas.body(0, vec![Expr::column(total, of.clone()), item])?;
    if coercion::wider(&of, &next.data_type).as_ref() != Some(&of) {
        let [start, next] = [&of, &next.data_type].map(types::name);
        return Err(Unfit::Because(format!("the start is {start}, but the lambda gives {next}")));
    }
    let result = Lambda::fold(array, start, [total, slot], convert(next, &of)?);
    if lambdas.arities().len() == 2 { lambdas.body(1, vec![result]) } else { Ok(result) }
}

/// `array_sort` with a comparator.
pub(super) fn sort_by(array: Expr, lambdas: &mut dyn Lambdas) -> Bound {
    expect(lambdas, &[&[2]])?;
    let ((later, a), (earlier, b)) = (item_of(&array, lambdas)?, item_of(&array, lambdas)?);
    let order = lambdas.body(0, vec![a, b])?;
    if order.data_type != DataType::Int32 {
        let given = types::name(&order.data_type);
        return Err(because(format!("the comparator must give INT, and gives {given}")));
    }
    let precedes = per_row(vec![order], |order: Option<i32>| {
        order.map(|order| order < 0).ok_or_else(|| "the comparator gave NULL".to_owned())
    })?;
    Ok(Lambda::sort(array, [later, earlier], precedes))
}

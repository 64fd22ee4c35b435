//! UNION.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::DataType;
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::coercion::widen;
use wasmhost_functions::expr::{Expr, Form};

use super::Planned;
use super::binder::explained;
use super::flow::{Flow, Term};

/// The rows of both, under the names of the first.
pub fn union(mut sides: [Flow; 2]) -> Planned {
    let [a, b] = sides.each_ref().map(|side| side.columns.len());
    if a != b {
        return Err(Diagnostic::new(format!(
            "one side of UNION has {a} columns, and the other {b}"
        )));
    }
    if sides[0].is_table != sides[1].is_table {
        return Err(Diagnostic::new("the sides of UNION must both be streams or both tables")
            .help("declare the table with CREATE SOURCE"));
    }
    if sides.iter().any(|side| side.group_key.is_none()) {
        sides.iter_mut().for_each(|side| side.group_key = None);
    }
    let shared = |sides: &mut [Flow; 2], pair: [Expr; 2]| -> Planned<Expr> {
        let given = pair.each_ref().map(|it| it.logical.clone());
        let (pair, common) = explained("UNION", pair.into(), widen)?;
        let pair = pair.into_iter().zip(given).map(|(it, given)| it.meaning(Form::Widen, [given]));
        let (slot, column) = sides[0].slots.reserve(&common);
        sides.iter_mut().zip(pair).for_each(|(side, expr)| side.compute(slot, expr));
        Ok(column)
    };
    let mut timed = BTreeMap::new();
    for place in 0..a {
        let [a, b] = sides.each_ref().map(|side| side.columns[place].term.clone());
        let fingerprint = format!("({} UNION {})", a.fingerprint, b.fingerprint);
        let both = sides[0]
            .timed
            .get(&a.fingerprint)
            .cloned()
            .zip(sides[1].timed.get(&b.fingerprint).cloned());
        let term = Term::new(shared(&mut sides, [a.expr, b.expr])?, fingerprint);
        let both = both.filter(|_| term.expr.data_type == types::timestamp());
        timed.extend(both.map(|(a, b)| (term.fingerprint.clone(), a.either(b, term.expr.clone()))));
        sides[0].columns[place].term = term;
    }
    sides[0].timed = timed;
    // Beside database changes, each row of a plain stream is one that is added.
    let (null, added) =
        (Expr::null(&DataType::Null), Expr::constant(Arc::new(Int64Array::from(vec![1]))));
    let hidden: [fn(&mut Flow) -> &mut Option<Expr>; 3] =
        [|it| &mut it.file, |it| &mut it.group_key, |it| &mut it.weight];
    for (column, absent) in hidden.into_iter().zip([&null, &null, &added]) {
        let pair = sides.each_mut().map(|side| column(side).take());
        if pair.iter().any(Option::is_some) {
            let pair = pair.map(|expr| expr.unwrap_or(absent.clone()));
            *column(&mut sides[0]) = Some(shared(&mut sides, pair)?);
        }
    }
    let [mut first, second] = sides;
    first.keys.clear();
    first.unite(second);
    if first.changes() {
        first.timed.clear();
    }
    Ok(first)
}

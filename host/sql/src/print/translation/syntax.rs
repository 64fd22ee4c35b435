//! Names, types and literals as Spark's parser wants them, and the parts of an expression.

use std::fmt::Write;

use arrow::datatypes::DataType;
use sqlparser::ast::{AccessExpr, Expr, Ident, Subscript};
use wasmhost_core::types;

pub fn name(text: &str) -> String {
    format!("`{}`", text.replace('`', "``"))
}

pub fn string(text: &str) -> String {
    let escaped = text.chars().fold(String::new(), |mut escaped, it| {
        match it {
            '\\' | '\'' => escaped.extend(['\\', it]),
            _ if it.is_control() => _ = write!(escaped, "\\u{:04x}", it as u32),
            _ => escaped.push(it),
        }
        escaped
    });
    format!("'{escaped}'")
}

/// An interval whose amounts and units the parser has gathered into one `text`.
pub fn interval(text: &str) -> String {
    let range = text.rsplit_once(" TO ");
    match range.and_then(|(start, to)| Some((start.rsplit_once(' ')?, to))) {
        Some(((amount, from), to)) if [from, to].concat().chars().all(char::is_alphabetic) => {
            format!("INTERVAL {} {from} TO {to}", string(amount))
        }
        _ => format!("INTERVAL {}", string(text)),
    }
}

/// The name of a type, with the names of its fields in quotes.
pub fn type_name(of: &DataType) -> String {
    match of {
        DataType::Null => "VOID".into(),
        DataType::List(item) => format!("ARRAY<{}>", type_name(item.data_type())),
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|it| name(it.name()) + ": " + &type_name(it.data_type()));
            format!("STRUCT<{}>", fields.collect::<Vec<_>>().join(", "))
        }
        _ if let Some((key, value)) = types::map_parts(of) => {
            format!("MAP<{}, {}>", type_name(key), type_name(value))
        }
        _ => types::name(of),
    }
}

/// An expression that prints as `sql`.
pub fn verbatim(sql: String) -> Expr {
    Expr::Identifier(Ident::new(sql))
}

/// The operands of an expression that computes all of them, whatever their values.
pub fn operands(whole: &mut Expr) -> Vec<&mut Expr> {
    match whole {
        Expr::Nested(expr)
        | Expr::Named { expr, .. }
        | Expr::UnaryOp { expr, .. }
        | Expr::Cast { expr, .. }
        | Expr::InSubquery { expr, .. }
        | Expr::IsNull(expr)
        | Expr::IsNotNull(expr)
        | Expr::IsUnknown(expr)
        | Expr::IsNotUnknown(expr)
        | Expr::IsTrue(expr)
        | Expr::IsNotTrue(expr)
        | Expr::IsFalse(expr)
        | Expr::IsNotFalse(expr) => vec![expr],
        Expr::BinaryOp { left: a, right: b, .. }
        | Expr::IsDistinctFrom(a, b)
        | Expr::IsNotDistinctFrom(a, b)
        | Expr::Position { expr: a, r#in: b }
        | Expr::RLike { expr: a, pattern: b, .. } => vec![a, b],
        Expr::Between { expr, low, high, .. } => vec![expr, low, high],
        Expr::Tuple(parts) => parts.iter_mut().collect(),
        Expr::InList { expr, list, .. } => [&mut **expr].into_iter().chain(list).collect(),
        Expr::Like { expr, pattern, escape_char, .. }
        | Expr::ILike { expr, pattern, escape_char, .. } => {
            [expr, pattern].into_iter().chain(escape_char).map(Box::as_mut).collect()
        }
        Expr::Substring { expr, substring_from, substring_for, .. } => {
            [expr].into_iter().chain(substring_from).chain(substring_for).map(Box::as_mut).collect()
        }
        Expr::Overlay { expr, overlay_what: what, overlay_from: from, overlay_for: length } => {
            [expr, what, from].into_iter().chain(length).map(Box::as_mut).collect()
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            let indices = access_chain.iter_mut().filter_map(|step| match step {
                AccessExpr::Subscript(Subscript::Index { index }) => Some(index),
                _ => None,
            });
            [&mut **root].into_iter().chain(indices).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use sqlparser::ast::{SelectItem, SetExpr, Value};
    use wasmhost_core::Diagnostics;

    use super::*;
    use crate::job::Job;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_stays_one_literal_and_one_name(text in "[a'\"`\\\\%_;\n\0é🍎 -]{1,12}") {
            let sql = format!("SELECT {} AS {}", string(&text), name(&text));
            let job = Job::parse(&sql, &|_| None, &mut Diagnostics::default()).unwrap();
            let SetExpr::Select(select) = &*job.statements[0].query.body else { panic!("{sql}") };
            let [SelectItem::ExprWithAlias { expr: Expr::Value(value), alias }] =
                &select.projection[..]
            else {
                panic!("{sql}")
            };
            prop_assert_eq!(&value.value, &Value::SingleQuotedString(text.clone()));
            prop_assert_eq!(&alias.value, &text);
        }
    }
}

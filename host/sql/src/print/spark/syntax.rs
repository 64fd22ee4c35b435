//! Names, types and literals as Spark's parser wants them.

use std::fmt::Write;

use arrow::datatypes::DataType;
use wasmhost_core::types;

/// A name in quotes.
pub fn name(text: &str) -> String {
    format!("`{}`", text.replace('`', "``"))
}

/// Text as a literal.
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

/// An operator and its `operands`, in brackets unless it is a whole by itself.
pub fn operator(symbol: &str, operands: &[String]) -> String {
    match (symbol, operands) {
        ("AND", [only]) => only.clone(),
        ("IS NULL", [value]) => format!("({value} IS NULL)"),
        (_, [value]) if symbol != "CASE" => format!("({symbol} {value})"),
        ("[]", [whole, index]) => format!("({whole})[{index}]"),
        // After the word `array`, Spark's lexer takes these for the ends of types.
        (">>", [value, bits]) => format!("shiftright({value}, {bits})"),
        (">>>", [value, bits]) => format!("shiftrightunsigned({value}, {bits})"),
        ("BETWEEN", [value, low, high]) => format!("({value} BETWEEN {low} AND {high})"),
        ("IN", [value, list @ ..]) => format!("({value} IN ({}))", list.join(", ")),
        ("LIKE" | "ILIKE", [value, pattern, escape]) => {
            format!("({value} {symbol} {pattern} ESCAPE {escape})")
        }
        ("CASE", [branches @ .., last]) => {
            let branches = branches.chunks(2).map(|it| format!("WHEN {} ", it.join(" THEN ")));
            format!("CASE {}ELSE {last} END", String::from_iter(branches))
        }
        _ => format!("({})", operands.join(&format!(" {symbol} "))),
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use sqlparser::ast::{Expr, SelectItem, SetExpr, Value};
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

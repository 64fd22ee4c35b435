//! The schema and the map of options that the functions on JSON, CSV, Avro and Protobuf take.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use wasmhost_core::types;

use super::strings::value;
use crate::expr::Expr;
use crate::json::Notation;
use crate::literal::constant_text;
use crate::per_row::Fallible;
use crate::syntax::types::data_type;
use crate::time_pattern::TimePattern;
use crate::{Bound, Unfit, because};

/// The options that all functions on text take.
const COMMON: [&str; 3] = ["dateFormat", "timestampFormat", "timestampNTZFormat"];

pub(super) struct Options(HashMap<&'static str, String>);

impl Options {
    /// Takes the map off the end of `arguments`, if they are one more than `required`. It may have
    /// the function's `own` options.
    pub fn take(arguments: &mut Vec<Expr>, required: usize, own: &[&'static str]) -> Bound<Self> {
        Self::take_only(arguments, required, &[own, &COMMON].concat())
    }

    /// The same for a function that has no others.
    pub fn take_only(
        arguments: &mut Vec<Expr>,
        required: usize,
        own: &[&'static str],
    ) -> Bound<Self> {
        let given = match arguments.len().checked_sub(required) {
            Some(0) => return Ok(Self(HashMap::new())),
            Some(1) => arguments.pop().ok_or(Unfit::Types)?,
            _ => return Err(Unfit::Types),
        };
        let is_empty = |it: &ArrayRef| {
            it.as_map_opt().map_or(it.logical_null_count() > 0, |it| it.keys().is_empty())
        };
        if given.as_constant().is_some_and(is_empty) {
            return Ok(Self(HashMap::new()));
        }
        let is_texts = given.data_type == types::map(&DataType::Utf8, &DataType::Utf8);
        let map = if is_texts { given.as_constant() } else { None };
        let map =
            map.ok_or_else(|| because("the options must be a constant map of strings"))?.as_map();
        let option = |at| {
            let name = value(map.keys(), at).unwrap_or_default();
            let known = own.iter().find(|it| it.eq_ignore_ascii_case(name));
            let known =
                known.ok_or_else(|| because(format!("the option `{name}` is not supported")))?;
            Ok((*known, value(map.values(), at).unwrap_or_default().to_owned()))
        };
        (0..map.keys().len()).map(option).collect::<Bound<_>>().map(Self)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn parsed<T>(&self, name: &str, parse: fn(&str) -> Fallible<T>) -> Bound<Option<T>> {
        self.get(name).map(parse).transpose().map_err(|cause| because(format!("`{name}`: {cause}")))
    }

    /// Whether `mode` has a record rejected if it does not wholly fit.
    pub fn is_strict(&self) -> Bound<bool> {
        match self.get("mode").map(str::to_uppercase).as_deref() {
            None | Some("PERMISSIVE") => Ok(false),
            Some("FAILFAST") => Ok(true),
            Some(_) => Err(because("`mode` is PERMISSIVE or FAILFAST")),
        }
    }

    pub fn for_reading(&self) -> Bound<Notation> {
        self.notation(TimePattern::for_reading)
    }

    /// Unlike a sink, a function stops at milliseconds, as Spark does.
    pub fn for_writing(mut self) -> Bound<Notation> {
        self.0.entry("timestampFormat").or_insert("yyyy-MM-dd'T'HH:mm:ss.SSSXXX".into());
        self.0.entry("timestampNTZFormat").or_insert("yyyy-MM-dd'T'HH:mm:ss.SSS".into());
        self.notation(TimePattern::for_writing)
    }

    fn notation(&self, compile: fn(&str) -> Fallible<TimePattern>) -> Bound<Notation> {
        let pattern = |name| self.get(name).map(compile).transpose().map_err(Unfit::Because);
        let zoneless = pattern("timestampNTZFormat")?.map(TimePattern::zoneless);
        let null_fields =
            self.get("ignoreNullFields").is_some_and(|it| it.eq_ignore_ascii_case("false"));
        Ok(Notation {
            date: pattern("dateFormat")?,
            timestamp: pattern("timestampFormat")?,
            timestamp_ntz: zoneless.transpose().map_err(Unfit::Because)?,
            null_fields,
        })
    }
}

/// The type that a constant string spells.
pub(super) fn schema(written: &Expr) -> Bound<DataType> {
    let text =
        constant_text(written).ok_or_else(|| because("the schema must be a constant string"))?;
    data_type(text)
        .map_err(|diagnostic| because(format!("the schema cannot be used: {diagnostic}")))
}

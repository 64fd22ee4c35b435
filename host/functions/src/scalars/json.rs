//! Functions on JSON text.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StringBuilder, StructArray};
use arrow::datatypes::DataType;
use wasmhost_core::memory::admit;
use wasmhost_core::types;

use super::at_least;
use super::maps::fields;
use super::options::{Options, schema};
use super::strings::{text, value};
use crate::builtins::{Builtin, builtins};
use crate::expr::Expr;
use crate::json::{self, Json, Keys, Path, Reader, Wanted};
use crate::per_row::{Fallible, Texts, collect, per_row};
use crate::{Bound, Unfit, because};

pub const ALL: &[Builtin] = builtins! {
    /// The value at a path such as `$.a[0]['b c']` or `$.a[*].b`, as text. NULL if there is none,
    /// or the document is malformed.
    "get_json_object(json, path)" => Scalar(|args| per_row(args, |text: &str, path: &Path| path.find(text)));
    /// The value of a type, or of a struct with columns such as `a INT, b STRING`. What does not
    /// fit is NULL. It takes a map of `mode`, `dateFormat`, `timestampFormat` and
    /// `timestampNTZFormat`; `FAILFAST` rejects the record.
    "from_json(json, schema[, options])" => Scalar(from_json);
    /// A struct, an array or a map as JSON. It takes a map of `ignoreNullFields`, `dateFormat`,
    /// `timestampFormat` and `timestampNTZFormat`.
    "to_json(value[, options])" => Scalar(to_json);
    /// How many items an array has.
    "json_array_length(json)" => Scalar(|args| per_row(args, |text: &str| Json::parse(text, &Wanted::All).map(|it| match it? {
        Json::Array(items) => Some(items.len() as i32),
        _ => None,
    })));
    /// The keys of an object.
    "json_object_keys(json)" => Scalar(|args| per_row(args, object_keys));
};

fn object_keys(text: &str) -> Fallible<Option<Texts>> {
    let Some(Json::Object(members)) = Json::parse(text, &Wanted::All)? else { return Ok(None) };
    let mut keys = Texts::with_capacity(0);
    members.iter().try_for_each(|(key, _)| keys.push(key))?;
    Ok(Some(keys))
}

fn from_json(mut arguments: Vec<Expr>) -> Bound {
    let options = Options::take(&mut arguments, 2, &["mode"])?;
    let to = schema(&arguments[1])?;
    if !to.is_nested()
        || types::has(&to, |of| types::map_parts(of).is_some_and(|(key, _)| *key != DataType::Utf8))
    {
        return Err(because(
            "the schema must be a STRUCT, an ARRAY or a MAP, and any map's keys STRING",
        ));
    }
    let reader = Reader { is_strict: options.is_strict()?, notation: options.for_reading()? };
    Ok(text(arguments.remove(0))?
        .map(to.clone(), move |texts, failures| reader.read(texts.as_string(), &to, failures)))
}

fn to_json(mut arguments: Vec<Expr>) -> Bound {
    let notation = Options::take(&mut arguments, 1, &["ignoreNullFields"])?.for_writing()?;
    let whole = arguments.pop().filter(|whole| whole.data_type.is_nested()).ok_or(Unfit::Types)?;
    Ok(whole.map(DataType::Utf8, move |values, failures| {
        let print = json::value(values, &notation)?;
        collect(values.len(), failures, &mut |row| {
            let mut out = Vec::new();
            Ok(values
                .is_valid(row)
                .then(|| print(row, &mut out))
                .and_then(|()| String::from_utf8(out).ok()))
        })
    }))
}

/// A struct of the values that an object has for some keys.
pub(super) fn tuple(arguments: Vec<Expr>) -> Bound {
    let inputs = at_least(2, arguments)?.into_iter().map(text).collect::<Bound<Vec<_>>>()?;
    let fields = fields((0..inputs.len() - 1).map(|place| (format!("c{place}"), DataType::Utf8)));
    Ok(Expr::call(inputs, DataType::Struct(fields.clone()), move |inputs, failures| {
        let texts = inputs.array(0)?;
        let documents =
            Json::parse_all(texts.as_string::<i32>().iter(), &Wanted::All, false, failures)?;
        let names = Vec::from_iter((1..=fields.len()).map(|at| inputs.shared(at)));
        let name = |at: usize, row: usize| value(names[at].0, row * names[at].1);
        let keys =
            |row| Keys::new((0..names.len()).map(|at| name(at, row).unwrap_or_default()).collect());
        let varies = names.iter().any(|(_, step)| *step > 0);
        let mut columns = Vec::from_iter(fields.iter().map(|_| StringBuilder::new()));
        let (mut members, mut wanted, mut bytes) = (vec![None; fields.len()], keys(0), 0);
        for (row, document) in documents.iter().enumerate() {
            if varies {
                wanted = keys(row);
            }
            document.iter().for_each(|it| wanted.find(it, |at, member| members[at] = Some(member)));
            for (at, column) in columns.iter_mut().enumerate() {
                let text = name(at, row).and(members[at].take()).map(Json::text);
                bytes += size_of::<i32>() + text.as_ref().map_or(0, |text| text.len());
                admit(bytes)?;
                column.append_option(text);
            }
        }
        let columns = columns.iter_mut().map(|column| Arc::new(column.finish()) as _);
        Ok(Arc::new(StructArray::try_new(fields.clone(), columns.collect(), None)?))
    }))
}

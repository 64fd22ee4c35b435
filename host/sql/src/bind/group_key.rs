//! The keys of a group as text, for a sink whose rows have a key.

use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::DataType;
use wasmhost_core::Result;
use wasmhost_functions::expr::Expr;
use wasmhost_functions::print::{Style, printer};

/// One key as its text, with a NUL for NULL. Any other number of keys as a JSON array of theirs.
pub fn group_key(keys: Vec<Expr>) -> Expr {
    Expr::call(keys, DataType::Utf8, |keys, _| {
        let columns = keys.arrays()?;
        let printers = columns
            .iter()
            .map(|column| Ok((column.logical_nulls(), printer(column, Style::File)?)));
        let printers = printers.collect::<Result<Vec<_>>>()?;
        let key_of = |row: usize| {
            let texts = printers.iter().map(|(nulls, print)| {
                let mut text = Vec::new();
                nulls
                    .as_ref()
                    .is_none_or(|nulls| nulls.is_valid(row))
                    .then(|| print(row, &mut text))?;
                String::from_utf8(text).ok()
            });
            match texts.collect::<Vec<_>>().as_slice() {
                [only] => only.clone().unwrap_or("\0".into()),
                several => serde_json::json!(several).to_string(),
            }
        };
        Ok(Arc::new(StringArray::from_iter_values((0..keys.rows).map(key_of))))
    })
}

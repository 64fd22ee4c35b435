//! What the files of a sink's folder have in common, so that a reader can take them as one table.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use arrow::datatypes::{DataType, Field, Fields};
use serde::{Deserialize, Serialize};
use wasmhost_core::format::Format;
use wasmhost_core::output::Output;
use wasmhost_core::types;
use wasmhost_formats::parquet::Footer;
use wasmhost_formats::{BuiltIn, PARQUET, Writer};

use crate::file::content::Opened;
use crate::file::hive;

/// In text, a number does not show which type it had.
const NUMBER: &str = "a number";

/// It is stored in the folder as JSON. All names are in lower case.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderSchema {
    format: String,
    pub partition_by: Vec<String>,
    /// Of each column that any file has, and of each part of one, such as `items[].price`.
    types: BTreeMap<String, String>,
    /// The columns in order, if readers go by that.
    order: Vec<String>,
}

impl FolderSchema {
    /// That of the files that a sink writes, with its columns at `partitions` as folders.
    pub fn new(
        format: &dyn Format,
        writer: &Writer,
        output: &Output,
        partitions: &[usize],
    ) -> Self {
        let fields = output.schema.fields();
        let name = |field: &Field| field.name().to_lowercase();
        let partition_by = partitions.iter().map(|at| name(&fields[*at])).collect();
        let mut schema = Self { format: format.name().into(), partition_by, ..Self::default() };
        let format = format.abilities();
        for (at, field) in fields.iter().enumerate() {
            let is_partition = partitions.contains(&at);
            let is_typed = is_partition || writer.has_columns();
            if is_typed && output.mixed_column.as_ref() != Some(field.name()) {
                schema.add(name(field), field.data_type(), is_partition || !format.is_typed);
            }
            if format.is_positional && !is_partition {
                schema.order.push(name(field));
            }
        }
        schema
    }

    /// As much as one of its files shows, for a folder that has none stored. `self` is the schema
    /// of the sink's own files, whose names end with `suffix`.
    pub fn of_file(&self, suffix: &str, file: &Path, open: impl FnOnce() -> Option<File>) -> Self {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let extension = name.split('.').nth(1).unwrap_or_default();
        let format = match suffix.split('.').nth(1) == Some(extension) {
            true => &self.format,
            false => BuiltIn::with_extension(extension).map_or(extension, |it| it.name()),
        };
        let keys = hive::values(file).into_iter();
        let partition_by = keys.map(|(key, _)| key.to_lowercase()).collect();
        let mut schema = Self { format: format.into(), partition_by, ..Self::default() };
        if format == PARQUET.name()
            && let Some(file) = open()
            && let Ok(footer) = Footer::read(Opened(file), usize::MAX)
        {
            schema.add_fields("", footer.columns().fields(), false);
        }
        schema
    }

    fn add(&mut self, path: String, of: &DataType, is_text: bool) {
        let name = match of {
            // It has no value that a reader could stumble over.
            DataType::Null => return,
            DataType::Struct(fields) => {
                self.add_fields(&format!("{path}."), fields, is_text);
                "STRUCT".into()
            }
            DataType::List(item) => {
                self.add(format!("{path}[]"), item.data_type(), is_text);
                "ARRAY".into()
            }
            _ if let Some((key, value)) = types::map_parts(of) => {
                self.add(format!("{path}.key"), key, is_text);
                self.add(format!("{path}.value"), value, is_text);
                "MAP".into()
            }
            _ if is_text && of.is_numeric() => NUMBER.into(),
            _ => types::name(of),
        };
        self.types.insert(path, name);
    }

    fn add_fields(&mut self, within: &str, fields: &Fields, is_text: bool) {
        for field in fields {
            let path = format!("{within}{}", field.name().to_lowercase());
            self.add(path, field.data_type(), is_text);
        }
    }

    /// That of the folder once files of the `new` one are added, or how those would differ.
    pub fn with(&self, new: &Self) -> Result<Self, String> {
        let differ =
            |what: &str, old: &str, new: &str| Err(format!("{what} was {old}, and would be {new}"));
        if self.format != new.format {
            return differ("their format", &self.format, &new.format);
        }
        if self.partition_by != new.partition_by {
            let [old, new] = [self, new].map(|it| format!("'{}'", it.partition_by.join(", ")));
            return differ("`partitionBy`", &old, &new);
        }
        let mut both = new.clone();
        for (path, old) in &self.types {
            let new = both.types.entry(path.clone()).or_insert_with(|| old.clone());
            if old != new {
                return differ(&format!("the type of column `{path}`"), old, new);
            }
        }
        for (place, (was, is)) in (1..).zip(self.order.iter().zip(&new.order)) {
            let is_renamed = || {
                !new.order.contains(was)
                    && !self.order.contains(is)
                    && self.types.get(was) == new.types.get(is)
            };
            if was != is && !is_renamed() {
                let what = format!("CSV is read by position, and column {place}");
                return differ(&what, &format!("`{was}`"), &format!("`{is}`"));
            }
        }
        both.order.extend(self.order.iter().skip(new.order.len()).cloned());
        Ok(both)
    }
}

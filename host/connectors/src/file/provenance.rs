//! The columns that a file's path gives: those of its folders, `_metadata`, and those of
//! `binaryFile`.

use std::path::{Component, Path, PathBuf, absolute};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray, StructArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde_json::{Map, Value};
use wasmhost_core::Failures;
use wasmhost_core::connector::{Original, metadata_field};
use wasmhost_formats::{FILE_COLUMNS, RecordOrigin, Syntax, same_name};
use wasmhost_functions::cast::cast;
use wasmhost_objects::is_url;

use super::hive;
use super::input::Input;
use super::listing::Found;

/// Where a rejected record has the values of its file's folders, and its file's address.
pub const FOLDERS: &str = "folders";
const FILE_PATH: &str = "file_path";
/// Where one of `binaryFile` has its time of modification, in milliseconds since 1970.
const MODIFIED: &str = "modified_ms";

/// What Java escapes in the path of a URI.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

pub type Folders = Vec<(String, Option<String>)>;

impl Input {
    pub(super) fn origin(&self, file: &Found) -> Result<RecordOrigin, String> {
        let (folders, mut context) = (hive::values(&file.relative), Map::new());
        if !folders.is_empty() {
            context.insert(FOLDERS.into(), folders.iter().cloned().collect());
        }
        let address = (self.has_metadata() || self.is_binary_file()).then(|| address(&file.path));
        let modified_ms =
            self.is_binary_file().then_some((file.stamp.modified_ns / 1_000_000) as i64);
        context.extend(modified_ms.map(|time| (MODIFIED.into(), time.into())));
        context.extend(address.clone().map(|address| (FILE_PATH.into(), address.into())));
        Ok(RecordOrigin {
            name: file.path.display().to_string(),
            schema: self.schema.clone(),
            constants: self.constants(&folders, &address.unwrap_or_default(), modified_ms)?,
            context: context.into(),
        })
    }

    /// The origin of a rejected record, whose file may be gone.
    pub(super) fn recalled_origin(&self, record: &Original) -> Result<RecordOrigin, String> {
        let address = match record.context.get(FILE_PATH).and_then(Value::as_str) {
            Some(address) => address.into(),
            // The job had no use for it when the record was rejected.
            None => address(RecordOrigin::name_in(record).as_ref()),
        };
        let modified_ms = record.context.get(MODIFIED).and_then(Value::as_i64);
        let constants = self.constants(&recalled_folders(record), &address, modified_ms)?;
        Ok(RecordOrigin { constants, ..RecordOrigin::new("", self.schema.clone()) })
    }

    fn has_metadata(&self) -> bool {
        self.schema.fields().last().is_some_and(|last| **last == metadata_field())
    }

    /// For each column, the value that a file in these folders and at this address gives it.
    fn constants(
        &self,
        folders: &Folders,
        address: &str,
        modified_ms: Option<i64>,
    ) -> Result<Vec<Option<ArrayRef>>, String> {
        let constants = self.schema.fields().iter().map(|field| folder_value(folders, field));
        let mut constants = constants.collect::<Result<Vec<_>, _>>()?;
        match self.format.syntax {
            Syntax::Text(_) => constants[0] = None,
            Syntax::Binary => {
                for (field, constant) in self.schema.fields().iter().zip(&mut constants) {
                    match FILE_COLUMNS.into_iter().find(|name| same_name(name, field.name())) {
                        // Unlike `_metadata`, Spark does not escape this one.
                        Some("path") => {
                            *constant =
                                Some(text(Some(&percent_decode_str(address).decode_utf8_lossy())));
                        }
                        Some("modificationTime") => *constant = Some(time(modified_ms, field)),
                        Some(_) => *constant = None,
                        None => {}
                    }
                }
            }
            _ => {}
        }
        if let Some(last) = constants.last_mut().filter(|_| self.has_metadata()) {
            *last = metadata(address);
        }
        Ok(constants)
    }
}

/// The values of the folders that a rejected record's file was in.
pub fn recalled_folders(record: &Original) -> Folders {
    let folders = record.context.get(FOLDERS).and_then(Value::as_object).into_iter().flatten();
    folders.map(|(key, value)| (key.clone(), value.as_str().map(String::from))).collect()
}

/// The value that a file's folders give a column, if they give it one. The innermost wins.
pub fn folder_value(folders: &Folders, column: &Field) -> Result<Option<ArrayRef>, String> {
    let Some((key, value)) = folders.iter().rfind(|(key, _)| same_name(key, column.name())) else {
        return Ok(None);
    };
    let refuse = |cause: String| format!("its folder's `{key}`: {cause}");
    if column.data_type().is_nested() {
        return Err(refuse("a folder cannot give an ARRAY, a MAP or a STRUCT".into()));
    }
    let mut failures = Failures::default();
    let value = cast(&text(value.as_deref()), column.data_type(), &mut failures)
        .map_err(|cause| refuse(cause.to_string()))?;
    failures.into_sorted().pop().map_or(Ok(Some(value)), |(_, cause)| Err(refuse(cause)))
}

fn metadata(address: &str) -> Option<ArrayRef> {
    let DataType::Struct(parts) = metadata_field().data_type().clone() else { return None };
    let values = [Some(address), address.rsplit('/').next()].map(text);
    Some(Arc::new(StructArray::new(parts, values.into(), None)))
}

fn time(milliseconds: Option<i64>, column: &Field) -> ArrayRef {
    let microseconds = milliseconds.and_then(|time| time.checked_mul(1000));
    let array = TimestampMicrosecondArray::from(vec![microseconds]);
    Arc::new(array.with_data_type(column.data_type().clone()))
}

fn text(value: Option<&str>) -> ArrayRef {
    Arc::new(StringArray::from(vec![value]))
}

/// A file's URI, as Spark writes it. Letters beyond ASCII stand as they are.
fn address(file: &Path) -> String {
    let (scheme, path) = if is_url(file) { ("", file.into()) } else { ("file:", full_path(file)) };
    let mut address = String::from(scheme);
    for c in path.to_string_lossy().chars() {
        if c.is_ascii() || c.is_whitespace() || c.is_control() {
            address.extend(percent_encode(c.encode_utf8(&mut [0; 4]).as_bytes(), ESCAPED));
        } else {
            address.push(c);
        }
    }
    address
}

/// From the root, and without `..`. Links are left as they are.
pub fn full_path(path: &Path) -> PathBuf {
    let mut full = PathBuf::new();
    for part in absolute(path).as_deref().unwrap_or(path).components() {
        if part == Component::ParentDir {
            full.pop();
        } else {
            full.push(part);
        }
    }
    full
}

//! `from_json`: documents as typed values.
//!
//! A value that does not fit its type is NULL. It takes any array or map around it along, up to
//! the nearest struct, which keeps its other fields.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, StringArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Fields};
use base64::prelude::{BASE64_STANDARD, Engine};
use wasmhost_core::lists::{Lists, entries};
use wasmhost_core::memory::admit;
use wasmhost_core::{Failures, Result, types};

use super::Notation;
use super::document::{FEW_KEYS, Json, Keys, Wanted, is_whole};
use crate::calendar;
use crate::cast::cast;
use crate::per_row::{Timestamp, Value};

/// A STRING field of this name gets the documents that do not wholly fit.
pub const CORRUPT: &str = "_corrupt_record";

pub struct Reader {
    pub notation: Notation,
    /// A document that does not wholly fit fails its row.
    pub is_strict: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    /// A field of a struct within it does not fit.
    Partly,
    Not,
}

/// Values, where `None` is a missing one or a null.
type Values<'a> = [Option<&'a Json<'a>>];

fn present<'a>(value: &'a Json<'a>) -> Option<&'a Json<'a>> {
    Some(value).filter(|value| !matches!(value, Json::Null))
}

/// What a value of a type is made of.
fn wanted(of: &DataType) -> Wanted {
    match of {
        DataType::Struct(fields) if fields.len() <= FEW_KEYS => {
            let is_repeated = |name| fields.iter().filter(|it| it.name() == name).count() > 1;
            let members = fields.iter().map(|it| match is_repeated(it.name()) {
                true => (it.name().clone(), Wanted::All),
                false => (it.name().clone(), wanted(it.data_type())),
            });
            Wanted::Members(members.collect())
        }
        _ => Wanted::All,
    }
}

impl Notation {
    /// The date or the time that `text` stands for, in microseconds.
    pub(crate) fn read_time(&self, text: &str, of: &DataType) -> Option<i64> {
        match (of, self.pattern(of)) {
            (_, Some(pattern)) => pattern.read(text).ok(),
            (DataType::Date32, None) => {
                calendar::timestamp(calendar::parse_date(text.trim())?.into(), [0; 4])
            }
            (&types::TIMESTAMP_NTZ, None) => {
                let (local, zone) = calendar::parse_clock(text.trim())?;
                zone.is_none().then_some(local)
            }
            _ => calendar::parse_timestamp(text.trim()),
        }
    }
}

impl Reader {
    pub fn read(
        &self,
        texts: &StringArray,
        to: &DataType,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let wants_structs =
            matches!(to, DataType::List(item) if matches!(item.data_type(), DataType::Struct(_)));
        let adapt = |document| match document {
            Some(object @ Json::Object(_)) if wants_structs => Json::Array(vec![object]),
            // This fits no type that a whole document can have.
            None | Some(Json::Null) => Json::Boolean(false),
            Some(document) => document,
        };
        let documents =
            Json::parse_all(texts.iter(), &wanted(to), true, failures)?.into_iter().zip(texts);
        let documents = Vec::from_iter(documents.map(|(document, text)| {
            text.is_some_and(|it| !it.trim().is_empty()).then(|| adapt(document))
        }));
        let (values, fits) =
            self.column(&Vec::from_iter(documents.iter().map(Option::as_ref)), to, &mut 0)?;
        let corrupt =
            texts.iter().zip(&fits).map(|(text, fit)| if *fit == Fit::Whole { None } else { text });
        let corrupt: ArrayRef = Arc::new(corrupt.collect::<StringArray>());
        if self.is_strict {
            let refuse =
                |text| Err::<(), _>(format!("'{text:.80}' is not JSON of {}", types::name(to)));
            let _: Vec<_> = failures.map(corrupt.as_string::<i32>(), refuse);
            return Ok(nullif(&values, &arrow::compute::not(&is_null(&corrupt)?)?)?);
        }
        // Even a malformed document gives a struct, of NULLs.
        let DataType::Struct(fields) = to else { return Ok(values) };
        let mut columns = values.as_struct().columns().to_vec();
        if let Some((place, _)) =
            fields.find(CORRUPT).filter(|(_, it)| *it.data_type() == DataType::Utf8)
        {
            columns[place] = corrupt;
        }
        let nulls = documents.iter().map(Option::is_some).collect();
        Ok(Arc::new(StructArray::try_new(fields.clone(), columns, Some(nulls))?))
    }

    /// `cells` counts those of all structs so far. Even `{}` has one for each field.
    fn column(
        &self,
        values: &Values,
        to: &DataType,
        cells: &mut usize,
    ) -> Result<(ArrayRef, Vec<Fit>)> {
        let (column, mut fits) = match to {
            DataType::Struct(fields) => self.structs(values, fields, cells)?,
            _ if to.is_nested() => self.lists(values, to, cells)?,
            _ => (self.plain(values, to)?, vec![Fit::Whole; values.len()]),
        };
        for (row, fit) in fits.iter_mut().enumerate() {
            if values[row].is_some() && column.is_null(row) {
                *fit = Fit::Not;
            }
        }
        Ok((column, fits))
    }

    fn structs(
        &self,
        values: &Values,
        fields: &Fields,
        cells: &mut usize,
    ) -> Result<(ArrayRef, Vec<Fit>)> {
        *cells += values.len() * fields.len();
        admit(*cells * size_of::<Option<&Json>>())?;
        let (mut columns, mut fits) = (Vec::new(), vec![Fit::Whole; values.len()]);
        let mut members = vec![vec![None; values.len()]; fields.len()];
        let keys = Keys::new(fields.iter().map(|field| field.name().as_str()).collect());
        for (row, value) in values.iter().enumerate() {
            value.inspect(|value| keys.find(value, |at, member| members[at][row] = Some(member)));
        }
        for (field, members) in fields.iter().zip(members) {
            let (column, own) = self.column(&members, field.data_type(), cells)?;
            fits.iter_mut().zip(own).for_each(|(fit, own)| *fit = own.min(Fit::Partly).max(*fit));
            columns.push(column);
        }
        let nulls = values.iter().map(|value| matches!(value, Some(Json::Object(_)))).collect();
        Ok((Arc::new(StructArray::try_new(fields.clone(), columns, Some(nulls))?), fits))
    }

    fn lists(
        &self,
        values: &Values,
        to: &DataType,
        cells: &mut usize,
    ) -> Result<(ArrayRef, Vec<Fit>)> {
        let (mut keys, mut items, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for value in values {
            let start = items.len();
            match (value, to) {
                (Some(Json::Array(all)), DataType::List(_)) => {
                    items.extend(all.iter().map(present))
                }
                (Some(Json::Object(members)), DataType::Map(..)) => {
                    keys.extend(members.iter().map(|(key, _)| key));
                    items.extend(members.iter().map(|(_, value)| present(value)));
                }
                _ => {
                    rows.push(None);
                    continue;
                }
            }
            rows.push(Some(start..items.len()));
        }
        let (items, of_items) = match (types::map_parts(to), types::item(to)) {
            (Some((_, of)), _) => {
                let (values, fits) = self.column(&items, of, cells)?;
                (entries(Arc::new(StringArray::from_iter_values(keys)), values)?, fits)
            }
            (None, of) => self.column(&items, &of.unwrap_or(DataType::Null), cells)?,
        };
        let worst = |items: &Option<_>| {
            items.clone().and_then(|at: std::ops::Range<_>| of_items[at].iter().copied().max())
        };
        let fits: Vec<Fit> = rows.iter().map(|items| worst(items).unwrap_or(Fit::Whole)).collect();
        let rows = rows
            .into_iter()
            .zip(&fits)
            .map(|(items, fit)| if *fit == Fit::Not { None } else { items });
        Ok((Lists::gather(&items, rows)?.into_column(to, &mut Failures::default())?, fits))
    }

    /// Each value becomes text if its kind suits the type, and the text is cast.
    fn plain(&self, values: &Values, to: &DataType) -> Result<ArrayRef> {
        let is_instant = *to == types::timestamp();
        let (values, none) = (values.iter().copied(), &mut Failures::default());
        if types::is_time(to) {
            let time = |value: &Json| match value {
                Json::Text(text) => self.notation.read_time(text, to),
                Json::Number(seconds) if is_instant => {
                    seconds.parse::<i64>().ok()?.checked_mul(1_000_000)
                }
                _ => None,
            };
            return cast(
                &Timestamp::column(values.map(|value| time(value?).map(Timestamp))),
                to,
                none,
            );
        }
        if *to == DataType::Binary {
            let bytes = |value: &Json| {
                if let Json::Text(text) = value {
                    BASE64_STANDARD.decode(&**text).ok()
                } else {
                    None
                }
            };
            return Ok(Arc::new(values.map(|value| bytes(value?)).collect::<BinaryArray>()));
        }
        let texts = values.map(|value| match (value?, to) {
            (value, DataType::Utf8) | (value @ Json::Boolean(_), DataType::Boolean) => {
                Some(value.text())
            }
            (Json::Number(digits), _)
                if to.is_numeric() && (is_whole(digits) || !to.is_integer()) =>
            {
                Some(Cow::from(*digits))
            }
            (Json::Text(text), DataType::Decimal128(..)) => Some(text.replace(',', "").into()),
            (Json::Text(text), _)
                if to.is_floating()
                    && ["NaN", "Infinity", "-Infinity", "+Infinity"].contains(&&**text) =>
            {
                Some(Cow::from(&**text))
            }
            _ => None,
        });
        cast(&(Arc::new(texts.collect::<StringArray>()) as ArrayRef), to, none)
    }
}

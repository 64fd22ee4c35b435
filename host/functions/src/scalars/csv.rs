//! Functions on one record of CSV.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder, StructArray};
use arrow::datatypes::{DataType, Decimal128Type, Fields};
use wasmhost_core::memory::admit;
use wasmhost_core::{Failures, Result, types};

use super::options::{Options, schema};
use super::strings::text;
use crate::builtins::{Builtin, builtins};
use crate::cast::cast;
use crate::csv_line::Dialect;
use crate::expr::Expr;
use crate::json::{CORRUPT, Notation};
use crate::per_row::{Timestamp, Value, collect};
use crate::print::{Printer, decimal, each, put};
use crate::{Bound, Unfit, because, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// A struct with columns such as `a INT, b STRING`, by position. What is missing or does not fit
    /// is NULL. It takes a map of `sep`, `quote`, `escape`, `nullValue` and the options of
    /// `from_json`. A quote is escaped by `\`, unless `escape` is `"`. Some stray quotes within a
    /// quoted field, as in `"a" "b"`, reject the record.
    "from_csv(csv, schema[, options])" => Scalar(from_csv);
    /// A struct as one record, with its strings trimmed. No field may be nested or BINARY. It takes a
    /// map of `sep`, `escape`, `nullValue`, `quoteAll` and the formats of `to_json`.
    "to_csv(struct[, options])" => Scalar(to_csv);
};

const DIALECT: [&str; 4] = ["sep", "delimiter", "escape", "nullValue"];

fn dialect(options: &Options) -> Bound<Dialect> {
    let character = |name: &str, default: char| match options.get(name) {
        None => Ok(default),
        Some(r"\t") if !["quote", "escape"].contains(&name) => Ok('\t'),
        Some("") if name == "quote" => Ok('\0'),
        Some(text) => text.parse().map_err(|_| because(format!("`{name}` must be one character"))),
    };
    let separator = character("sep", character("delimiter", ',')?)?;
    let (quote, escape) = (character("quote", '"')?, character("escape", '\\')?);
    if [quote, escape, '\\', '\r', '\n'].contains(&separator) {
        return Err(because("`sep` cannot be the quote, the escape, `\\` or a line break"));
    }
    Ok(Dialect { separator, quote, escape })
}

/// The fields of a struct, unless one of them is of a type that `is_unfit`.
fn flat(of: &DataType, is_unfit: fn(&DataType) -> bool) -> Bound<Fields> {
    let DataType::Struct(fields) = of else { return Err(because("a record of CSV is a STRUCT")) };
    match fields.iter().find(|field| is_unfit(field.data_type())) {
        Some(field) => Err(because(format!(
            "`{}` is {}, which is not supported in CSV",
            field.name(),
            types::name(field.data_type())
        ))),
        None => Ok(fields.clone()),
    }
}

struct Reader {
    fields: Fields,
    dialect: Dialect,
    null: String,
    notation: Notation,
    is_strict: bool,
}

fn from_csv(mut arguments: Vec<Expr>) -> Bound {
    let options = Options::take(&mut arguments, 2, &[&DIALECT[..], &["mode", "quote"]].concat())?;
    let [lines, written] = exactly(arguments)?;
    if !matches!(lines.data_type, DataType::Utf8 | DataType::Null) {
        return Err(Unfit::Types);
    }
    let to = schema(&written)?;
    let fields = flat(&to, DataType::is_nested)?;
    if fields.find(CORRUPT).is_some_and(|(_, it)| *it.data_type() != DataType::Utf8) {
        return Err(because(format!("`{CORRUPT}` must be STRING")));
    }
    let reader = Reader {
        fields,
        dialect: dialect(&options)?,
        null: options.get("nullValue").unwrap_or_default().into(),
        notation: options.for_reading()?,
        is_strict: options.is_strict()?,
    };
    Ok(text(lines)?.map(to, move |lines, failures| reader.read(lines.as_string(), failures)))
}

impl Reader {
    fn read(&self, lines: &StringArray, failures: &mut Failures) -> Result<ArrayRef> {
        let own = Vec::from_iter(self.fields.iter().filter(|field| field.name() != CORRUPT));
        admit(lines.len() * own.len() * size_of::<i64>())?;
        let mut texts = Vec::from_iter(own.iter().map(|_| StringBuilder::with_capacity(0, 0)));
        let (mut present, mut fits) = (Vec::new(), Vec::new());
        for (row, line) in lines.iter().enumerate() {
            let mut count = 0;
            let split = self.dialect.split(line.unwrap_or_default(), |field| {
                if let Some(column) = texts.get_mut(count) {
                    column.append_option(field.filter(|text| *text != self.null));
                }
                count += 1;
            });
            texts.iter_mut().skip(count).for_each(StringBuilder::append_null);
            present.push(line.is_some() && split.is_ok());
            split.unwrap_or_else(|reason| failures.push(row, reason));
            fits.push(count == own.len());
        }
        let mut columns = Vec::new();
        for (field, texts) in own.iter().zip(&mut texts) {
            let texts = texts.finish();
            let column = self.column(&texts, field.data_type())?;
            for (row, fits) in fits.iter_mut().enumerate() {
                *fits &= texts.is_null(row) || column.is_valid(row);
            }
            columns.push(column);
        }

        let corrupt = lines.iter().zip(&fits).map(|(line, fits)| if *fits { None } else { line });
        for (row, line) in corrupt.clone().enumerate() {
            if let (Some(line), true) = (line, self.is_strict) {
                let to = types::name(&DataType::Struct(self.fields.clone()));
                failures.push(row, format!("'{line:.80}' is not CSV of {to:.200}"));
                present[row] = false;
            }
        }
        let corrupt: ArrayRef =
            Arc::new(StringArray::from_iter(corrupt.map(|it| it.filter(|it| !it.is_empty()))));
        for (place, _) in self.fields.iter().enumerate().filter(|(_, it)| it.name() == CORRUPT) {
            columns.insert(place, corrupt.clone());
        }
        Ok(Arc::new(StructArray::try_new(self.fields.clone(), columns, Some(present.into()))?))
    }

    /// A text that does not fit gives NULL.
    fn column(&self, texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
        let values = if types::is_time(to) {
            let time = |text| self.notation.read_time(text, to).map(Timestamp);
            Timestamp::column(texts.iter().map(|text| time(text?)))
        } else {
            Arc::new(StringArray::from_iter(texts.iter().map(|text| castable(text?, to))))
        };
        cast(&values, to, &mut Failures::default())
    }
}

/// `text` as a cast takes it, if Spark's reader would. That allows less than a cast.
fn castable<'a>(text: &'a str, to: &DataType) -> Option<Cow<'a, str>> {
    let bare = text.trim_matches(|c| c <= ' ');
    let fits = match to {
        DataType::Boolean => ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text)),
        DataType::Decimal128(..) => return (bare == text).then(|| text.replace(',', "").into()),
        _ if to.is_integer() => bare == text,
        _ if to.is_floating() => {
            bare.contains(|c: char| c.is_ascii_digit())
                || ["Inf", "-Inf"].contains(&text)
                || ["NaN", "Infinity"].contains(&bare.trim_start_matches(['+', '-']))
        }
        _ => true,
    };
    fits.then_some(text.into())
}

fn to_csv(mut arguments: Vec<Expr>) -> Bound {
    let options = Options::take(&mut arguments, 1, &[&DIALECT[..], &["quoteAll"]].concat())?;
    let [whole] = exactly(arguments)?;
    flat(&whole.data_type, |of| of.is_nested() || *of == DataType::Binary)?;
    let (dialect, null) =
        (dialect(&options)?, options.get("nullValue").unwrap_or_default().to_owned());
    let quotes_all = options.get("quoteAll").map_or(Ok(false), |it| it.to_lowercase().parse());
    let quotes_all = quotes_all.map_err(|_| because("`quoteAll` is true or false"))?;
    let notation = options.for_writing()?;
    Ok(whole.map(DataType::Utf8, move |records, failures| {
        let columns = records.as_struct().columns().iter();
        let columns = columns.map(|it| Ok((it.logical_nulls(), printer(it, &notation)?)));
        let (columns, mut field) = (columns.collect::<Result<Vec<_>>>()?, Vec::new());
        collect(records.len(), failures, &mut |row| {
            if records.is_null(row) {
                return Ok(None);
            }
            let mut line = String::new();
            for (place, (nulls, print)) in columns.iter().enumerate() {
                line.extend((place > 0).then_some(dialect.separator));
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                field.clear();
                if is_null {
                    field.extend(null.bytes())
                } else {
                    print(row, &mut field)
                }
                let text = String::from_utf8_lossy(&field);
                let is_blank = text.chars().all(|c| c <= ' ');
                // Without quotes it would be read as NULL, or as a comment.
                let misleads = is_blank && !is_null || place == 0 && text.starts_with('#');
                dialect.write(&text, quotes_all || misleads, &mut line);
            }
            Ok((!line.is_empty()).then_some(line))
        })
    }))
}

/// Unlike a cast, it gives a DECIMAL below a millionth an exponent, as in `1.5E-8`.
fn printer<'a>(column: &'a dyn Array, notation: &'a Notation) -> Result<Printer<'a>> {
    let &DataType::Decimal128(_, scale) = column.data_type() else {
        return notation.printer(column);
    };
    Ok(each::<Decimal128Type>(column, move |value, out| {
        let places = value.unsigned_abs().checked_ilog10().unwrap_or(0);
        let exponent = places as i32 - i32::from(scale);
        if exponent < -6 {
            decimal(value, places as usize, out);
            put(out, &format!("E{exponent}"));
        } else {
            decimal(value, scale as usize, out);
        }
    }))
}

//! Columns to datums.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StructArray, new_empty_array};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type, TimeUnit};
use wasmhost_core::lists::Lists;
use wasmhost_core::{Error, Failures, Result, types};

use super::datum::{put_bytes, put_long};
use super::schema::{Id, Kind, Logical, Schema, Type};
use super::types::{member_number, plain_type};
use crate::wire::{Writer, bytes_of, columns_for, decimals, put, write_rows};

impl Schema {
    /// Refuses a type whose values it cannot hold.
    pub fn check(&self, of: &DataType) -> Result<(), String> {
        self.root().writer(&new_empty_array(of)).map(drop)
    }

    /// A datum after `prefix` for each value that is not NULL. Their type must have been checked.
    pub fn write(
        &self,
        values: &ArrayRef,
        prefix: &[u8],
        failures: &mut Failures,
    ) -> Result<BinaryArray> {
        write_rows(values, prefix, &self.root().writer(values).map_err(Error::Internal)?, failures)
    }
}

impl<'a> Type<'a> {
    fn writer(self, column: &ArrayRef) -> Result<Writer<'a>, String> {
        let null = self.null();
        let write: Writer = match self.kind() {
            _ if column.data_type().is_null() => Box::new(|_, _| Ok(())),
            Kind::Union(branches) => self.union(branches, column)?,
            _ => self.present(column)?,
        };
        let Some(nulls) = column.logical_nulls() else { return Ok(write) };
        Ok(Box::new(move |row, out| match &null {
            _ if nulls.is_valid(row) => write(row, out),
            Some(null) => put(null, out),
            None => Err("it is NULL, which its schema does not allow".into()),
        }))
    }

    /// The datum for NULL, if there is one.
    fn null(self) -> Option<Vec<u8>> {
        let mut datum = Vec::new();
        if let Kind::Union(branches) = self.kind() {
            let place = branches.iter().position(|id| matches!(self.at(*id).kind, Kind::Null))?;
            put_long(place as i64, &mut datum);
        }
        matches!(self.kind, Kind::Null | Kind::Union(_)).then_some(datum)
    }

    fn union(self, branches: &'a [Id], column: &ArrayRef) -> Result<Writer<'a>, String> {
        let tagged = |member: Type<'a>, column: &ArrayRef| -> Result<Writer<'a>, String> {
            let place = branches.iter().position(|id| *id == member.id).unwrap_or(0);
            let write = member.present(column)?;
            Ok(Box::new(move |row, out| {
                put_long(place as i64, out);
                write(row, out)
            }))
        };
        let mut members = self.members();
        if let Some(rows) = column.as_struct_opt().filter(|_| members.len() > 1)
            && let Some(chosen) = (rows.fields().iter())
                .map(|field| members.get(member_number(field)?))
                .collect::<Option<Vec<_>>>()
        {
            let typed =
                chosen.into_iter().zip(rows.columns()).filter(|(_, it)| !it.data_type().is_null());
            let writers = typed.map(|(member, it)| Ok((it.clone(), tagged(*member, it)?)));
            let (writers, null) = (writers.collect::<Result<Vec<_>, String>>()?, self.null());
            return Ok(Box::new(move |row, out| {
                let mut given = writers.iter().filter(|(column, _)| column.is_valid(row));
                match (given.next(), given.next(), &null) {
                    (Some((_, write)), None, _) => write(row, out),
                    (None, _, Some(null)) => put(null, out),
                    _ => Err("a union takes just one of its members".into()),
                }
            }));
        }
        members.sort_by_key(|member| plain_type(*member) != *column.data_type());
        let mut refusal = None;
        let writers = members.into_iter().map(|member| tagged(member, column));
        let fitting =
            writers.filter_map(|it| it.map_err(|why| _ = refusal.get_or_insert(why)).ok());
        fitting.reduce(either).ok_or_else(|| refusal.unwrap_or("its union takes only NULL".into()))
    }

    /// For values that are not NULL, in a type that is no union.
    fn present(self, column: &ArrayRef) -> Result<Writer<'a>, String> {
        let lists = || Lists::of(column).map_err(|cause| cause.to_string());
        let found = match (self.kind(), column.data_type()) {
            (Kind::Record(_), DataType::Struct(_)) => Some(self.record(column.as_struct())?),
            (Kind::Array(item), DataType::List(_)) => {
                let lists = lists()?;
                Some(items(self.at(*item).writer(&lists.items)?, lists))
            }
            (Kind::Map(value), of) if let Some((DataType::Utf8, _)) = types::map_parts(of) => {
                let lists = lists()?;
                let pairs = lists.items.as_struct();
                let keys = pairs.column(0).as_string::<i32>().clone();
                let write = self.at(*value).writer(pairs.column(1))?;
                let entry = move |at, out: &mut _| {
                    put_bytes(keys.value(at).as_bytes(), out);
                    write(at, out)
                };
                Some(items(Box::new(entry), lists))
            }
            _ => self.decimal(column).or_else(|| self.whole(column)).or_else(|| self.plain(column)),
        };
        let of = || types::name(column.data_type());
        found.ok_or_else(|| format!("{} cannot be written as Avro's `{}`", of(), self.name))
    }

    fn record(self, rows: &StructArray) -> Result<Writer<'a>, String> {
        let columns = columns_for(rows, self.fields().iter().map(|it| it.name.as_str()))?;
        let within = |name: &str, cause| format!("field `{name}`: {cause}");
        let writers = self.fields().iter().zip(columns).map(|(field, column)| {
            let (of, name) = (self.at(field.of), &field.name);
            let write: Writer = match (column, self.default_of(field).or_else(|| of.null())) {
                (Some(column), _) => of.writer(column).map_err(|cause| within(name, cause))?,
                (None, Some(default)) => Box::new(move |_, out| put(&default, out)),
                (None, None) => return Err(format!("`{name}` is missing, and has no default")),
            };
            Ok((name, write))
        });
        let writers = writers.collect::<Result<Vec<_>, _>>()?;
        Ok(Box::new(move |row, out| {
            writers
                .iter()
                .try_for_each(|(name, write)| write(row, out).map_err(|it| within(name, it)))
        }))
    }

    fn decimal(self, column: &ArrayRef) -> Option<Writer<'a>> {
        let limits = match self.logical? {
            Logical::Decimal { precision, scale } => Some((precision, scale)),
            Logical::BigDecimal => None,
            _ => return None,
        };
        let (numbers, scale) = decimals::digits_of(column)?;
        Some(Box::new(move |row, out| {
            let unfit = "its schema's decimal cannot hold it";
            let rescale = |limits| decimals::rescaled(numbers.value(row), scale.into(), limits);
            let digits = limits.map_or(Some(numbers.value(row)), rescale).ok_or(unfit)?;
            let (bytes, length) = decimals::shortest(digits);
            let bytes = &bytes[bytes.len() - length..];
            match self.kind() {
                Kind::Fixed(size) if (length..=256).contains(size) => {
                    out.extend(std::iter::repeat_n((digits >> 127) as u8, size - length));
                    out.extend(bytes);
                }
                Kind::Fixed(_) => return Err(unfit.into()),
                _ if limits.is_some() => put_bytes(bytes, out),
                _ => {
                    let mut both = Vec::new();
                    put_bytes(bytes, &mut both);
                    put_long(scale.into(), &mut both);
                    put_bytes(&both, out);
                }
            }
            Ok(())
        }))
    }

    /// Whole numbers, dates and times.
    fn whole(self, column: &ArrayRef) -> Option<Writer<'a>> {
        let scale: fn(i64) -> Option<i64> = match (self.logical, column.data_type()) {
            _ if !matches!(self.kind, Kind::Int | Kind::Long) => return None,
            (_, of) if of.is_integer() => Some,
            (Some(Logical::Date), DataType::Date32) => Some,
            (Some(Logical::Timestamp { unit, .. }), DataType::Timestamp(..)) => match unit {
                TimeUnit::Millisecond => |micros| Some(micros.div_euclid(1000)),
                TimeUnit::Nanosecond => |micros| micros.checked_mul(1000),
                _ => Some,
            },
            _ => return None,
        };
        let numbers =
            arrow_cast(column, &DataType::Int64).ok()?.as_primitive::<Int64Type>().clone();
        let is_long = matches!(self.kind, Kind::Long);
        Some(Box::new(move |row, out| {
            let number =
                scale(numbers.value(row)).filter(|it| is_long || i32::try_from(*it).is_ok());
            put_long(number.ok_or_else(|| format!("it is out of range for `{}`", self.name))?, out);
            Ok(())
        }))
    }

    fn plain(self, column: &ArrayRef) -> Option<Writer<'a>> {
        use DataType::{Binary, Boolean, Float32, Float64, Int8, Int16, Int32, Utf8};
        Some(match (self.kind(), column.data_type()) {
            (Kind::Boolean, Boolean) => {
                let flags = column.as_boolean().clone();
                Box::new(move |row, out| put(&[flags.value(row).into()], out))
            }
            (Kind::Float, Float32) => {
                let numbers = column.as_primitive::<Float32Type>().clone();
                Box::new(move |row, out| put(&numbers.value(row).to_le_bytes(), out))
            }
            (Kind::Double, Int8 | Int16 | Int32 | Float32 | Float64) => {
                let numbers =
                    arrow_cast(column, &Float64).ok()?.as_primitive::<Float64Type>().clone();
                Box::new(move |row, out| put(&numbers.value(row).to_le_bytes(), out))
            }
            (Kind::String, Utf8) | (Kind::Bytes, Binary) => {
                let values = bytes_of(column)?;
                Box::new(move |row, out| {
                    put_bytes(values.value(row), out);
                    Ok(())
                })
            }
            (Kind::Fixed(size), Binary) => {
                let values = bytes_of(column)?;
                Box::new(move |row, out| match values.value(row) {
                    bytes if bytes.len() == *size => put(bytes, out),
                    bytes => Err(format!("it has {} bytes, and not {size}", bytes.len())),
                })
            }
            (Kind::Fixed(_), Utf8) if self.logical == Some(Logical::Uuid) => {
                let values = bytes_of(column)?;
                Box::new(move |row, out| {
                    let uuid = uuid::Uuid::try_parse_ascii(values.value(row));
                    put(uuid.or(Err("it is no UUID"))?.as_bytes(), out)
                })
            }
            (Kind::Enum(symbols), Utf8) => {
                let (texts, places) = (
                    column.as_string::<i32>().clone(),
                    symbols.iter().map(String::as_str).zip(0..),
                );
                let places: HashMap<_, i64> = places.collect();
                Box::new(move |row, out| {
                    let text = texts.value(row);
                    let unknown = || format!("'{text:.40}' is no symbol of `{}`", self.name);
                    places.get(text).map(|place| put_long(*place, out)).ok_or_else(unknown)
                })
            }
            _ => return None,
        })
    }
}

/// `second` gets the values that `first` cannot hold.
fn either<'a>(first: Writer<'a>, second: Writer<'a>) -> Writer<'a> {
    Box::new(move |row, out| {
        let start = out.len();
        first(row, out).or_else(|reason| {
            out.truncate(start);
            second(row, out).or(Err(reason))
        })
    })
}

fn items<'a>(write: Writer<'a>, lists: Lists) -> Writer<'a> {
    Box::new(move |row, out| {
        let mut items = lists.row(row).unwrap_or_default();
        if !items.is_empty() {
            put_long(items.len() as i64, out);
        }
        items.try_for_each(|item| write(item, out)).map(|()| put_long(0, out))
    })
}

//! The types of a file as those of SQL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StructArray, new_null_array};
use arrow::compute::{cast as arrow_cast, is_null, nullif};
use arrow::datatypes::{DataType, Decimal128Type, Field, Fields, TimeUnit};
use wasmhost_core::lists::{Lists, entries};
use wasmhost_core::{Failures, Result, types};
use wasmhost_functions::exact::exactly;

use super::stored::{Group, Stored};
use super::times::{Calendar, Instants, Ticks};

impl Group {
    /// Its fields, each in its [natural](Stored::natural) type.
    pub fn natural(&self) -> Fields {
        self.typed(Stored::natural)
    }

    fn typed(&self, of: impl Fn(&Stored) -> DataType) -> Fields {
        self.fields.iter().map(|(name, stored)| Field::new(name, of(stored), true)).collect()
    }

    /// The place of the field that gives `declared`, if there is one, or why it cannot be read so.
    /// `within` is what the names of these fields begin with.
    pub fn find(&self, declared: &Field, within: &str) -> Result<Option<usize>, String> {
        match *self.places(declared.name()) {
            [] => Ok(None),
            [only] => {
                let path = format!("{within}{}", declared.name());
                self.fields[only].1.check(declared.data_type(), &path).map(|()| Some(only))
            }
            [a, b, ..] => Err(format!(
                "it has both `{within}{}` and `{within}{}`, and letter case does not tell \
                 names apart; declare the columns without them, or have one renamed",
                self.fields[a].0, self.fields[b].0
            )),
        }
    }
}

impl Stored {
    /// The type that it has unless one is declared. What SQL has no type for is a STRING.
    pub fn natural(&self) -> DataType {
        self.typed(&types::timestamp())
    }

    /// A type that holds every value that can be read at all.
    pub fn lossless(&self) -> DataType {
        self.typed(&DataType::Utf8)
    }

    fn typed(&self, timestamp: &DataType) -> DataType {
        match self {
            Self::Plain(decoded) => natural(decoded),
            Self::Date(_) | Self::DateInMilliseconds => DataType::Date32,
            Self::Timestamp(..) => timestamp.clone(),
            Self::Enum | Self::Uuid | Self::Span(_) | Self::Unsupported(_) => DataType::Utf8,
            Self::List(item) => DataType::new_list(item.typed(timestamp), true),
            Self::Map(pair) => types::map(&pair[0].typed(timestamp), &pair[1].typed(timestamp)),
            Self::Struct(group) => DataType::Struct(group.typed(|it| it.typed(timestamp))),
        }
    }

    /// Whether each of its values can be read as `declared`.
    pub fn always_fits(&self, declared: &DataType) -> bool {
        use DataType::{Binary, BinaryView, List, Struct, Utf8, Utf8View};
        match (self, declared) {
            (Self::Plain(Utf8View), Utf8) | (Self::Plain(BinaryView), Binary) => true,
            (Self::Plain(of), _) => of == declared && !of.is_decimal(),
            (Self::List(item), List(declared)) => item.always_fits(declared.data_type()),
            (Self::Struct(group), Struct(declared)) => declared.iter().all(|field| {
                let mut own = group.places(field.name()).iter().map(|at| &group.fields[*at].1);
                own.all(|it| it.always_fits(field.data_type()))
            }),
            _ => false,
        }
    }

    /// Refuses to read the column, or the part of one, at `path` as `declared`.
    fn check(&self, declared: &DataType, path: &str) -> Result<(), String> {
        use DataType::{Binary, List, Null, Struct, Utf8};
        match (self, declared) {
            (Self::Unsupported(name), _) => Err(format!(
                "its column `{path}` is {name}, which is not supported; declare the columns \
                 without it"
            )),
            (Self::Plain(Null), _) => Ok(()),
            (Self::List(item), List(declared)) => {
                item.check(declared.data_type(), &format!("{path}[]"))
            }
            (Self::Map(pair), _) if let Some((key, value)) = types::map_parts(declared) => {
                pair[0].check(key, &format!("{path}.key"))?;
                pair[1].check(value, &format!("{path}.value"))
            }
            (Self::Struct(group), Struct(declared)) => {
                let within = format!("{path}.");
                declared.iter().try_for_each(|field| group.find(field, &within).map(drop))
            }
            _ => {
                let natural = self.natural();
                let fits = match (&natural, declared) {
                    (from, _) if from.is_nested() => false,
                    (_, Utf8) | (Utf8, Binary) => true,
                    (from, to) => {
                        from == to
                            || from.is_numeric() && to.is_numeric()
                            || from.is_temporal() && to.is_temporal()
                    }
                };
                if fits { Ok(()) } else { Err(self.misfit(declared, path)) }
            }
        }
    }

    fn misfit(&self, declared: &DataType, path: &str) -> String {
        let (has, remedy) = match self {
            Self::Span(span) => (span.name().into(), "STRING"),
            _ => (types::name(&self.natural()), "it is"),
        };
        let declared = types::name(declared);
        format!(
            "its column `{path}` is {has}, and cannot be read as {declared}; declare it as {remedy}"
        )
    }

    /// Its decoded `values` in a type that it was [found](Group::find) for. One that this would
    /// change fails.
    pub fn conform(
        &self,
        values: &ArrayRef,
        to: &DataType,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let plain = match (self, to) {
            (Self::List(item), DataType::List(to)) => {
                let each = |items: &_, own: &mut _| item.conform(items, to.data_type(), own);
                return Lists::of(values)?.map(failures, each)?.into_arrays();
            }
            (Self::Map(pair), _) if let Some((key, value)) = types::map_parts(to) => {
                let each = |pairs: &ArrayRef, own: &mut _| {
                    let keys = pair[0].conform(pairs.as_struct().column(0), key, own)?;
                    entries(keys, pair[1].conform(pairs.as_struct().column(1), value, own)?)
                };
                return Lists::of(values)?.map(failures, each)?.into_maps(failures);
            }
            (Self::Struct(group), DataType::Struct(fields)) => {
                return structs(group, values, fields, failures);
            }
            (Self::Plain(DataType::Null), _) => return Ok(new_null_array(to, values.len())),
            (Self::Uuid, DataType::Utf8) => uuids(values),
            (Self::Date(calendar), _) => calendar.dates(values),
            (Self::DateInMilliseconds, _) => {
                let ticks = Ticks::Of(TimeUnit::Millisecond);
                let instants = Instants::read(values, ticks, &Calendar::Gregorian, failures)?;
                exactly(&instants.into_timestamps(failures), &DataType::Date32, failures)?
            }
            (Self::Timestamp(ticks, calendar), _) => {
                let instants = Instants::read(values, *ticks, calendar, failures)?;
                match to {
                    DataType::Utf8 => instants.into_texts(failures)?,
                    _ => instants.into_timestamps(failures),
                }
            }
            (Self::Span(span), _) => span.texts(values, failures)?,
            _ => naturally(values, failures),
        };
        exactly(&plain, to, failures)
    }
}

fn structs(
    group: &Group,
    values: &ArrayRef,
    fields: &Fields,
    failures: &mut Failures,
) -> Result<ArrayRef> {
    let (rows, absent) = (values.as_struct(), is_null(values)?);
    let columns = fields.iter().map(|field| match *group.places(field.name()) {
        [at] if !rows.column(at).data_type().is_null() => {
            let column = nullif(rows.column(at), &absent)?;
            group.fields[at].1.conform(&column, field.data_type(), failures)
        }
        _ => Ok(new_null_array(field.data_type(), rows.len())),
    });
    let (columns, nulls) = (columns.collect::<Result<_>>()?, rows.nulls().cloned());
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?))
}

fn uuids(values: &ArrayRef) -> ArrayRef {
    let text = |bytes: &[u8]| {
        let mut text = format!("{:032x}", u128::from_be_bytes(bytes.try_into().ok()?));
        [8, 13, 18, 23].into_iter().for_each(|at| text.insert(at, '-'));
        Some(text)
    };
    Arc::new(StringArray::from_iter(values.as_fixed_size_binary().iter().map(|it| text(it?))))
}

/// The type that holds plain values that are `decoded` in this one.
fn natural(decoded: &DataType) -> DataType {
    use DataType::*;
    match decoded {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 => decoded.clone(),
        Decimal128(1..=38, 0..) => decoded.clone(),
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        BinaryView | FixedSizeBinary(_) => Binary,
        _ => Utf8,
    }
}

/// Plain values in their [`natural`] type.
fn naturally(values: &ArrayRef, failures: &mut Failures) -> ArrayRef {
    let to = natural(values.data_type());
    let converted = match values.data_type() {
        DataType::Decimal128(precision, _) if *values.data_type() == to => {
            let decimals = values.as_primitive::<Decimal128Type>();
            let sound = decimals.null_if_overflow_precision(*precision);
            Ok(Arc::new(sound.with_data_type(to.clone())) as ArrayRef)
        }
        _ => arrow_cast(values, &to),
    };
    let converted = converted.unwrap_or_else(|_| new_null_array(&to, values.len()));
    if converted.null_count() > values.null_count() {
        for row in (0..values.len()).filter(|row| converted.is_null(*row) && values.is_valid(*row))
        {
            failures.push(row, format!("its value is not a valid {}", types::name(&to)));
        }
    }
    converted
}

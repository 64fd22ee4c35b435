//! Messages to columns.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int32Array, Int64Array, StringArray, TimestampMicrosecondArray, new_null_array,
};
use arrow::datatypes::{DataType, Date32Type, Fields};
use chrono::NaiveDate;
use prost_reflect::{
    DynamicMessage, EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor, SerializeOptions,
    Value,
};
use wasmhost_core::lists::entries;
use wasmhost_core::{Failures, Result, types};

use super::types::Mapping;
use super::{DATE, DECIMAL, TIMESTAMP, wrapped_field};
use crate::wire::{Names, conform, decimals, lists, misfit, structs};

type Values<'a> = [Option<&'a Value>];
type Messages<'a> = [Option<&'a DynamicMessage>];

/// How messages of one type are read. Fields are found by the names that the wanted type has.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// What they were written with.
    pub writer: &'a MessageDescriptor,
    /// Another version of that, which has the names for its fields' numbers.
    pub reader: Option<&'a MessageDescriptor>,
    /// How they become rows.
    pub mapping: Mapping,
}

impl Reading<'_> {
    /// Encoded messages as values of the type `to`.
    pub fn column(
        self,
        encoded: &[Option<&[u8]>],
        to: &DataType,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let decoded: Vec<_> = failures.map(encoded.iter().copied(), |bytes| {
            DynamicMessage::decode(self.writer.clone(), bytes).map_err(|cause| cause.to_string())
        });
        self.messages(&Vec::from_iter(decoded.iter().map(Option::as_ref)), to, failures)
    }

    fn messages(self, all: &Messages, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
        let each = || all.iter().copied();
        let plain: ArrayRef = match (self.writer.full_name(), to) {
            (_, DataType::Struct(fields)) => return self.structs(all, fields, failures),
            (TIMESTAMP, _) if types::is_time(to) => {
                let times: TimestampMicrosecondArray = failures.map(each(), micros);
                Arc::new(times.with_data_type(types::timestamp()))
            }
            (DATE, _) => Arc::new(failures.map::<_, _, Date32Array>(each(), date)),
            (DECIMAL, _) => {
                let digits = Vec::from_iter(each().map(|it| it?.get_field_by_number(1)));
                let numbers = each().zip(&digits).map(|(message, digits)| {
                    let digits = digits.as_ref()?.as_bytes().filter(|it| !it.is_empty());
                    Some((digits.map_or(&[0][..], |it| it), number(message?, 3)))
                });
                decimals::column(numbers, to, failures)?
            }
            _ if let Some(field) = wrapped_field(self.writer) => {
                let zero = Value::default_value_for_field(&field);
                let values = each().map(|it| Some(given(it?, &field).unwrap_or(&zero)));
                self.values(&field.kind(), None, &Vec::from_iter(values), to, failures)?
            }
            (_, DataType::Utf8) => {
                Arc::new(failures.map::<_, _, StringArray>(each(), |it| self.json(it)))
            }
            (name, _) => {
                misfit(each().map(|it| it.is_some()), &format!("a `{name}`"), to, failures)
            }
        };
        conform(plain, to, failures)
    }

    fn structs(self, all: &Messages, fields: &Fields, failures: &mut Failures) -> Result<ArrayRef> {
        let [written, known] = [Some(self.writer), self.reader].map(|it| {
            let fields = Vec::from_iter(it.iter().flat_map(|it| it.fields()));
            let names = Names::new(fields.iter().map(FieldDescriptor::name));
            move |name: &str| names.find(name).map(|at| fields[at].clone())
        });
        structs(all, fields, failures, |_, column, failures| {
            let is_taken = |field: &FieldDescriptor| known(field.name()).is_some();
            let (known, to) = (known(column.name()), column.data_type());
            // A registry lets a number be used again for another field.
            let by_number = known.as_ref().and_then(|known| {
                self.writer
                    .get_field(known.number())
                    .filter(|it| is_kin(it, known) && !is_taken(it))
            });
            let written = written(column.name()).or(by_number);
            let Some(field) = written.as_ref().or(known.as_ref()) else {
                return Ok(new_null_array(to, all.len()));
            };
            let has_default = field.is_list()
                || field.is_map()
                || field.field_descriptor_proto().default_value.is_some()
                || self.mapping.emits_defaults && !field.supports_presence();
            let default = has_default.then(|| Value::default_value_for_field(field));
            let values = all.iter().map(|message| {
                let message = (*message)?;
                written.as_ref().and_then(|field| given(message, field)).or(default.as_ref())
            });
            self.field(
                field,
                known.as_ref().map(FieldDescriptor::kind),
                &Vec::from_iter(values),
                to,
                failures,
            )
        })
    }

    /// `known` is the reader's kind of it.
    fn field(
        self,
        field: &FieldDescriptor,
        known: Option<Kind>,
        values: &Values,
        to: &DataType,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        match (field.kind(), to) {
            (Kind::Message(entry), _)
                if field.is_map()
                    && let Some((key, value)) = types::map_parts(to) =>
            {
                let known =
                    known.as_ref().and_then(|it| Some(it.as_message()?.get_field(2)?.kind()));
                lists(values, to, failures, unpack_map, |pairs: &[(Value, &Value)], own| {
                    let (keys, values): (Vec<_>, Vec<_>) =
                        pairs.iter().map(|(key, it)| (Some(key), Some(*it))).unzip();
                    let keys =
                        self.values(&entry.map_entry_key_field().kind(), None, &keys, key, own)?;
                    entries(
                        keys,
                        self.values(
                            &entry.map_entry_value_field().kind(),
                            known,
                            &values,
                            value,
                            own,
                        )?,
                    )
                })
            }
            (kind, DataType::List(item)) if field.is_list() => {
                let column = |items: &Values, own: &mut _| {
                    self.values(&kind, known, items, item.data_type(), own)
                };
                lists(values, to, failures, unpack_list, column)
            }
            _ if field.is_list() || field.is_map() => {
                let what = if field.is_map() { "a map" } else { "repeated" };
                Ok(misfit(values.iter().map(Option::is_some), what, to, failures))
            }
            (kind, _) => self.values(&kind, known, values, to, failures),
        }
    }

    /// Single values of one kind.
    fn values(
        self,
        kind: &Kind,
        known: Option<Kind>,
        values: &Values,
        to: &DataType,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let each = || values.iter().copied();
        let plain: ArrayRef = match (kind, self.mapping.plain_type(kind)) {
            (Kind::Message(writer), _) => {
                let reading =
                    Reading { writer, reader: known.as_ref().and_then(Kind::as_message), ..self };
                return reading.messages(
                    &Vec::from_iter(each().map(|it| it?.as_message())),
                    to,
                    failures,
                );
            }
            (Kind::Enum(symbols), _) if !to.is_numeric() => Arc::new(StringArray::from_iter(
                each().map(|it| Some(symbol(symbols, it?.as_enum_number()?))),
            )),
            (Kind::Enum(_), _) | (_, DataType::Int32) => {
                Arc::new(Int32Array::from_iter(each().map(|it| Some(whole(it?)? as i32))))
            }
            (_, DataType::Int64) => {
                Arc::new(Int64Array::from_iter(each().map(|it| Some(whole(it?)? as i64))))
            }
            (_, wide @ DataType::Decimal128(..)) => Arc::new(
                Decimal128Array::from_iter(each().map(|it| whole(it?))).with_data_type(wide),
            ),
            (Kind::Float, _) => Arc::new(Float32Array::from_iter(each().map(|it| it?.as_f32()))),
            (Kind::Double, _) => Arc::new(Float64Array::from_iter(each().map(|it| it?.as_f64()))),
            (Kind::Bool, _) => Arc::new(BooleanArray::from_iter(each().map(|it| it?.as_bool()))),
            (Kind::Bytes, _) => Arc::new(BinaryArray::from_iter(each().map(|it| it?.as_bytes()))),
            _ => Arc::new(StringArray::from_iter(each().map(|it| it?.as_str()))),
        };
        conform(plain, to, failures)
    }

    /// Protobuf's own JSON. Where that is a string for a time, this is what the string holds.
    fn json(self, message: &DynamicMessage) -> Result<String, String> {
        let options = SerializeOptions::new().use_proto_field_name(true);
        let json = message.serialize_with_options(serde_json::value::Serializer, &options);
        let mut json = json.map_err(|cause| cause.to_string())?;
        json.sort_all_objects();
        Ok(match json {
            serde_json::Value::String(text)
                if self.writer.full_name() != "google.protobuf.Value" =>
            {
                text
            }
            other => other.to_string(),
        })
    }
}

/// Whether two versions of a field may be one field under two names.
fn is_kin(a: &FieldDescriptor, b: &FieldDescriptor) -> bool {
    a.kind().wire_type() == b.kind().wire_type() && a.cardinality() == b.cardinality()
}

fn given<'a>(message: &'a DynamicMessage, field: &FieldDescriptor) -> Option<&'a Value> {
    // `has_field` takes -0.0 for a zero that was left out.
    let is_float = || matches!(field.kind(), Kind::Float | Kind::Double);
    match (message.has_field(field) || is_float()).then(|| message.get_field(field))? {
        Cow::Borrowed(value) => Some(value),
        Cow::Owned(_) => None,
    }
}

fn unpack_list<'a>(list: &'a Value, items: &mut Vec<Option<&'a Value>>) -> Result<(), String> {
    items.extend(list.as_list().into_iter().flatten().map(Some));
    Ok(())
}

/// In the order of the keys, since Protobuf keeps none.
fn unpack_map<'a>(map: &'a Value, pairs: &mut Vec<(Value, &'a Value)>) -> Result<(), String> {
    let mut own = Vec::from_iter(map.as_map().into_iter().flatten());
    own.sort_unstable_by_key(|(key, _)| *key);
    pairs.extend(own.into_iter().map(|(key, value)| (key.clone().into(), value)));
    Ok(())
}

fn whole(value: &Value) -> Option<i128> {
    match *value {
        Value::I32(number) | Value::EnumNumber(number) => Some(number.into()),
        Value::I64(number) => Some(number.into()),
        Value::U32(number) => Some(number.into()),
        Value::U64(number) => Some(number.into()),
        _ => None,
    }
}

/// One that the schema lacks is named as Java names it.
fn symbol(symbols: &EnumDescriptor, number: i32) -> String {
    let unknown = || format!("UNKNOWN_ENUM_VALUE_{}_{number}", symbols.name());
    symbols.get_value(number).map_or_else(unknown, |symbol| symbol.name().into())
}

fn number(message: &DynamicMessage, field: u32) -> i64 {
    message.get_field_by_number(field).and_then(|value| whole(&value)).unwrap_or(0) as i64
}

/// Of a `Timestamp`.
fn micros(message: &DynamicMessage) -> Result<i64, String> {
    let whole = number(message, 1).checked_mul(1_000_000);
    whole
        .and_then(|it| it.checked_add(number(message, 2) / 1000))
        .ok_or("it is out of range".into())
}

fn date(message: &DynamicMessage) -> Result<i32, String> {
    let [year, month, day] = [1, 2, 3].map(|field| number(message, field));
    let date = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32).filter(|_| year > 0);
    date.map(Date32Type::from_naive_date).ok_or("it is not a whole date".into())
}

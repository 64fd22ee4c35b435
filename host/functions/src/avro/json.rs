//! A datum as JSON, and the JSON of a default as a datum.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;

use super::datum::{array, bytes, choice, each_item, fixed, long, put_bytes, put_long, text};
use super::schema::{Field, Kind, Type};
use crate::wire::MAX_DEPTH;

impl Type<'_> {
    /// Prints a value within a datum that has been [taken](super::Schema::take), as Kafka Connect does:
    /// with no word of its branches or its logical types, and with bytes in Base64.
    pub fn print(self, input: &mut &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
        match self.kind() {
            Kind::Null => put((), out),
            Kind::Boolean => put(array(input)? != [0], out),
            Kind::Int | Kind::Long => put(long(input)?, out),
            Kind::Float => put_float(f32::from_le_bytes(array(input)?), out),
            Kind::Double => put_float(f64::from_le_bytes(array(input)?), out),
            Kind::Bytes => put(BASE64_STANDARD.encode(bytes(input)?), out),
            Kind::Fixed(size) => put(BASE64_STANDARD.encode(fixed(input, *size)?), out),
            Kind::String => put(text(input)?, out),
            Kind::Enum(symbols) => put(choice(input, symbols)?, out),
            Kind::Union(branches) => self.at(*choice(input, branches)?).print(input, out)?,
            Kind::Array(item) => enclosed(*b"[]", out, |out| {
                each_item(input, |input| self.at(*item).print_member(None, input, out))
            })?,
            Kind::Map(value) => enclosed(*b"{}", out, |out| {
                each_item(input, |input| {
                    self.at(*value).print_member(Some(text(input)?), input, out)
                })
            })?,
            Kind::Record(fields) => enclosed(*b"{}", out, |out| {
                fields
                    .iter()
                    .try_for_each(|it| self.at(it.of).print_member(Some(&it.name), input, out))
            })?,
        }
        Ok(())
    }

    fn print_member(
        self,
        name: Option<&str>,
        input: &mut &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        if let Some(name) = name {
            put(name, out);
            out.push(b':');
        }
        self.print(input, out).map(|()| out.push(b','))
    }

    /// The default of one of this record's fields, if it has one that is of its type.
    pub fn default_of(self, field: &Field) -> Option<Vec<u8>> {
        let (mut datum, mut steps) = (Vec::new(), 100_000);
        self.at(field.of).encode(field.default.as_ref()?, &mut datum, 0, &mut steps).map(|()| datum)
    }

    /// Defaults can refer to each other without end, so it has only so many `steps`.
    fn encode(
        self,
        json: &Value,
        out: &mut Vec<u8>,
        depth: usize,
        steps: &mut usize,
    ) -> Option<()> {
        *steps = steps.checked_sub(1).filter(|_| depth < MAX_DEPTH)?;
        let mut inner = |id, json, out: &mut _| self.at(id).encode(json, out, depth + 1, steps);
        // Each character stands for a byte.
        let latin =
            |text: &str| text.chars().map(|it| u8::try_from(it).ok()).collect::<Option<Vec<_>>>();
        match (self.kind(), json) {
            (Kind::Null, Value::Null) => {}
            (Kind::Boolean, Value::Bool(value)) => out.push((*value).into()),
            (Kind::Int | Kind::Long, _) => put_long(json.as_i64()?, out),
            (Kind::Float, _) => out.extend((json.as_f64()? as f32).to_le_bytes()),
            (Kind::Double, _) => out.extend(json.as_f64()?.to_le_bytes()),
            (Kind::String, Value::String(text)) => put_bytes(text.as_bytes(), out),
            (Kind::Bytes, Value::String(text)) => put_bytes(&latin(text)?, out),
            (Kind::Fixed(size), Value::String(text)) => {
                out.extend(latin(text).filter(|it| it.len() == *size)?);
            }
            (Kind::Enum(symbols), Value::String(text)) => {
                put_long(symbols.iter().position(|it| it == text)? as i64, out);
            }
            (Kind::Union(branches), _) => {
                let start = out.len();
                (0..).zip(branches).find_map(|(at, branch)| {
                    out.truncate(start);
                    put_long(at, out);
                    inner(*branch, json, out)
                })?;
            }
            (Kind::Array(item), Value::Array(items)) => {
                for json in items {
                    put_long(1, out);
                    inner(*item, json, out)?;
                }
                put_long(0, out);
            }
            (Kind::Map(value), Value::Object(entries)) => {
                for (key, json) in entries {
                    put_long(1, out);
                    put_bytes(key.as_bytes(), out);
                    inner(*value, json, out)?;
                }
                put_long(0, out);
            }
            (Kind::Record(fields), Value::Object(members)) => {
                for field in fields {
                    inner(field.of, members.get(&field.name).or(field.default.as_ref())?, out)?;
                }
            }
            _ => return None,
        }
        Some(())
    }
}

fn put(value: impl Serialize, out: &mut Vec<u8>) {
    // A plain value in memory cannot fail.
    _ = serde_json::to_writer(out, &value);
}

fn put_float<T: Serialize + Into<f64> + Copy>(number: T, out: &mut Vec<u8>) {
    match number.into() {
        f64::INFINITY => put("Infinity", out),
        f64::NEG_INFINITY => put("-Infinity", out),
        wide if wide.is_nan() => put("NaN", out),
        _ => put(number, out),
    }
}

/// `members` leaves a comma after each.
fn enclosed(
    [open, close]: [u8; 2],
    out: &mut Vec<u8>,
    members: impl FnOnce(&mut Vec<u8>) -> Result<(), &'static str>,
) -> Result<(), &'static str> {
    out.push(open);
    members(out)?;
    out.pop_if(|last| *last == b',');
    out.push(close);
    Ok(())
}

//! Debezium's Avro, as the JSON that Kafka Connect would have written for the same event.

use std::io::Write;

use serde_json::{Value, json};
use wasmhost_functions::avro::{Kind, Logical, Schema, Type};

/// Prints the events, or the keys, of one schema.
pub struct AvroEvents<'a> {
    schema: &'a Schema,
    /// As much of Connect's schema as the reading of an event needs.
    connect: String,
}

impl<'a> AvroEvents<'a> {
    /// For values.
    pub fn new(schema: &'a Schema) -> Self {
        let envelope = schema.root();
        let after = envelope.fields().iter().find(|field| field.name == "after");
        let row = after.and_then(|after| envelope.at(after.of).members().pop());
        let rows = row.map(|row| json!({"field": "after", "fields": columns(row)}));
        Self { schema, connect: json!({"fields": Vec::from_iter(rows)}).to_string() }
    }

    /// For keys.
    pub fn of_keys(schema: &'a Schema) -> Self {
        Self { schema, connect: json!({"fields": columns(schema.root())}).to_string() }
    }

    /// The JSON for a datum.
    pub fn print(&self, datum: &[u8]) -> Result<Vec<u8>, String> {
        let mut json = Vec::with_capacity(self.connect.len() + 4 * datum.len());
        _ = write!(json, r#"{{"schema":{},"payload":"#, self.connect);
        self.schema.root().print(&mut self.schema.whole(datum)?, &mut json)?;
        json.push(b'}');
        Ok(json)
    }
}

fn columns(row: Type) -> Vec<Value> {
    let columns = row.fields().iter().map(|field| {
        let of = row.at(field.of);
        let mut column = describe(of, true);
        column["field"] = field.name.as_str().into();
        if let Some(default) = row.default_of(field).and_then(|it| printed(of, &it)) {
            column["optional"] = matches!(of.kind, Kind::Union(_)).into();
            column["default"] = default;
        }
        column
    });
    columns.collect()
}

fn printed(of: Type, mut datum: &[u8]) -> Option<Value> {
    let mut json = Vec::new();
    of.print(&mut datum, &mut json).ok()?;
    serde_json::from_slice(&json).ok().filter(|it: &Value| !it.is_null())
}

fn describe(of: Type, with_items: bool) -> Value {
    let Some(of) = of.members().pop() else { return json!({}) };
    let mut described = json!({});
    let name = match of.logical {
        _ if let Some(name) = of.attributes.get("connect.name").and_then(Value::as_str) => {
            Some(name)
        }
        Some(Logical::Decimal { .. }) => Some("Decimal"),
        Some(Logical::Date) => Some("Date"),
        Some(Logical::Timestamp { unit, .. }) => Some(match unit {
            arrow::datatypes::TimeUnit::Microsecond => "MicroTimestamp",
            arrow::datatypes::TimeUnit::Nanosecond => "NanoTimestamp",
            _ => "Timestamp",
        }),
        _ => None,
    };
    name.into_iter().for_each(|name| described["name"] = name.rsplit('.').next().into());
    if let Some(scale) = of.attributes.get("scale") {
        described["parameters"] = json!({"scale": scale.to_string()});
    } else if matches!(of.logical, Some(Logical::Decimal { .. })) {
        described["parameters"] = json!({"scale": "0"});
    }
    match of.kind() {
        Kind::Bytes | Kind::Fixed(_) => described["type"] = "bytes".into(),
        Kind::Array(item) if with_items => described["items"] = describe(of.at(*item), false),
        _ => {}
    }
    described
}

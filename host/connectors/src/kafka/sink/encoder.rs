//! Rows to messages.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Fields, Int32Type, Schema, TimestampMicrosecondType};
use wasmhost_core::connector::{Context, Encoder, Watch};
use wasmhost_core::declaration::OptionReader;
use wasmhost_core::format;
use wasmhost_core::output::{GROUP_KEY, Output};
use wasmhost_core::{Diagnostic, Failures, Result, types};
use wasmhost_formats::{place_of, same_name};
use wasmhost_functions::cast::cast;

use super::outbox::{Message, Messages};
use super::payload::Payload;
use crate::kafka::topic::topic;
use crate::upserts;

/// The most that a record and its batch add to a message on the wire.
const OVERHEAD_BYTES: usize = 128;

/// The last two are a Kafka source's own, and are passed over so that `SELECT *` can copy a topic.
const COLUMNS: [&str; 9] = [
    "value",
    "key",
    "headers",
    "timestamp",
    "topic",
    "partition",
    GROUP_KEY,
    "offset",
    "timestampType",
];

/// Whether rows with these columns are messages as they stand, and need no `format`.
pub fn is_message(schema: &Schema) -> bool {
    place_of(schema.fields(), "value").is_some()
        && schema
            .fields()
            .iter()
            .all(|field| COLUMNS.iter().any(|name| same_name(name, field.name())))
}

pub struct MessageEncoder {
    /// As in Spark, it wins over a column `topic`.
    pub topic: Option<String>,
    form: Form,
    max_bytes: usize,
}

enum Form {
    /// Each column is a part of the message.
    Parts,
    /// The whole row is the value, and a column `key` is the key as well.
    Rows(Box<Payload>),
}

impl MessageEncoder {
    pub fn new(
        output: &Output,
        max_bytes: usize,
        options: &mut OptionReader,
        context: &Context,
    ) -> Option<Self> {
        let format = format::choose(&context.formats(|it| it.writes && it.in_messages), options);
        let (schema, topic) = (&output.schema, options.get("topic", topic));
        let form = match &format {
            Some(format) => Payload::new(output, &**format, topic.as_deref(), options, context)
                .map(|it| Form::Rows(it.into())),
            None => Some(Form::Parts),
        };
        let has_topic = options.count_of(&["topic"]) > 0
            || format.is_none() && place_of(schema.fields(), "topic").is_some();
        if !has_topic {
            let diagnostic = Diagnostic::new("a Kafka sink needs the option `topic`");
            options.refuse(diagnostic.help("without `format`, a column of that name will do"));
        } else if format.is_none() {
            options.check(check_parts(schema));
        }
        Some(Self { topic, form: form?, max_bytes })
    }

    /// Registers the schemas that it needs.
    pub fn open(&self, watch: &Watch) -> Result<()> {
        if let Form::Rows(payload) = &self.form { payload.open(watch) } else { Ok(()) }
    }
}

fn check_parts(schema: &Schema) -> Result<(), Diagnostic> {
    if !is_message(schema) {
        return Err(Diagnostic::new(
            "a Kafka sink takes `value`, and perhaps `key`, `headers`, `timestamp`, \
             `topic` and `partition`",
        )
        .help("name the columns so, or send whole rows with a `format`, such as 'json'"));
    }
    let is_bytes = |field: &Field| matches!(field.data_type(), DataType::Utf8 | DataType::Binary);
    for field in schema.fields() {
        let (fits, wanted) = match (field.name().to_lowercase().as_str(), field.data_type()) {
            (_, DataType::Null) => continue,
            ("key" | "value", of) => (!of.is_nested(), "text, bytes or a number"),
            ("topic", of) => (*of == DataType::Utf8, "a STRING"),
            ("partition", of) => (of.is_integer(), "an INT"),
            ("timestamp", of) => (*of == types::timestamp(), "a TIMESTAMP"),
            ("headers", of) => {
                let item = if let DataType::List(item) = of { item.data_type() } else { of };
                let is_two = |parts: &Fields| parts.len() == 2 && parts.iter().all(|p| is_bytes(p));
                let is_pair = matches!(item, DataType::Struct(parts) if is_two(parts));
                (is_pair && item != of, "an ARRAY<STRUCT<key: STRING, value: BINARY>>")
            }
            _ => continue,
        };
        if !fits {
            return Err(Diagnostic::new(format!(
                "`{}` must be {wanted} for Kafka, not {}",
                field.name(),
                types::name(field.data_type())
            )));
        }
    }
    Ok(())
}

impl Encoder<Messages> for MessageEncoder {
    fn encode(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Vec<Messages>> {
        let column = |name| {
            place_of(rows.schema_ref().fields(), name)
                .map(|at| rows.column(at))
                .filter(|column| !column.data_type().is_null())
        };
        let part = |name| column(name).filter(|_| matches!(self.form, Form::Parts));
        let group = column(GROUP_KEY);
        let deletes = upserts::deletes(rows);
        let (values, keys) = match &self.form {
            Form::Parts => (part("value").map(|values| bytes(values, failures)).transpose()?, None),
            Form::Rows(payload) => {
                (Some(payload.values(rows, deletes, failures)?), payload.keys(rows, failures)?)
            }
        };
        let plain_keys = group.or(column("key")).filter(|_| keys.is_none());
        let keys = keys.or(plain_keys.map(|keys| bytes(keys, failures)).transpose()?);
        let partitions = part("partition")
            .map(|numbers| cast(numbers, &DataType::Int32, failures))
            .transpose()?;
        let headers = part("headers").map(|headers| Headers::new(headers, failures)).transpose()?;
        let (topics, times) =
            (part("topic").map(|topics| topics.as_string::<i32>()), part("timestamp"));

        let mut out = Vec::new();
        for row in 0..rows.num_rows() {
            let valid = |column: &&ArrayRef| column.is_valid(row);
            let is_delete = deletes.is_some_and(|deletes| deletes.is_valid(row));
            let message = Message {
                topic: self
                    .topic
                    .as_deref()
                    .or(topics
                        .filter(|topics| topics.is_valid(row))
                        .map(|topics| topics.value(row)))
                    .unwrap_or_default(),
                partition: partitions
                    .as_ref()
                    .filter(valid)
                    .map(|numbers| numbers.as_primitive::<Int32Type>().value(row)),
                timestamp_ms: times.filter(valid).map(|times| {
                    times.as_primitive::<TimestampMicrosecondType>().value(row).div_euclid(1000)
                }),
                key: keys.as_ref().and_then(|keys| at(keys, row)),
                value: values.as_ref().and_then(|values| at(values, row)).filter(|_| !is_delete),
                headers: headers
                    .as_ref()
                    .map_or_else(Vec::new, |headers| headers.of(row, failures)),
            };
            match self.check(&message, group.is_some() && !is_delete) {
                Ok(()) => message.write(&mut out),
                Err(reason) => failures.push(row, reason),
            }
        }
        Ok(vec![out])
    }
}

impl MessageEncoder {
    /// What cannot be sent is rejected now, while its record is still known.
    fn check(&self, message: &Message, is_keyed_by_group: bool) -> Result<(), String> {
        if self.topic.is_none() {
            topic(message.topic)?;
        }
        if message.size() + OVERHEAD_BYTES > self.max_bytes {
            return Err(format!(
                "its message has {} bytes, and kafka.message.max.bytes is {}",
                message.size(),
                self.max_bytes
            ));
        }
        match message {
            Message { value: None, .. } if is_keyed_by_group => {
                Err("its value is NULL, which would delete its group's key".into())
            }
            Message { partition: Some(..0), .. } => Err("its partition is negative".into()),
            // librdkafka takes 0 for "now".
            Message { timestamp_ms: Some(..=0), .. } => {
                Err("its timestamp is not after the start of 1970".into())
            }
            _ => Ok(()),
        }
    }
}

/// Bytes as they are, and anything else as text.
fn bytes(column: &ArrayRef, failures: &mut Failures) -> Result<BinaryArray> {
    Ok(match column.as_binary_opt() {
        Some(bytes) => bytes.clone(),
        None => cast(column, &DataType::Utf8, failures)?.as_string::<i32>().clone().into(),
    })
}

fn at(column: &BinaryArray, row: usize) -> Option<&[u8]> {
    column.is_valid(row).then(|| column.value(row))
}

struct Headers<'a> {
    lists: &'a arrow::array::ListArray,
    names: BinaryArray,
    values: BinaryArray,
}

impl<'a> Headers<'a> {
    fn new(column: &'a ArrayRef, failures: &mut Failures) -> Result<Self> {
        let lists = column.as_list::<i32>();
        let pairs = lists.values().as_struct();
        Ok(Self {
            lists,
            names: bytes(pairs.column(0), failures)?,
            values: bytes(pairs.column(1), failures)?,
        })
    }

    fn of(&self, row: usize, failures: &mut Failures) -> Vec<(&str, Option<&[u8]>)> {
        let offsets = self.lists.value_offsets();
        let items =
            (offsets[row] as usize..offsets[row + 1] as usize).filter(|_| self.lists.is_valid(row));
        let pairs = items.map(|item| {
            let name = at(&self.names, item).filter(|_| self.lists.values().is_valid(item))?;
            Some((str::from_utf8(name).ok()?, at(&self.values, item)))
        });
        pairs.collect::<Option<_>>().unwrap_or_else(|| {
            failures.push(row, "one of its headers has no name");
            Vec::new()
        })
    }
}

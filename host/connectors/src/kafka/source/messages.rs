//! Messages as a chunk, and the columns that they give.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, Int32Array, Int64Array, ListArray, RecordBatch, StringArray,
    StructArray, TimestampMicrosecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use rdkafka::message::BorrowedMessage;
use rdkafka::{Message as _, Timestamp};

use wasmhost_engine::connector::{Chunk, Decoded, Lane, Original};
use wasmhost_engine::job::{self, Declaration, OptionReader, flag};
use wasmhost_engine::spark::types;
use wasmhost_engine::{Failures, Mistake, Result};

use super::envelope::{Envelope, Headers, timestamp_type};
use super::positions::Partition;
use crate::format::{Parser, csv, debezium, json};
use crate::kafka::native;

/// What messages are turned into.
pub struct Columns {
    pub schema: SchemaRef,
    /// What reads the declared columns out of each value. Without one the columns are Spark's.
    parser: Option<Parser>,
}

impl Columns {
    pub fn new(declared: &Declaration, options: &mut OptionReader) -> Option<Self> {
        let formats = job::format(&["json", "csv", debezium::NAME]);
        let mistake = match (&declared.columns, options.get("format", formats)) {
            (Some(schema), Some("csv")) => {
                let parser = csv::Parser::headless(options, schema.fields().len());
                csv::check_flat(schema).map_err(|mistake| options.refuse(mistake)).ok()?;
                return Some(Self { schema: schema.clone(), parser: Some(Parser::Csv(parser)) });
            }
            (Some(declared_columns), Some(format)) => {
                let (schema, parser) = if format == debezium::NAME {
                    let parser = debezium::Parser::new(declared, options);
                    (parser.schema(), Parser::Debezium(parser))
                } else {
                    (declared_columns.clone(), Parser::Json(json::Parser::for_values(options)))
                };
                json::check_keys(declared_columns)
                    .map_err(|mistake| options.refuse(mistake))
                    .ok()?;
                return Some(Self { schema, parser: Some(parser) });
            }
            (None, None) => {
                let with_headers = options.get("includeHeaders", flag).unwrap_or(false);
                return Some(Self { schema: sparks_columns(with_headers), parser: None });
            }
            (Some(_), None) => {
                "declared columns are read from each value, so they need format = 'json' or 'csv'"
            }
            (None, Some(_)) => "with `format`, the columns must be declared in a job file",
        };
        options.refuse(Mistake::new(mistake));
        None
    }
}

fn header_fields() -> Fields {
    vec![Field::new("key", DataType::Utf8, true), Field::new("value", DataType::Binary, true)]
        .into()
}

fn sparks_columns(with_headers: bool) -> SchemaRef {
    let columns = [
        ("key", DataType::Binary),
        ("value", DataType::Binary),
        ("topic", DataType::Utf8),
        ("partition", DataType::Int32),
        ("offset", DataType::Int64),
        ("timestamp", types::timestamp()),
        ("timestampType", DataType::Int32),
    ];
    let headers = with_headers
        .then(|| ("headers", DataType::new_list(DataType::Struct(header_fields()), true)));
    let fields = columns.into_iter().chain(headers).map(|(name, of)| Field::new(name, of, true));
    Arc::new(Schema::new(fields.collect::<Fields>()))
}

pub struct Messages {
    columns: Arc<Columns>,
    /// All keys and values, end to end.
    bytes: Vec<u8>,
    header_bytes: usize,
    /// The messages in order, in runs that are of one partition.
    runs: Vec<(Partition, Vec<Message>)>,
    count: usize,
}

struct Message {
    offset: i64,
    timestamp: Timestamp,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    headers: Headers,
}

impl Messages {
    pub fn new(columns: &Arc<Columns>) -> Self {
        Self {
            columns: columns.clone(),
            bytes: Vec::new(),
            header_bytes: 0,
            runs: Vec::new(),
            count: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn push(&mut self, partition: &Partition, message: &BorrowedMessage) {
        let parts = [message.key(), message.payload()];
        self.add(partition, message.offset(), message.timestamp(), parts, native::headers(message));
    }

    /// Parses rejected records.
    pub fn decode_again(columns: &Arc<Columns>, records: &[Original]) -> Result<Decoded> {
        let (mut messages, mut failures) = (Self::new(columns), Failures::default());
        for (row, record) in records.iter().enumerate() {
            let Envelope { partition, offset, timestamp, key, headers, is_tombstone } =
                Envelope::from_context(&record.context).unwrap_or_else(|| {
                    failures.push(row, "its line has no `kafka` that can be read");
                    Envelope::blank()
                });
            let value = Some(&*record.bytes).filter(|_| !is_tombstone);
            messages.add(&partition, offset, timestamp, [key.as_deref(), value], headers);
        }
        let decoded = messages.decode()?;
        failures.absorb(decoded.failures, |row| row);
        Ok(Decoded { rows: decoded.rows, failures })
    }

    fn add(
        &mut self,
        partition: &Partition,
        offset: i64,
        timestamp: Timestamp,
        key_and_value: [Option<&[u8]>; 2],
        headers: Headers,
    ) {
        let [key, value] = key_and_value.map(|part| {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(part?);
            Some(start..self.bytes.len())
        });
        self.header_bytes += headers
            .iter()
            .map(|(name, value)| name.len() + value.as_ref().map_or(0, Vec::len))
            .sum::<usize>();
        let message = Message { offset, timestamp, key, value, headers };
        match self.runs.last_mut() {
            Some((last, run)) if last == partition => run.push(message),
            _ => self.runs.push((partition.clone(), vec![message])),
        }
        self.count += 1;
    }

    /// The partition of each run, and the number of its first message.
    pub fn lanes(&self) -> Vec<(Lane, usize)> {
        let mut next = 0;
        let first = |(partition, run): &(_, Vec<_>)| {
            next += run.len();
            (Lane::of(partition), next - run.len())
        };
        self.runs.iter().map(first).collect()
    }

    /// The offset that follows each run.
    pub fn ends(&self) -> impl Iterator<Item = (&Partition, i64)> {
        self.runs.iter().filter_map(|(partition, run)| Some((partition, run.last()?.offset + 1)))
    }

    fn iter(&self) -> impl Iterator<Item = (&Partition, &Message)> + Clone {
        self.runs
            .iter()
            .flat_map(|(partition, run)| run.iter().map(move |message| (partition, message)))
    }

    fn part(&self, range: &Option<Range<usize>>) -> Option<&[u8]> {
        Some(&self.bytes[range.clone()?])
    }

    fn sparks_columns(&self) -> Result<Vec<ArrayRef>> {
        let (partitions, messages) =
            (self.iter().map(|(of, _)| of), self.iter().map(|(_, message)| message));
        let micros =
            messages.clone().map(|message| message.timestamp.to_millis()?.checked_mul(1000));
        let kinds = messages.clone().map(|message| timestamp_type(message.timestamp));
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(
                messages.clone().map(|message| self.part(&message.key)).collect::<BinaryArray>(),
            ),
            Arc::new(
                messages.clone().map(|message| self.part(&message.value)).collect::<BinaryArray>(),
            ),
            Arc::new(partitions.clone().map(|of| Some(&*of.topic)).collect::<StringArray>()),
            Arc::new(Int32Array::from_iter_values(partitions.map(|of| of.number))),
            Arc::new(Int64Array::from_iter_values(messages.clone().map(|message| message.offset))),
            Arc::new(
                micros.collect::<TimestampMicrosecondArray>().with_data_type(types::timestamp()),
            ),
            Arc::new(Int32Array::from_iter_values(kinds)),
        ];
        if let Some(DataType::List(item)) =
            self.columns.schema.fields().last().map(|field| field.data_type())
        {
            let headers = messages.clone().flat_map(|message| &message.headers);
            let names: StringArray = headers.clone().map(|(name, _)| Some(name)).collect();
            let values: BinaryArray = headers.map(|(_, value)| value.as_ref()).collect();
            let pairs = StructArray::try_new(
                header_fields(),
                vec![Arc::new(names), Arc::new(values)],
                None,
            )?;
            let counts = messages.map(|message| message.headers.len());
            // As in Spark, no headers at all is NULL.
            let present = counts.clone().map(|count| count > 0).collect();
            columns.push(Arc::new(ListArray::try_new(
                item.clone(),
                OffsetBuffer::from_lengths(counts),
                Arc::new(pairs),
                Some(present),
            )?));
        }
        Ok(columns)
    }
}

impl Chunk for Messages {
    fn size(&self) -> usize {
        self.bytes.len() + self.header_bytes + self.count * size_of::<Message>()
    }

    fn decode(&self) -> Result<Decoded> {
        let (Columns { schema, parser }, mut failures) = (&*self.columns, Failures::default());
        let columns = match parser {
            None => self.sparks_columns()?,
            Some(parser) => {
                // A tombstone has no value, and so NULL in every column.
                let values = self.iter().map(|(_, message)| self.part(&message.value));
                let texts: Vec<_> = failures.map(values, |value| parser.one_record(value));
                if let Parser::Debezium(parser) = parser {
                    let keys = Vec::from_iter(self.iter().map(|(_, it)| self.part(&it.key)));
                    parser.read(&texts, &keys, &mut failures)?
                } else {
                    parser.read(texts, schema.fields(), &[], &mut failures)?
                }
            }
        };
        Ok(Decoded { rows: RecordBatch::try_new(schema.clone(), columns)?, failures })
    }

    fn originals(&self, numbers: &[usize]) -> Vec<Original> {
        let all: Vec<_> = self.iter().collect();
        let originals = numbers.iter().map(|number| {
            let (partition, message) = all[*number];
            let envelope = Envelope {
                partition: partition.clone(),
                offset: message.offset,
                timestamp: message.timestamp,
                key: self.part(&message.key).map(<[u8]>::to_vec),
                headers: message.headers.clone(),
                is_tombstone: message.value.is_none(),
            };
            Original {
                position: format!("{}:{}@{}", partition.topic, partition.number, message.offset),
                bytes: self.part(&message.value).unwrap_or_default().to_vec(),
                context: envelope.into_context().into(),
                is_whole: true,
            }
        });
        originals.collect()
    }
}

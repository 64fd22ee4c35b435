//! Messages as a chunk of records.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, Int32Array, Int64Array, ListArray, RecordBatch, StringArray,
    StructArray, TimestampMicrosecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message as _, Timestamp};
use wasmhost_core::connector::{Chunk, Decoded, Original, Split, header_fields, message_fields};
use wasmhost_core::{Error, Failures, Result, types};
use wasmhost_schemas::{KEY, Part, VALUE, with_header};

use super::columns::Columns;
use super::envelope::{Envelope, Headers, timestamp_type};
use super::pacing::Amount;
use super::payload::Payload;
use super::positions::{Next, Partition};
use crate::kafka::native;

/// How much is kept of a value that is over the limit.
const KEPT_BYTES: usize = 1024;

/// What one of several records of a message is reckoned to take, besides its key and its headers.
const RECORD_BYTES: usize = 256;

pub struct Messages {
    columns: Arc<Columns>,
    /// All keys and values, end to end.
    bytes: Vec<u8>,
    headers: Headers,
    /// The size of the headers, and of the copies of keys and headers that records will need.
    other_bytes: usize,
    /// The messages in order, in runs that are of one partition.
    runs: Vec<Run>,
    /// The records that only stand in for what cannot be read.
    unreadable: Failures,
    count: usize,
    records: usize,
}

struct Run {
    partition: Partition,
    records: Vec<Record>,
    next: Next,
}

/// A message, or one of the records in its value.
#[derive(Clone)]
struct Record {
    offset: i64,
    timestamp: Timestamp,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    headers: Range<usize>,
}

impl Messages {
    pub fn new(columns: &Arc<Columns>) -> Self {
        Self {
            columns: columns.clone(),
            bytes: Vec::new(),
            headers: Vec::new(),
            other_bytes: 0,
            runs: Vec::new(),
            unreadable: Failures::default(),
            count: 0,
            records: 0,
        }
    }

    /// How many messages it has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// An empty array is a message with none.
    pub fn has_records(&self) -> bool {
        self.records > 0
    }

    /// Adds a message, which is rejected if it takes over `max_bytes`.
    pub fn push(&mut self, partition: &Partition, message: &BorrowedMessage, max_bytes: usize) {
        let (key, value, headers) = (message.key(), message.payload(), native::headers(message));
        let (offset, timestamp, next) =
            (message.offset(), message.timestamp(), Next::after(message));
        let length = |part: Option<&[u8]>| part.map_or(0, <[u8]>::len);
        let envelope_bytes = length(key) + size_of_headers(&headers);
        let size = envelope_bytes + length(value);
        if size > max_bytes {
            let start = value.map(|value| &value[..value.len().min(KEPT_BYTES)]);
            let record = self.store(offset, timestamp, [None, start], Vec::new());
            let reason =
                format!("it has {size} bytes, and kafka.receive.message.max.bytes is {max_bytes}");
            return self.reject(partition, record, next, reason);
        }
        let record = self.store(offset, timestamp, [key, value], headers);
        let max = (max_bytes / (envelope_bytes + RECORD_BYTES)).max(1);
        let split = |(payload, value): (&Payload, _)| payload.values.split(value, max + 1);
        match self.columns.payload.as_ref().zip(value).and_then(split) {
            None => self.add(partition, [record], next),
            Some(parts) if parts.len() > max => {
                let reason = format!(
                    "it has more than {max} records, which are all that fit in \
                     kafka.receive.message.max.bytes"
                );
                self.reject(partition, record, next, reason);
            }
            Some(parts) => {
                self.other_bytes += parts.len() * envelope_bytes;
                let start = self.bytes.len() - length(value);
                let records = parts.into_iter().map(|part| Record {
                    value: Some(start + part.start..start + part.end),
                    ..record.clone()
                });
                self.add(partition, records, next);
            }
        }
    }

    /// Adds a rejected record in the place of the messages from `offset` up to `next`.
    pub fn push_stand_in(&mut self, partition: &Partition, offset: i64, next: Next, why: String) {
        let record = self.store(offset, Timestamp::NotAvailable, [None, Some(&[])], Vec::new());
        self.reject(partition, record, next, why);
    }

    /// Parses rejected records. Each is one record, even if it has come to look like several.
    pub fn decode_again(columns: &Arc<Columns>, records: &[Original]) -> Result<Decoded> {
        let mut messages = Self::new(columns);
        for (row, record) in records.iter().enumerate() {
            let Envelope { partition, offset, timestamp, key, headers, is_tombstone } =
                Envelope::from_context(&record.context).unwrap_or_else(|| {
                    messages.unreadable.push(row, "its line has no `kafka` that can be read");
                    Envelope::blank()
                });
            let value = Some(&*record.bytes).filter(|_| !is_tombstone);
            let record = messages.store(offset, timestamp, [key.as_deref(), value], headers);
            messages.add(&partition, [record], Next::default());
        }
        messages.decode()
    }

    fn store(
        &mut self,
        offset: i64,
        timestamp: Timestamp,
        key_and_value: [Option<&[u8]>; 2],
        headers: Headers,
    ) -> Record {
        let [key, value] = key_and_value.map(|part| {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(part?);
            Some(start..self.bytes.len())
        });
        let first_header = self.headers.len();
        self.other_bytes += size_of_headers(&headers);
        self.headers.extend(headers);
        Record { offset, timestamp, key, value, headers: first_header..self.headers.len() }
    }

    fn reject(&mut self, partition: &Partition, record: Record, next: Next, reason: String) {
        self.unreadable.push(self.records, reason);
        self.add(partition, [record], next);
    }

    /// Adds the records of one message.
    fn add(
        &mut self,
        partition: &Partition,
        records: impl IntoIterator<Item = Record, IntoIter: ExactSizeIterator>,
        next: Next,
    ) {
        let records = records.into_iter();
        self.count += 1;
        self.records += records.len();
        match self.runs.last_mut() {
            Some(run) if run.partition == *partition => {
                run.records.extend(records);
                run.next = next;
            }
            _ => {
                let (partition, records) = (partition.clone(), records.collect());
                self.runs.push(Run { partition, records, next });
            }
        }
    }

    /// The partition of each run, and the number of its first record.
    pub fn splits(&self) -> Vec<(Split, usize)> {
        let mut next = 0;
        let first = |Run { partition, records, .. }: &Run| {
            next += records.len();
            (Split::of(partition), next - records.len())
        };
        self.runs.iter().filter(|run| !run.records.is_empty()).map(first).collect()
    }

    /// How much of it each run is, as if all its records were of one size.
    pub fn shares(&self) -> impl Iterator<Item = (&Partition, Amount)> {
        let each = (self.size() / self.records.max(1)) as u64;
        self.runs.iter().map(move |run| {
            let records = run.records.len() as u64;
            (&run.partition, Amount { records, bytes: records * each })
        })
    }

    /// What follows each run.
    pub fn ends(&self) -> impl Iterator<Item = (&Partition, Next)> {
        self.runs.iter().map(|run| (&run.partition, run.next))
    }

    fn iter(&self) -> impl Iterator<Item = (&Partition, &Record)> + Clone {
        self.runs.iter().flat_map(|run| run.records.iter().map(|record| (&run.partition, record)))
    }

    fn part(&self, range: &Option<Range<usize>>) -> Option<&[u8]> {
        Some(&self.bytes[range.clone()?])
    }

    /// Some of Spark's columns.
    fn parts(&self, fields: &[FieldRef]) -> Result<Vec<ArrayRef>> {
        fields.iter().map(|field| self.column(field)).collect()
    }

    fn column(&self, field: &Field) -> Result<ArrayRef> {
        let (partitions, records) = (self.iter().map(|(of, _)| of), self.iter().map(|(_, it)| it));
        Ok(match field.name().as_str() {
            "key" => Arc::new(records.map(|it| self.part(&it.key)).collect::<BinaryArray>()),
            "value" => Arc::new(records.map(|it| self.part(&it.value)).collect::<BinaryArray>()),
            "topic" => Arc::new(partitions.map(|of| Some(&*of.topic)).collect::<StringArray>()),
            "partition" => Arc::new(Int32Array::from_iter_values(partitions.map(|of| of.number))),
            "offset" => Arc::new(Int64Array::from_iter_values(records.map(|it| it.offset))),
            "timestamp" => {
                let micros = records.map(|it| it.timestamp.to_millis()?.checked_mul(1000));
                let times: TimestampMicrosecondArray = micros.collect();
                Arc::new(times.with_data_type(types::timestamp()))
            }
            "timestampType" => {
                let kinds = records.map(|it| timestamp_type(it.timestamp));
                Arc::new(Int32Array::from_iter_values(kinds))
            }
            _ if let DataType::List(item) = field.data_type() => self.header_lists(item)?,
            other => return Err(Error::Internal(format!("a message has no part `{other}`"))),
        })
    }

    fn header_lists(&self, item: &FieldRef) -> Result<ArrayRef> {
        let lists = self.iter().map(|(_, record)| &self.headers[record.headers.clone()]);
        let names: StringArray = lists.clone().flatten().map(|(name, _)| Some(name)).collect();
        let values: BinaryArray = lists.clone().flatten().map(|(_, it)| it.as_ref()).collect();
        let pairs =
            StructArray::try_new(header_fields(), vec![Arc::new(names), Arc::new(values)], None)?;
        // As in Spark, no headers at all is NULL.
        let present = lists.clone().map(|list| !list.is_empty()).collect();
        let offsets = OffsetBuffer::from_lengths(lists.map(<[_]>::len));
        Ok(Arc::new(ListArray::try_new(item.clone(), offsets, Arc::new(pairs), Some(present))?))
    }

    /// The keys or the values, as a reader of schemas takes them.
    fn framed(
        &self,
        part: Part,
        range: fn(&Record) -> &Option<Range<usize>>,
    ) -> Vec<Option<Cow<'_, [u8]>>> {
        let framed = |it: &Record| {
            Some(with_header(self.part(range(it))?, part, &self.headers[it.headers.clone()]))
        };
        self.iter().map(|(_, record)| framed(record)).collect()
    }

    /// The columns of values and keys, and perhaps `_metadata`.
    fn parse(&self, payload: &Payload, failures: &mut Failures) -> Result<Vec<ArrayRef>> {
        let Columns { schema, of_values, key_place, has_metadata, .. } = &*self.columns;
        let may_be_in_headers = payload.has_registry() && !self.headers.is_empty();
        let framed = may_be_in_headers
            .then(|| [self.framed(VALUE, |it| &it.value), self.framed(KEY, |it| &it.key)]);
        // A tombstone has no value, and so NULL in every column.
        let [values, keys]: [Vec<_>; 2] = match &framed {
            Some(both) => both.each_ref().map(|all| all.iter().map(Option::as_deref).collect()),
            None => [
                self.iter().map(|(_, record)| self.part(&record.value)).collect(),
                self.iter().map(|(_, record)| self.part(&record.key)).collect(),
            ],
        };
        let mut columns = payload.values.decode(&values, &keys, of_values, failures)?;
        if values.iter().any(Option::is_some) {
            self.columns.judge_namesakes(&columns);
        }
        if let Some((place, format)) = key_place.zip(payload.keys.as_ref()) {
            columns.insert(place, format.read(&keys, schema.field(place), failures)?);
        }
        if *has_metadata {
            let parts = self.parts(&message_fields())?;
            columns.push(Arc::new(StructArray::try_new(message_fields(), parts, None)?));
        }
        Ok(columns)
    }
}

fn size_of_headers(headers: &Headers) -> usize {
    let bytes = headers.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, Vec::len));
    bytes.sum::<usize>() + size_of_val(&headers[..])
}

impl Chunk for Messages {
    fn size(&self) -> usize {
        self.bytes.len() + self.other_bytes + self.records * size_of::<Record>()
    }

    fn decode(&self) -> Result<Decoded> {
        let (Columns { schema, payload, .. }, mut failures) =
            (&*self.columns, self.unreadable.clone());
        let columns = match payload {
            None => self.parts(schema.fields())?,
            Some(payload) => self.parse(payload, &mut failures)?,
        };
        Ok(Decoded { rows: RecordBatch::try_new(schema.clone(), columns)?, failures })
    }

    fn originals(&self, numbers: &[usize]) -> Vec<Original> {
        let (all, is_whole) =
            (Vec::from_iter(self.iter()), self.unreadable.survivors(self.records));
        let originals = numbers.iter().map(|number| {
            let (partition, record) = all[*number];
            let envelope = Envelope {
                partition: partition.clone(),
                offset: record.offset,
                timestamp: record.timestamp,
                key: self.part(&record.key).map(<[u8]>::to_vec),
                headers: self.headers[record.headers.clone()].to_vec(),
                is_tombstone: record.value.is_none(),
            };
            Original {
                position: format!("{}:{}@{}", partition.topic, partition.number, record.offset),
                bytes: self.part(&record.value).unwrap_or_default().to_vec(),
                context: envelope.into_context().into(),
                is_whole: is_whole.value(*number),
            }
        });
        originals.collect()
    }
}

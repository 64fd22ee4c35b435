//! Takes one of Debezium's messages apart, with or without the schema that Kafka Connect adds.

use std::hash::Hasher;
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use twox_hash::XxHash64;
use wasmhost_core::connector::{LogPosition, Order};

use crate::columns::same_name;
use crate::json::{Entries, explain};

/// What happened to a row, or to all.
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// A snapshot has found it.
    Read,
    Insert,
    Update,
    Delete,
    Truncate,
}

impl Operation {
    const ALL: [Self; 5] = [Self::Read, Self::Insert, Self::Update, Self::Delete, Self::Truncate];

    /// The `op` of its events.
    fn code(self) -> &'static str {
        match self {
            Self::Read => "r",
            Self::Insert => "c",
            Self::Update => "u",
            Self::Delete => "d",
            Self::Truncate => "t",
        }
    }
}

pub struct Event<'a> {
    pub operation: Operation,
    pub before: Option<Image<'a>>,
    pub after: Option<Image<'a>>,
    pub source: Source<'a>,
    /// When Debezium made the event, in nanoseconds.
    read_at: Option<&'a str>,
}

impl<'a> Event<'a> {
    /// The row that it deletes, if Debezium may have made up some of that.
    pub fn doubtful_row(&self) -> Option<&Image<'a>> {
        let is_postgresql = self.source.connector == Some("postgresql");
        self.before.as_ref().filter(|_| is_postgresql && self.operation == Operation::Delete)
    }

    /// Its place in the database's log, if it says that.
    pub fn order(&self) -> Option<Order> {
        let is_snapshot = self.operation == Operation::Read;
        Some(Order::new(self.source.position()?, self.source.ts_ms, is_snapshot))
    }

    /// Bytes that only a copy of it shares. Checkpoints store them, so they never change.
    pub fn identity(&self) -> Option<Vec<u8>> {
        let position = self.source.position()?.number().to_be_bytes();
        let mut hasher = XxHash64::with_seed(0);
        // No JSON has the byte that ends each part.
        let mut add = |part: &str| [part.as_bytes(), &[0xff]].map(|bytes| hasher.write(bytes));
        add(self.operation.code());
        for image in [&self.before, &self.after] {
            for (name, value) in image.iter().flat_map(|it| &it.values) {
                add(name);
                add(value.unwrap_or("null"));
            }
            add("");
        }
        if self.operation == Operation::Read {
            // The rows of a snapshot share one position, and a table without a key may have equal rows.
            add(self.read_at.unwrap_or_default());
        }
        Some([&position[7..], &hasher.finish().to_be_bytes()].concat())
    }
}

/// Where in which database's log a change was found.
#[derive(Default, Deserialize)]
pub struct Source<'a> {
    connector: Option<&'a str>,
    /// When PostgreSQL committed it, or when MySQL began its statement.
    ts_ms: Option<i64>,
    /// PostgreSQL has this, and MySQL and MariaDB the rest.
    lsn: Option<u64>,
    server_id: Option<u64>,
    file: Option<&'a str>,
    pos: Option<u32>,
    row: Option<u32>,
    /// Debezium leaves `snapshot` NULL in what it streams, and gives it the default "false". So if
    /// it arrives as NULL, Kafka Connect replaces no NULL with a default.
    #[serde(default, rename = "snapshot", deserialize_with = "is_null")]
    pub keeps_nulls: bool,
}

impl Source<'_> {
    fn position(&self) -> Option<LogPosition> {
        self.lsn.map(LogPosition::Lsn).or_else(|| {
            Some(LogPosition::Binlog {
                server: self.server_id.unwrap_or(0),
                file: self.file?.rsplit('.').next()?.parse().ok()?,
                // A binlog begins with four bytes that are no event.
                offset: self.pos.filter(|offset| *offset > 0)?,
                row: self.row.unwrap_or(0),
            })
        })
    }
}

fn is_null<'a, D: Deserializer<'a>>(value: D) -> Result<bool, D::Error> {
    Ok(Option::<IgnoredAny>::deserialize(value)?.is_none())
}

/// A row or a key.
pub struct Image<'a> {
    /// The name of each column, and its JSON unless that is null.
    pub values: Vec<(String, Option<&'a str>)>,
    schema: Option<Rc<Schema>>,
}

impl<'a> Image<'a> {
    pub fn has(&self, column: &str) -> bool {
        named(&self.values, column, |(name, _)| name).is_some()
    }

    pub fn value(&self, column: &str) -> Option<&'a str> {
        named(&self.values, column, |(name, _)| name)?.1
    }

    pub fn has_defaults(&self) -> bool {
        self.schema.iter().flat_map(|it| &it.fields).any(|field| field.default.is_some())
    }

    pub fn schema_of(&self, column: &str) -> Option<&Schema> {
        named(&self.schema.as_ref()?.fields, column, |field| &field.field)
    }
}

/// The item of this name, or else of this name in other letters.
fn named<'a, T>(items: &'a [T], name: &str, name_of: fn(&T) -> &String) -> Option<&'a T> {
    let exact = items.iter().find(|item| name_of(item) == name);
    exact.or_else(|| items.iter().find(|item| same_name(name_of(item), name)))
}

/// How Kafka Connect describes a value.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Schema {
    #[serde(rename = "type")]
    pub written_as: String,
    /// What it means, such as `io.debezium.time.Date`.
    pub name: Option<String>,
    pub parameters: Parameters,
    pub items: Option<Box<Schema>>,
    /// Whether it may be NULL.
    pub optional: bool,
    default: Option<Box<RawValue>>,
    field: String,
    fields: Vec<Schema>,
}

impl Schema {
    pub fn is_default(&self, json: &str) -> bool {
        self.default.as_ref().is_some_and(|default| default.get() == json)
    }
}

#[derive(Default, Deserialize)]
pub struct Parameters {
    pub scale: Option<String>,
}

/// The members of a message that matter, in its envelope or in its payload.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Message<'a> {
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    payload: Option<Box<Message<'a>>>,
    op: Option<String>,
    before: Option<Entries<'a>>,
    after: Option<Entries<'a>>,
    source: Option<&'a RawValue>,
    ts_ns: Option<&'a RawValue>,
}

/// Reads messages. They repeat their schema, which is parsed only when it changes.
#[derive(Default)]
pub struct Events<'a> {
    last_schema: Option<(&'a str, Rc<Schema>)>,
}

impl<'a> Events<'a> {
    /// `None` for a message that tells of no change to a row.
    pub fn read(&mut self, json: &'a str) -> Result<Option<Event<'a>>, String> {
        let Some(mut message) = parse::<Option<Message>>(json)? else { return Ok(None) };
        let schema = message.schema;
        if let Some(payload) = message.payload {
            message = *payload;
        }
        let operation = match message.op.as_deref() {
            Some("m") => return Ok(None),
            Some(code) => (Operation::ALL.into_iter().find(|it| it.code() == code))
                .ok_or_else(|| format!("its `op` is '{code:.20}', which is unknown"))?,
            None if is_bookkeeping(&unwrapped(json)?.values) => return Ok(None),
            None => {
                return Err("it has no `op`, so it is no change event; it may have been \
                            flattened, as by ExtractNewRecordState"
                    .into());
            }
        };
        let schema = schema.map(|schema| self.schema_of_rows(schema.get())).transpose()?;
        let image = |Entries(values)| Image { values, schema: schema.clone() };
        // Other connectors give these names to other things, which are of no use here.
        let source = message.source.and_then(|source| parse(source.get()).ok());
        Ok(Some(Event {
            operation,
            before: message.before.map(image),
            after: message.after.map(image),
            source: source.unwrap_or_default(),
            read_at: message.ts_ns.map(RawValue::get),
        }))
    }

    fn schema_of_rows(&mut self, json: &'a str) -> Result<Rc<Schema>, String> {
        if let Some((_, schema)) = self.last_schema.as_ref().filter(|(last, _)| *last == json) {
            return Ok(schema.clone());
        }
        let mut parts = parse_schema(json)?.fields.into_iter();
        let rows = Rc::new(parts.find(|part| part.field == "after").unwrap_or_default());
        Ok(self.last_schema.insert((json, rows)).1.clone())
    }
}

/// An object such as a message's key, out of its envelope if it has one.
pub fn unwrapped(json: &str) -> Result<Image<'_>, String> {
    let outer = Image { values: parse::<Entries>(json)?.0, schema: None };
    if !is_made_of(&outer.values, &["schema", "payload"]) {
        return Ok(outer);
    }
    let payload = outer.value("payload").map(parse::<Entries>).transpose()?;
    let schema = outer.value("schema").map(parse_schema).transpose()?;
    Ok(Image { values: payload.unwrap_or_default().0, schema: schema.map(Rc::new) })
}

/// Whether it is empty, a heartbeat, the beginning or end of a transaction, or a change of schema.
fn is_bookkeeping(members: &[(String, Option<&str>)]) -> bool {
    let has = |name: &str| members.iter().any(|(key, _)| key == name);
    members.is_empty()
        || is_made_of(members, &["ts_ms"])
        || has("status") && has("data_collections")
        || has("ddl") && has("tableChanges")
}

fn is_made_of(members: &[(String, Option<&str>)], names: &[&str]) -> bool {
    members.len() == names.len() && members.iter().all(|(key, _)| names.contains(&key.as_str()))
}

fn parse_schema(json: &str) -> Result<Schema, String> {
    parse(json).map_err(|cause| format!("its schema: {cause}"))
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|cause| explain(&cause))
}

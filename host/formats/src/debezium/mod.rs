//! Debezium's JSON: a message for each change to a row of a database.
//!
//! Each `event` is taken apart, and its `values` are rewritten as ordinary JSON, whose reader then
//! gives them their types. Without a primary key, both sides of a change are needed in full. With
//! one the old row is stored already, and only its key is needed.

mod event;
mod values;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, Decimal128Array, StructArray};
use arrow::datatypes::Fields;
use wasmhost_core::declaration::{Declaration, OptionReader, one_of};
use wasmhost_core::{Failures, Result};

use self::event::{Event, Events, Image, Operation, unwrapped};
use self::values::{Hints, is_unavailable};
use crate::columns::primary_key;
use crate::json;

const FULL_IDENTITY: &str = "in PostgreSQL, run ALTER TABLE … REPLICA IDENTITY FULL";

/// What PostgreSQL's connector puts in the columns that a delete leaves out, if they may not be
/// NULL: the zero of their type.
const ZEROS: [&str; 11] = [
    "0",
    "0.0",
    "false",
    "[]",
    r#""""#,
    r#""{}""#,
    r#""AA==""#,
    r#"{"scale":0,"value":"AA=="}"#,
    r#""1970-01-01T00:00:00Z""#,
    r#""1970-01-01T00:00:00.000000Z""#,
    r#""00000000-0000-0000-0000-000000000000""#,
];

#[derive(Debug, Clone)]
pub struct Parser {
    columns: Fields,
    hints: Vec<Hints>,
    role: Role,
}

#[derive(Debug, Clone)]
enum Role {
    /// If the user vouches that each `before` is whole, none is doubted.
    Unkeyed {
        is_vouched_for: bool,
    },
    Keyed {
        key: Vec<usize>,
    },
}

/// The plain JSON of each declared column, unless it is NULL.
type Row<'a> = Vec<Option<Cow<'a, str>>>;

/// One record, with the members of [`changelog_schema`](wasmhost_core::connector::changelog_schema).
#[derive(Default)]
struct Change<'a> {
    before: Option<Row<'a>>,
    after: Option<Row<'a>>,
    kept: Option<Vec<u8>>,
    truncates: bool,
    order: Option<i128>,
    identity: Option<Vec<u8>>,
}

impl Parser {
    pub fn new(declared: &Declaration, options: &mut OptionReader) -> Self {
        let identity = options.get("replicaIdentity", one_of(&[("full", ())]));
        let role = match primary_key(declared) {
            key if key.is_empty() => Role::Unkeyed { is_vouched_for: identity.is_some() },
            key => Role::Keyed { key },
        };
        let columns = declared.columns.as_ref().map(|it| it.fields().clone()).unwrap_or_default();
        Self { hints: Hints::new(&columns, options), columns, role }
    }

    /// The columns of [`changelog_schema`](wasmhost_core::connector::changelog_schema), from
    /// messages. Those of files have no `keys`.
    pub fn read(
        &self,
        values: &[Option<&str>],
        keys: &[Option<&[u8]>],
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let mut events = Events::default();
        let changes: Vec<_> = failures.map(values.iter().enumerate().map(Some), |(at, value)| {
            let key = || unwrapped(str::from_utf8((*keys.get(at)?)?).ok()?).ok();
            let event = value.map(|value| events.read(value)).transpose()?;
            match (&self.role, event) {
                (Role::Unkeyed { is_vouched_for }, Some(Some(event))) => {
                    if !is_vouched_for && self.seems_partial(&event, key) {
                        return Err(format!(
                            "its `before` seems to hold only the key; {FULL_IDENTITY}, and if \
                             that is done, set replicaIdentity = 'full'"
                        ));
                    }
                    self.change(&event)
                }
                (Role::Keyed { key }, Some(Some(event))) => self.edit(&event, key),
                // Compaction leaves nothing of a delete but its tombstone.
                (Role::Keyed { key: columns }, None) => {
                    let names = || columns.iter().map(|at| self.columns[*at].name());
                    let key = key().filter(|key| names().all(|name| key.has(name)));
                    let before = key.map(|key| self.key(&key, columns)).transpose()?;
                    Ok(Change { before, ..Change::default() })
                }
                _ => Ok(Change::default()),
            }
        });
        let changes: Vec<_> = changes.into_iter().map(Option::unwrap_or_default).collect();
        let mut columns = vec![
            self.images(changes.iter().map(|it| it.before.as_ref()).collect(), failures)?,
            self.images(changes.iter().map(|it| it.after.as_ref()).collect(), failures)?,
        ];
        if let Role::Keyed { .. } = self.role {
            let orders = Decimal128Array::from_iter(changes.iter().map(|it| it.order));
            columns.extend::<[ArrayRef; 3]>([
                Arc::new(BinaryArray::from_iter(changes.iter().map(|it| it.kept.as_ref()))),
                Arc::new(BooleanArray::from_iter(changes.iter().map(|it| Some(it.truncates)))),
                Arc::new(orders.with_precision_and_scale(38, 0)?),
            ]);
        } else {
            let identities = changes.iter().map(|it| it.identity.as_ref());
            columns.push(Arc::new(BinaryArray::from_iter(identities)));
        }
        Ok(columns)
    }

    /// Whether an event's `before` leaves out columns, or has nothing in them.
    fn seems_partial<'a>(&self, event: &Event, key: impl Fn() -> Option<Image<'a>>) -> bool {
        let Some(before) = &event.before else { return false };
        let is_left_out =
            |name: &str| !before.has(name) && event.after.as_ref().is_none_or(|it| it.has(name));
        let may_be_blank = event.operation == Operation::Delete && event.source.is_postgresql();
        self.columns.iter().any(|column| is_left_out(column.name()))
            || may_be_blank && is_blank_but_for_key(before, key())
    }

    /// An event for rows without a primary key.
    fn change<'a>(&self, event: &Event<'a>) -> Result<Change<'a>, String> {
        let before = match (event.operation, &event.before) {
            (Operation::Truncate, _) => {
                return Err("it truncates the table, and does not say which rows that takes \
                            away; declare a PRIMARY KEY to follow that"
                    .into());
            }
            (Operation::Read | Operation::Insert, _) => None,
            (_, None) => return Err(format!("it lacks the row as it was before; {FULL_IDENTITY}")),
            (_, Some(before)) => Some(self.row(before, |_, name| before.value(name))?),
        };
        let after = self.after(event)?;
        for row in before.iter().chain(&after) {
            if let Some(at) = row.iter().position(|it| it.as_deref().is_some_and(is_unavailable)) {
                let name = self.columns[at].name();
                return Err(format!("it leaves out the long value of `{name}`; {FULL_IDENTITY}"));
            }
        }
        Ok(Change { before, after, identity: event.identity(), ..Change::default() })
    }

    /// An event for rows that have this primary key.
    fn edit<'a>(&self, event: &Event<'a>, key: &[usize]) -> Result<Change<'a>, String> {
        let before = match (event.operation, &event.before) {
            (Operation::Delete, None) => return Err("it deletes, and has no `before`".into()),
            (Operation::Delete, Some(before)) => Some(self.key(before, key)?),
            (Operation::Update, Some(before)) => self.key(before, key).ok(),
            _ => None,
        };
        let (mut after, mut kept) = (self.after(event)?, None);
        if let Some(row) = &mut after {
            let left_out = row.iter_mut().map(|it| it.take_if(|it| is_unavailable(it)).is_some());
            kept = Some(Vec::from_iter(left_out.map(u8::from))).filter(|kept| kept.contains(&1));
            self.check_key(row, key)?;
        }
        let truncates = event.operation == Operation::Truncate;
        let order = event.order().map(|it| it.0);
        Ok(Change { before, after, kept, truncates, order, identity: None })
    }

    /// The row that an event leaves. A value that it calls unchanged is taken from its `before`.
    fn after<'a>(&self, event: &Event<'a>) -> Result<Option<Row<'a>>, String> {
        if matches!(event.operation, Operation::Delete | Operation::Truncate) {
            return Ok(None);
        }
        let after = event.after.as_ref().ok_or("it has no `after`")?;
        let old = |name: &str| event.before.as_ref()?.value(name).filter(|it| !ZEROS.contains(it));
        let row = self.row(after, |_, name| {
            let value = after.value(name)?;
            is_unavailable(value).then(|| old(name)).flatten().or(Some(value))
        });
        row.map(Some)
    }

    /// A row that has only the columns of `key`.
    fn key<'a>(&self, image: &Image<'a>, key: &[usize]) -> Result<Row<'a>, String> {
        let row = self.row(image, |at, name| image.value(name).filter(|_| key.contains(&at)))?;
        self.check_key(&row, key).map(|()| row)
    }

    fn check_key(&self, row: &Row, key: &[usize]) -> Result<(), String> {
        key.iter().find(|at| row[**at].is_none()).map_or(Ok(()), |at| {
            Err(format!("it has no `{}`, which is in the primary key", self.columns[*at].name()))
        })
    }

    /// `value` finds a column's JSON by its place and its name.
    fn row<'a>(
        &self,
        image: &Image,
        value: impl Fn(usize, &str) -> Option<&'a str>,
    ) -> Result<Row<'a>, String> {
        let columns = self.columns.iter().zip(&self.hints).enumerate();
        let values = columns.map(|(at, (column, hints))| {
            let name = column.name();
            let plain = value(at, name).map(|json| match is_unavailable(json) {
                true => Ok(json.into()),
                false => hints.plain(json, image.schema_of(name), column.data_type()),
            });
            plain.transpose().map_err(|cause| format!("field `{name}`: {cause}"))
        });
        values.collect()
    }

    fn images(&self, rows: Vec<Option<&Row>>, failures: &mut Failures) -> Result<ArrayRef> {
        let texts = |at: usize| rows.iter().map(|row| (*row)?[at].as_deref()).collect();
        let texts: Vec<_> = (0..self.columns.len()).map(texts).collect();
        let columns = json::Parser::default().convert_each(&texts, &self.columns, failures)?;
        let present = rows.iter().map(Option::is_some).collect();
        Ok(Arc::new(StructArray::try_new(self.columns.clone(), columns, Some(present))?))
    }
}

/// Whether a deleted row looks as it does under PostgreSQL's default replica identity, which has
/// NULL or a zero for all but the key. If the key is not known it is taken to be one column, or up
/// to half of them.
fn is_blank_but_for_key(before: &Image, key: Option<Image>) -> bool {
    let is_blank = |value: &Option<&str>| value.is_none_or(|value| ZEROS.contains(&value));
    let (all, key) = (&before.values, key.map(|key| key.values));
    let mut filled = all.iter().filter(|(_, value)| !is_blank(value));
    match key {
        Some(key) => key.len() < all.len() && filled.all(|column| key.contains(column)),
        None => all.len() > 1 && filled.count() <= all.len() / 2,
    }
}

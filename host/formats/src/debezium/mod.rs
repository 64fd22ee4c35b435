//! Debezium's JSON: a message for each change to a row of a database.
//!
//! Each `event` is taken apart, and its `values` are rewritten as ordinary JSON, whose reader then
//! gives them their types. Rows that are `unkeyed` need both sides of a change in full. Of those that
//! are `keyed` the old row is stored already, and only its key is needed. An event in `avro` is first
//! printed as JSON.

mod avro;
mod event;
mod identity;
mod keyed;
#[cfg(test)]
mod tests;
mod times;
mod unkeyed;
mod values;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, Decimal128Array, StructArray};
use arrow::datatypes::Fields;
use wasmhost_core::connector::Order;
use wasmhost_core::declaration::{Declaration, Kind, OptionReader, one_of};
use wasmhost_core::{Failures, Result};

pub use self::avro::AvroEvents;
use self::event::{Event, Events, Image, Operation, unwrapped};
use self::identity::is_zero;
use self::values::{Hints, is_unavailable};
use crate::columns::primary_key;
use crate::json;

#[derive(Debug, Clone)]
pub struct Parser {
    columns: Fields,
    hints: Vec<Hints>,
    /// The indices of the primary key's columns, if there is one.
    key: Vec<usize>,
    /// The user has said what the replica identity is, so no `before` is doubted.
    is_vouched_for: bool,
    is_table: bool,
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
    order: Option<Order>,
    identity: Option<Vec<u8>>,
}

impl Parser {
    pub fn new(declared: &Declaration, options: &mut OptionReader) -> Self {
        let key = primary_key(declared);
        let identities = [("full", ()), ("default", ())];
        let identities = if key.is_empty() { &identities[..1] } else { &identities };
        let is_vouched_for = options.get("replicaIdentity", one_of(identities)).is_some();
        let columns = declared.columns.as_ref().map(|it| it.fields().clone()).unwrap_or_default();
        let hints = Hints::new(&columns, options);
        Self { columns, hints, key, is_vouched_for, is_table: declared.kind == Kind::Table }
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
        let mut last_deleted = None;
        let changes: Vec<_> = failures.map(values.iter().enumerate().map(Some), |(at, value)| {
            let key_bytes = keys.get(at).copied().flatten();
            let key = || unwrapped(str::from_utf8(key_bytes?).ok()?).ok();
            let Some(value) = value else {
                // Right after its delete a tombstone adds nothing, and would escape the checks.
                let is_needed = !self.key.is_empty() && key_bytes != last_deleted;
                return if is_needed { self.tombstone(key()) } else { Ok(Change::default()) };
            };
            let Some(event) = events.read(value)? else { return Ok(Change::default()) };
            last_deleted = if event.operation == Operation::Delete { key_bytes } else { None };
            if self.key.is_empty() { self.change(&event, key) } else { self.edit(&event) }
        });
        let changes: Vec<_> = changes.into_iter().map(Option::unwrap_or_default).collect();
        let mut columns = vec![
            self.images(changes.iter().map(|it| it.before.as_ref()).collect(), failures)?,
            self.images(changes.iter().map(|it| it.after.as_ref()).collect(), failures)?,
        ];
        if self.key.is_empty() {
            let identities = changes.iter().map(|it| it.identity.as_ref());
            columns.push(Arc::new(BinaryArray::from_iter(identities)));
        } else {
            let orders = Decimal128Array::from_iter(changes.iter().map(|it| Some(it.order?.0)));
            columns.extend::<[ArrayRef; 3]>([
                Arc::new(BinaryArray::from_iter(changes.iter().map(|it| it.kept.as_ref()))),
                Arc::new(BooleanArray::from_iter(changes.iter().map(|it| Some(it.truncates)))),
                Arc::new(orders.with_precision_and_scale(38, 0)?),
            ]);
        }
        Ok(columns)
    }

    /// The row that an event leaves. A value that it calls unchanged is taken from its `before`.
    fn after<'a>(&self, event: &Event<'a>) -> Result<Option<Row<'a>>, String> {
        if matches!(event.operation, Operation::Delete | Operation::Truncate) {
            return Ok(None);
        }
        let after = event.after.as_ref().ok_or("it has no `after`")?;
        self.check_defaults(event, after)?;
        let old = |name: &str| event.before.as_ref()?.value(name).filter(|it| !is_zero(it));
        let row = self.row(after, |_, name| {
            let value = after.value(name)?;
            is_unavailable(value).then(|| old(name)).flatten().or(Some(value))
        });
        row.map(Some)
    }

    /// Refuses one of an event's rows if a NULL in it may have been replaced with a default.
    fn check_defaults(&self, event: &Event, image: &Image) -> Result<(), String> {
        if event.source.keeps_nulls || !image.has_defaults() {
            return Ok(());
        }
        self.columns.iter().zip(&self.hints).try_for_each(|(column, hints)| {
            let name = column.name();
            let checked =
                image.value(name).map(|it| hints.check_default(it, image.schema_of(name)));
            checked.unwrap_or(Ok(())).map_err(|cause| format!("field `{name}`: {cause}"))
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

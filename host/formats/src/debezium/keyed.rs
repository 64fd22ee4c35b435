//! Events for rows with a primary key, which need to tell only the key of the row that they replace.

use wasmhost_core::connector::HIDDEN_KEY;

use super::event::{Event, Image, Operation};
use super::identity::{hides_key, told};
use super::values::is_unavailable;
use super::{Change, Parser, Row};

impl Parser {
    pub(super) fn edit<'a>(&self, event: &Event<'a>) -> Result<Change<'a>, String> {
        let order = event.order();
        if !self.is_vouched_for
            && let Some(row) = event.doubtful_row()
            && hides_key(row, &Vec::from_iter(self.key_names()))
        {
            return Ok(Change { order, ..self.doubted_delete(row)? });
        }
        let before = match (event.operation, &event.before) {
            (Operation::Delete, None) => return Err("it deletes, and has no `before`".into()),
            (Operation::Delete, Some(before)) => Some(self.key_of(before)?),
            (Operation::Update, Some(before)) => self.key_of(before).ok(),
            _ => None,
        };
        let (mut after, mut kept) = (self.after(event)?, None);
        if let Some(row) = &mut after {
            let left_out = row.iter_mut().map(|it| it.take_if(|it| is_unavailable(it)).is_some());
            kept = Some(Vec::from_iter(left_out.map(u8::from))).filter(|kept| kept.contains(&1));
            self.check_key(row)?;
        }
        let truncates = event.operation == Operation::Truncate;
        Ok(Change { before, after, kept, truncates, order, identity: None })
    }

    /// A message with this `key` and no value, which is all that compaction leaves of a delete.
    pub(super) fn tombstone<'a>(&self, key: Option<Image<'a>>) -> Result<Change<'a>, String> {
        let key = key.filter(|key| self.key_names().all(|name| key.has(name)));
        let before = key.map(|key| self.key_of(&key)).transpose()?;
        Ok(Change { before, ..Change::default() })
    }

    /// A source's is rejected, and can be retried. A table's cannot be, so the table compares the
    /// columns that it tells with the stored row.
    fn doubted_delete<'a>(&self, image: &Image<'a>) -> Result<Change<'a>, String> {
        if !self.is_table {
            return Err(HIDDEN_KEY.into());
        }
        let row = self.row(image, |at, name| match self.key.contains(&at) {
            true => image.value(name),
            false => told(image, name),
        })?;
        let kept = row.iter().map(|value| value.is_none().into()).collect();
        Ok(Change { before: Some(row), kept: Some(kept), ..Change::default() })
    }

    /// A row that has only the columns of the key.
    fn key_of<'a>(&self, image: &Image<'a>) -> Result<Row<'a>, String> {
        let row =
            self.row(image, |at, name| image.value(name).filter(|_| self.key.contains(&at)))?;
        self.check_key(&row).map(|()| row)
    }

    fn check_key(&self, row: &Row) -> Result<(), String> {
        self.key.iter().find(|at| row[**at].is_none()).map_or(Ok(()), |at| {
            Err(format!("it has no `{}`, which is in the primary key", self.columns[*at].name()))
        })
    }

    fn key_names(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|at| self.columns[*at].name().as_str())
    }
}

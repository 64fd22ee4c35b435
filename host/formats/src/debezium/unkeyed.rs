//! Events for rows without a primary key, which must tell all of the row that they take back.

use super::event::{Event, Image, Operation};
use super::identity::tells_only_key;
use super::values::is_unavailable;
use super::{Change, Parser};

const REMEDY: &str =
    "declare a PRIMARY KEY, or in PostgreSQL run ALTER TABLE … REPLICA IDENTITY FULL";

impl Parser {
    /// `key` gives that of the event's message.
    pub(super) fn change<'a>(
        &self,
        event: &Event<'a>,
        key: impl Fn() -> Option<Image<'a>>,
    ) -> Result<Change<'a>, String> {
        if !self.is_vouched_for && self.seems_partial(event, key) {
            return Err(format!(
                "its `before` seems to hold only the key; {REMEDY}, and if that is done, set \
                 replicaIdentity = 'full'"
            ));
        }
        let before = match (event.operation, &event.before) {
            (Operation::Truncate, _) => {
                return Err("it truncates the table, and does not say which rows that takes \
                            away; declare a PRIMARY KEY to follow that"
                    .into());
            }
            (Operation::Read | Operation::Insert, _) => None,
            (_, None) => return Err(format!("it lacks the row as it was before; {REMEDY}")),
            (_, Some(before)) => {
                self.check_defaults(event, before)?;
                Some(self.row(before, |_, name| before.value(name))?)
            }
        };
        let after = self.after(event)?;
        for row in before.iter().chain(&after) {
            if let Some(at) = row.iter().position(|it| it.as_deref().is_some_and(is_unavailable)) {
                let name = self.columns[at].name();
                return Err(format!("it leaves out the long value of `{name}`; {REMEDY}"));
            }
        }
        Ok(Change { before, after, identity: event.identity(), ..Change::default() })
    }

    /// Whether an event's `before` leaves out columns, or has nothing in them.
    fn seems_partial<'a>(&self, event: &Event, key: impl Fn() -> Option<Image<'a>>) -> bool {
        let Some(before) = &event.before else { return false };
        let is_left_out =
            |name: &str| !before.has(name) && event.after.as_ref().is_none_or(|it| it.has(name));
        self.columns.iter().any(|column| is_left_out(column.name()))
            || event.doubtful_row().is_some_and(|row| tells_only_key(row, key()))
    }
}

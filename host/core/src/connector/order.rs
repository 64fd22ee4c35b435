//! Which of two changes a database made first.

/// A change's place in its database's log, as the column `_order` has it and checkpoints store it.
///
/// | Bits | Hold |
/// |---|---|
/// | 125 | 1. An order without it is of the first form: `ts_ms << 64`, and `lsn` or `pos`. |
/// | 53 to 124 | The [`LogPosition`]. |
/// | 52 | 0 for a row of a snapshot, which precedes a change at the same position. |
/// | 42 to 51 | 0 for PostgreSQL, and otherwise a digest of the server's id. |
/// | 0 to 41 | Milliseconds since 1970, or 0. |
///
/// So the number is larger for a later change, with two exceptions that
/// [`is_superseded_by`](Self::is_superseded_by) knows: a transaction that was open during a
/// snapshot has positions below the snapshot's, and positions begin anew on another server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Order(pub i128);

/// Where a database wrote a change down.
#[derive(Debug, Clone, Copy)]
pub enum LogPosition {
    /// PostgreSQL's log sequence number.
    Lsn(u64),
    /// A row in the binlog of MySQL or MariaDB.
    Binlog {
        /// The id of the server that made the change.
        server: u64,
        /// The number that ends the file's name.
        file: u32,
        /// The offset of the binlog's event in the file.
        offset: u32,
        /// The index of the row in the binlog's event.
        row: u32,
    },
}

impl LogPosition {
    /// A number of 72 bits that ascends along one log.
    pub fn number(self) -> i128 {
        match self {
            Self::Lsn(lsn) => lsn.into(),
            Self::Binlog { file, offset, row, .. } => {
                i128::from(file % (1 << 24)) << 48
                    | i128::from(offset) << 16
                    | i128::from(row.min(0xffff))
            }
        }
    }
}

const SECOND_FORM: i128 = 1 << 125;
const POSITION_SHIFT: u32 = 53;
const STREAMED: i128 = 1 << 52;
const SERVER_SHIFT: u32 = 42;
const MAX_SERVER: i128 = (1 << 10) - 1;
const MAX_MILLIS: i128 = (1 << SERVER_SHIFT) - 1;

/// How far time may run backwards along one log. MySQL dates a change by the start of its statement,
/// which may then wait 50 seconds for a lock.
const MAX_SKEW_MILLIS: i128 = 60_000;

impl Order {
    /// That of a change which was made at `millis`, or of a row which a snapshot read then.
    pub fn new(position: LogPosition, millis: Option<i64>, is_snapshot: bool) -> Self {
        let server = match position {
            LogPosition::Lsn(_) => 0,
            LogPosition::Binlog { server, .. } => 1 + i128::from(server) % MAX_SERVER,
        };
        let streamed = if is_snapshot { 0 } else { STREAMED };
        let millis = i128::from(millis.unwrap_or(0)).clamp(0, MAX_MILLIS);
        let place = position.number() << POSITION_SHIFT | streamed | server << SERVER_SHIFT;
        Self(SECOND_FORM | place | millis)
    }

    /// Whether this change is to be passed over, since its key has had the `last` one already.
    pub fn is_superseded_by(self, last: Self) -> bool {
        // What a snapshot shows is older than all that is streamed after it, at any position. The
        // first form does not say what is a snapshot, and misorders MySQL's changes.
        !last.is_first_form() && !last.is_snapshot() && self.precedes(last)
    }

    /// Whether this is known to be earlier in the same log than `other`.
    pub fn precedes(self, other: Self) -> bool {
        if self.is_first_form() || other.is_first_form() {
            return self.in_first_form() < other.in_first_form();
        }
        // A lower position at a later time is in a new log, as after a failover. A snapshot does not
        // name its server.
        let is_one_server =
            self.server() == other.server() || self.is_snapshot() || other.is_snapshot();
        let skew = if is_one_server { MAX_SKEW_MILLIS } else { 0 };
        self.0 / STREAMED < other.0 / STREAMED && self.millis() <= other.millis() + skew
    }

    fn is_first_form(self) -> bool {
        self.0 < SECOND_FORM
    }

    fn in_first_form(self) -> i128 {
        if self.is_first_form() {
            return self.0;
        }
        let position = (self.0 - SECOND_FORM) >> POSITION_SHIFT;
        let offset = if self.server() == 0 { position } else { position >> 16 & 0xffff_ffff };
        self.millis() << 64 | offset
    }

    fn is_snapshot(self) -> bool {
        self.0 & STREAMED == 0
    }

    fn server(self) -> i128 {
        self.0 >> SERVER_SHIFT & MAX_SERVER
    }

    fn millis(self) -> i128 {
        self.0 & MAX_MILLIS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: i64 = 1_709_294_400_000;

    fn change(lsn: u64, millis: i64) -> Order {
        Order::new(LogPosition::Lsn(lsn), Some(millis), false)
    }

    fn snapshot(lsn: u64, millis: i64) -> Order {
        Order::new(LogPosition::Lsn(lsn), Some(millis), true)
    }

    fn binlog(server: u64, (file, offset, row): (u32, u32, u32), millis: i64) -> Order {
        Order::new(LogPosition::Binlog { server, file, offset, row }, Some(millis), false)
    }

    #[test]
    fn a_binlog_goes_by_file_offset_and_row_while_its_time_runs_backwards() {
        let places = [(9, 900, 0), (9, 900, 1), (9, 950, 0), (10, 4, 0)].into_iter().zip(0..);
        let log = Vec::from_iter(places.map(|(place, at)| binlog(1, place, NOON - 1000 * at)));
        assert!(log.is_sorted_by(|a, b| a.0 < b.0 && a.is_superseded_by(*b)));
        assert!(log.is_sorted_by(|a, b| !b.is_superseded_by(*a) && !a.is_superseded_by(*a)));
    }

    #[test]
    fn a_snapshot_supersedes_no_transaction_that_was_open_during_it() {
        assert!(!change(90, NOON).is_superseded_by(snapshot(100, NOON)));
        assert!(snapshot(100, NOON + 5).is_superseded_by(change(100, NOON)));
        assert!(!snapshot(200, NOON).is_superseded_by(change(100, NOON)));
    }

    #[test]
    fn an_old_log_supersedes_nothing_in_a_new_one() {
        assert!(!change(10, NOON + 61_000).is_superseded_by(change(500, NOON)));
        assert!(!binlog(2, (1, 4, 0), NOON + 1000).is_superseded_by(binlog(1, (9, 4, 0), NOON)));
    }

    #[test]
    fn a_stored_order_of_the_first_form_compares_as_it_did() {
        let stored = Order(i128::from(NOON) << 64 | 100);
        for (earlier, later) in [
            (change(99, NOON), change(101, NOON)),
            (change(101, NOON - 1), change(99, NOON + 1)),
            (binlog(1, (7, 99, 3), NOON), binlog(1, (7, 101, 0), NOON)),
        ] {
            assert!(earlier.precedes(stored) && !stored.precedes(earlier));
            assert!(stored.precedes(later) && !later.precedes(stored));
            assert!(!earlier.is_superseded_by(stored));
        }
    }

    #[test]
    fn the_largest_order_has_38_digits() {
        assert!(binlog(1022, (u32::MAX, u32::MAX, u32::MAX), i64::MAX).0 < 10_i128.pow(38));
    }
}

//! Runs transactions, and runs them again when the connection is lost or the server is down.

use std::error::Error as _;
use std::io;

use postgres::error::{DbError, SqlState};
use postgres::{Client, Transaction};
use wasmhost_core::connector::Watch;
use wasmhost_core::outage::{root_cause, wait_out};
use wasmhost_core::{Diagnostic, Error, Result};

use super::address::Address;

/// Nothing here outlasts the transaction, so a pooler may stand between. A wait for a lock is cut short,
/// so that it is reported and a stop is heard. A commit that is not flushed would take a mark back with it.
const SETTINGS: &str = "SET LOCAL TimeZone = 'UTC'; SET LOCAL lock_timeout = '2s';
    SET LOCAL statement_timeout = 0; SET LOCAL extra_float_digits = 3; SET CONSTRAINTS ALL IMMEDIATE;
    SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'";

/// The classes of error that are no fault of ours: of the connection, of a transaction that lost to
/// another, of resources, and of a server that is stopping or starting.
const TRANSIENT_CLASSES: [&str; 4] = ["08", "40", "53", "57"];
const TRANSIENT: [SqlState; 3] = [
    SqlState::LOCK_NOT_AVAILABLE,
    SqlState::READ_ONLY_SQL_TRANSACTION,
    SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
];

pub struct Database {
    pub address: Address,
    pub watch: Option<Watch>,
    client: Option<Client>,
    /// A login that has worked once and fails later may be the server's fault, and is waited for.
    has_answered: bool,
}

/// Why a transaction did not go through.
pub enum Fault {
    Server(postgres::Error),
    Own(Error),
}

impl Database {
    /// It does not connect yet.
    pub fn new(address: Address) -> Self {
        Self { address, watch: None, client: None, has_answered: false }
    }

    /// Another for the same server, with a connection of its own.
    pub fn twin(&self) -> Self {
        Self { watch: self.watch.clone(), ..Self::new(self.address.clone()) }
    }

    /// Has `work` take a transaction, which is rolled back unless it commits that. It may be called again
    /// even after it has committed. `action` completes "cannot …".
    pub fn transact<T>(
        &mut self,
        action: &str,
        mut work: impl FnMut(Transaction) -> Result<T, Fault>,
    ) -> Result<T> {
        let (service, watch) = (self.address.to_string(), self.watch.clone());
        wait_out(&service, watch.as_ref(), || {
            let client = self.connected()?;
            let begun =
                client.transaction().and_then(|mut it| it.batch_execute(SETTINGS).map(|()| it));
            let what = || format!("{service}: cannot {action}");
            match begun.map_err(Fault::Server).and_then(&mut work) {
                Ok(value) => Ok(value),
                Err(Fault::Own(error)) => Err(error),
                Err(Fault::Server(error)) if is_transient(&error) => {
                    self.client = None;
                    Err(Error::transient(what(), explain(&error)))
                }
                Err(Fault::Server(error)) => Err(Error::caused(what(), explain(&error))),
            }
        })
    }

    fn connected(&mut self) -> Result<&mut Client> {
        let client =
            self.client.take().map_or_else(|| self.address.connect(), Ok).map_err(|error| {
                let (what, cause) = (format!("{}: cannot connect", self.address), explain(&error));
                match self.has_answered || is_transient(&error) {
                    true => Error::transient(what, cause),
                    false => Diagnostic::new(format!("{what}: {cause}")).into(),
                }
            })?;
        self.has_answered = true;
        Ok(self.client.insert(client))
    }
}

pub fn is_transient(error: &postgres::Error) -> bool {
    let Some(code) = error.code() else {
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        return error.is_closed() || causes.any(|cause| cause.is::<io::Error>());
    };
    TRANSIENT.contains(code) || TRANSIENT_CLASSES.iter().any(|class| code.code().starts_with(class))
}

fn explain(error: &postgres::Error) -> String {
    match (error.as_db_error().map(DbError::message), error.source()) {
        (Some(message), _) => message.into(),
        (_, Some(cause)) if cause.to_string().contains("certificate") => cause.to_string(),
        _ => root_cause(error),
    }
}

impl Fault {
    /// What the server will not do is then a reason not to start, and no failure of a running job.
    pub fn at_start(self, what: &str) -> Self {
        match self {
            Self::Server(error) if !is_transient(&error) => {
                Diagnostic::new(format!("{what}: {}", explain(&error))).into()
            }
            other => other,
        }
    }
}

impl From<postgres::Error> for Fault {
    fn from(error: postgres::Error) -> Self {
        Self::Server(error)
    }
}

/// A COPY gives the server's errors as those of a stream.
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error
            .downcast()
            .map_or_else(|other| Self::Own(Error::caused("cannot copy rows", other)), Self::Server)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Own(error)
    }
}

impl From<Diagnostic> for Fault {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Own(diagnostic.into())
    }
}

impl From<arrow::error::ArrowError> for Fault {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Own(error.into())
    }
}

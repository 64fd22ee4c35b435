//! What a failed request means, in words that hold no secret.
//!
//! The library's message is never passed on, if it is of a request. It has the URL, which may be
//! signed, and the store's answer, which may quote a session token. Yet only that message gives the
//! status and the store's code.

use std::error::Error as _;

use object_store::Error;

/// The codes that waiting may cure, though their status does not say so.
const TRANSIENT_CODES: [&str; 7] = [
    "ConditionalRequestConflict",
    "InternalError",
    "OperationAborted",
    "PendingCopyOperation",
    "RequestTimeout",
    "ServiceUnavailable",
    "SlowDown",
];

/// The codes that refuse one object, and say nothing of the others.
const DENIAL_CODES: [&str; 4] =
    ["AccessDenied", "AuthorizationPermissionMismatch", "BlobArchived", "InvalidObjectState"];

/// Where each cloud's client asks for credentials when it has been given none.
const METADATA_PATHS: [&str; 3] = ["/latest/api/token", "/metadata/identity/", "/computeMetadata/"];

pub(crate) enum Fault {
    /// The object is not there, or is not the version that the request named.
    Mismatch,
    Transient(String),
    Denied(Denial),
    Permanent(String),
}

/// The cause of an error that may be of one object alone.
#[derive(Debug, thiserror::Error)]
#[error("{0}; check the credentials, and what they may do")]
pub(crate) struct Denial(String);

impl Fault {
    pub fn of(error: &Error) -> Self {
        let message = error.to_string();
        let between = |start, end| Some(message.split_once(start)?.1.split_once(end)?.0);
        let status = between("non-2xx status code: ", ":");
        let code = between("<Code>", "</Code>");
        let answer = match (status, code) {
            (Some(status), Some(code)) => format!("it answers {status} ({code})"),
            (status, code) => format!("it answers {}", status.or(code).unwrap_or_default()),
        };
        match (status.and_then(|it| it.get(..3)?.parse().ok()), code) {
            (_, Some("NoSuchBucket" | "ContainerNotFound")) => {
                Self::Permanent("there is no such bucket".into())
            }
            (_, Some(code)) if TRANSIENT_CODES.contains(&code) => Self::Transient(answer),
            (_, Some(code)) if DENIAL_CODES.contains(&code) => Self::Denied(Denial(answer)),
            (Some(304 | 404 | 412), _) | (_, Some("BlobAlreadyExists")) => Self::Mismatch,
            (Some(408 | 429 | 500 | 502..), _) => Self::Transient(answer),
            (Some(401 | 403), _) => Self::Permanent(Denial(answer).to_string()),
            (Some(_), _) | (_, Some(_)) => Self::Permanent(answer),
            _ => Self::without_an_answer(error, &message),
        }
    }

    fn without_an_answer(error: &Error, message: &str) -> Self {
        let causes = || std::iter::successors(error.source(), |cause| (*cause).source());
        let root = causes().last().map_or(message.into(), ToString::to_string);
        if METADATA_PATHS.iter().any(|path| message.contains(path)) {
            let cause = "no credentials are set, and the cloud's metadata service gives none";
            Self::Transient(format!("{cause}: {root}"))
        } else if root.contains("URL scheme is not allowed") {
            let cause = "its endpoint is plain HTTP, which needs AWS_ALLOW_HTTP=true or the like";
            Self::Permanent(cause.into())
        } else {
            match causes().find_map(is_of_the_network) {
                Some(true) => Self::Transient(root),
                Some(false) => Self::Permanent(format!(
                    "{root}; check the variables that give the endpoint and the keys"
                )),
                None => Self::Permanent(root),
            }
        }
    }
}

/// For the error of a request: whether that could at least be put together.
#[cfg(feature = "clients")]
fn is_of_the_network(cause: &(dyn std::error::Error + 'static)) -> Option<bool> {
    use object_store::client::{HttpError, HttpErrorKind};
    cause.downcast_ref::<HttpError>().map(|error| error.kind() != HttpErrorKind::InvalidRequest)
}

#[cfg(not(feature = "clients"))]
fn is_of_the_network(_: &(dyn std::error::Error + 'static)) -> Option<bool> {
    None
}

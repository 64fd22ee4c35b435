//! What requests need to know of the job that they are sent for.

/// The job, as the requests of its plugins see it. Any thread may call it.
pub trait Supervisor: Send + Sync {
    /// Whether it has been asked to stop.
    fn is_stopping(&self) -> bool;
    /// Whether it is meant to end by itself, and so must not wait for ever.
    fn is_bounded(&self) -> bool;
    /// Hears that one request has begun to wait for `service`, or that it waits no longer.
    fn note_outage(&self, service: &str, has_begun: bool);
    /// Hears that a request has been sent, so the job is not stuck.
    fn note_progress(&self);
}

/// Why a guest's call must end without a result. The guest cannot catch it.
#[derive(Clone, Debug)]
pub(crate) enum Interruption {
    /// It has tried to send a request, in a copy of the plugin that sends none.
    Offline,
    /// The job is stopping.
    Stopped,
    /// A bounded job has waited long enough for a service, as this says.
    Outage(String),
}

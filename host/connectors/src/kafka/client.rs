//! Making one of librdkafka's clients, hearing what it reports, and closing it.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use rdkafka::admin::AdminClient;
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseProducer, Producer, ProducerContext};
use rdkafka::{ClientContext, TopicPartitionList};
use tracing::debug;
use wasmhost_core::{Diagnostic, Error, Result, lock};

use super::cluster::CALL;
use super::native::Credentials;
use super::oauth::TRANSPORT_FAILURE;
use super::properties::Config;

/// A consumer, a producer or an admin client.
pub trait Kind<C: ClientContext>: FromClientConfigAndContext<C> + Send + 'static {
    fn core(&self) -> &Client<C>;
}

impl<C: ConsumerContext + 'static> Kind<C> for BaseConsumer<C> {
    fn core(&self) -> &Client<C> {
        self.client()
    }
}

impl<C: ProducerContext + 'static> Kind<C> for BaseProducer<C> {
    fn core(&self) -> &Client<C> {
        self.client()
    }
}

impl<C: ClientContext + 'static> Kind<C> for AdminClient<C> {
    fn core(&self) -> &Client<C> {
        self.inner()
    }
}

pub fn client<T: Kind<C>, C: ClientContext>(
    Config { native, issuer }: Config,
    context: C,
) -> Result<Closing<T>> {
    match native.create_with_context::<C, T>(context) {
        Ok(client) => {
            let tokens = issuer.map(|issuer| {
                let credentials = Arc::new(Credentials::of(client.core()));
                issuer.supply(credentials.clone()).map(|alive| (credentials, alive))
            });
            let tokens = tokens
                .transpose()
                .map_err(|cause| Error::caused("cannot start a thread", cause))?;
            Ok(Closing(Some(client), tokens))
        }
        Err(KafkaError::ClientCreation(cause)) => {
            Err(Diagnostic::new(format!("the `kafka.*` options cannot be used: {cause}")).into())
        }
        // Any other message would repeat the value of an option.
        Err(_) => Err(Diagnostic::new("the `kafka.*` options cannot be used").into()),
    }
}

/// The next message or error. `None` only if the queue is empty, so that its next item wakes us.
pub fn receive(consumer: &BaseConsumer<Listener>) -> Option<KafkaResult<BorrowedMessage<'_>>> {
    let reports = || consumer.context().reports.load(Ordering::Relaxed);
    loop {
        let before = reports();
        match consumer.poll(Duration::ZERO) {
            None if reports() != before => {}
            received => return received,
        }
    }
}

/// Lets a consumer that reads no messages hear its reports, which would otherwise pile up.
pub fn hear_reports(consumer: &BaseConsumer<Listener>) {
    while receive(consumer).is_some() {}
}

/// A client that is given only a moment to close, since it would wait long for an absent broker.
pub struct Closing<T: Send + 'static>(Option<T>, Option<(Arc<Credentials>, mpsc::Sender<()>)>);

impl<T: Send> Closing<T> {
    pub fn map<U: Send>(mut self, wrap: impl FnOnce(T) -> U) -> Closing<U> {
        Closing(self.0.take().map(wrap), self.1.take())
    }
}

impl<T: Send> Deref for Closing<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("a client is taken only when it is dropped")
    }
}

impl<T: Send> DerefMut for Closing<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("a client is taken only when it is dropped")
    }
}

impl<T: Send> Drop for Closing<T> {
    fn drop(&mut self) {
        self.1.iter().for_each(|(credentials, _)| credentials.close());
        let (client, (closed, waiting)) = (self.0.take(), mpsc::channel::<()>());
        let _ = std::thread::Builder::new().spawn(move || drop((client, closed)));
        let _ = waiting.recv_timeout(CALL / 2);
    }
}

/// Why a connection last failed.
pub struct Complaint {
    /// It was refused for who we are, or for who the broker is.
    pub is_login: bool,
    pub cause: String,
}

/// Hears what a client reports by the way.
#[derive(Default)]
pub struct Listener {
    pub complaint: Mutex<Option<Complaint>>,
    /// The words of the last error, which a poll gives only as a code.
    pub last_reason: Mutex<Option<String>>,
    /// How many such reports there have been. A poll that meets one returns nothing.
    pub reports: AtomicU64,
    pub commit_failure: Mutex<Option<KafkaError>>,
}

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, _: &str, message: &str) {
        self.reports.fetch_add(1, Ordering::Relaxed);
        debug!("librdkafka: {message}");
    }

    fn stats_raw(&self, _: &[u8]) {
        self.reports.fetch_add(1, Ordering::Relaxed);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let is_login = match error.rdkafka_error_code() {
            // It follows every other failure, and says less.
            Some(Code::AllBrokersDown) => return,
            Some(Code::PartitionEOF) => return,
            Some(Code::Authentication) => !reason.contains(TRANSPORT_FAILURE),
            Some(Code::SSL) => reason.contains("certificate"),
            _ => false,
        };
        *lock(&self.last_reason) = Some(reason.into());
        let mut last = lock(&self.complaint);
        if is_login || !last.as_ref().is_some_and(|last| last.is_login) {
            let cause = reason.split(" (after ").next().unwrap_or(reason).into();
            *last = Some(Complaint { is_login, cause });
        }
    }
}

impl ConsumerContext for Listener {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        self.reports.fetch_add(1, Ordering::Relaxed);
        *lock(&self.commit_failure) = result.err();
    }
}

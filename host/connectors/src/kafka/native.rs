//! What librdkafka can do and the rdkafka crate does not offer, or not without a panic.
#![allow(unsafe_code, reason = "there is no safe binding for these calls")]

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::error::{IsError, KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientContext, TopicPartitionList};
use wasmhost_core::lock;

pub struct Description {
    /// New whenever the topic is created. All zeros if the broker does not know it.
    pub id: String,
    pub partitions: i32,
    /// The numbers of those that have no leader.
    pub leaderless: Vec<i32>,
}

/// What the cluster knows of each of `topics`, by name. It creates none of them.
pub fn describe(
    client: &Client<impl ClientContext>,
    topics: &[String],
    timeout: Duration,
) -> KafkaResult<Vec<(String, Result<Description, RDKafkaErrorCode>)>> {
    if topics.is_empty() {
        return Ok(Vec::new());
    }
    let names =
        topics.iter().map(|topic| CString::new(topic.as_str())).collect::<Result<Vec<_>, _>>()?;
    let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: `client` and `names` outlive the calls, and librdkafka copies what it keeps of its
    // arguments. Each object made here is destroyed once, and all is copied out of the event first.
    unsafe {
        let queue = c::rd_kafka_queue_new(client.native_ptr());
        let options = c::rd_kafka_AdminOptions_new(
            client.native_ptr(),
            c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY,
        );
        c::rd_kafka_AdminOptions_set_request_timeout(
            options,
            timeout.as_millis() as i32,
            null_mut(),
            0,
        );
        let collection =
            c::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        c::rd_kafka_DescribeTopics(client.native_ptr(), collection, options, queue);
        // The request's own timeout ends this wait, with an event that says so.
        let event = c::rd_kafka_queue_poll(queue, -1);
        let result = match event.is_null() {
            true => Err(KafkaError::Canceled),
            false => descriptions(event),
        };
        c::rd_kafka_event_destroy(event);
        c::rd_kafka_TopicCollection_destroy(collection);
        c::rd_kafka_AdminOptions_destroy(options);
        c::rd_kafka_queue_destroy(queue);
        result
    }
}

/// # Safety
/// `event` must be a live answer to `DescribeTopics`.
unsafe fn descriptions(
    event: *mut c::rd_kafka_event_t,
) -> KafkaResult<Vec<(String, Result<Description, RDKafkaErrorCode>)>> {
    // SAFETY: the event owns `count` descriptions, and all that they point to.
    unsafe {
        let error = c::rd_kafka_event_error(event);
        if error.is_error() {
            return Err(KafkaError::AdminOp(error.into()));
        }
        let (mut count, text) = (0, |text| CStr::from_ptr(text).to_string_lossy().into_owned());
        let topics = c::rd_kafka_DescribeTopics_result_topics(
            c::rd_kafka_event_DescribeTopics_result(event),
            &mut count,
        );
        let described = (0..count).map(|index| {
            let (topic, mut partitions) = (*topics.add(index), 0);
            let error = c::rd_kafka_error_code(c::rd_kafka_TopicDescription_error(topic));
            let description = if error.is_error() {
                Err(error.into())
            } else {
                let all = c::rd_kafka_TopicDescription_partitions(topic, &mut partitions);
                let leaderless = (0..partitions)
                    .map(|index| *all.add(index))
                    .filter(|it| c::rd_kafka_TopicPartitionInfo_leader(*it).is_null())
                    .map(|it| c::rd_kafka_TopicPartitionInfo_partition(it))
                    .collect();
                let id =
                    text(c::rd_kafka_Uuid_base64str(c::rd_kafka_TopicDescription_topic_id(topic)));
                Ok(Description { id, partitions: partitions as i32, leaderless })
            };
            (text(c::rd_kafka_TopicDescription_name(topic)), description)
        });
        Ok(described.collect())
    }
}

/// The end of a partition as of the consumer's last fetch. It asks no broker.
pub fn last_known_end(
    client: &Client<impl ClientContext>,
    topic: &str,
    partition: i32,
) -> Option<i64> {
    let (topic, mut low, mut high) = (CString::new(topic).ok()?, -1, -1);
    // SAFETY: all four pointers are live for the call, which keeps none of them.
    unsafe {
        c::rd_kafka_get_watermark_offsets(
            client.native_ptr(),
            topic.as_ptr(),
            partition,
            &mut low,
            &mut high,
        )
    };
    (high >= 0).then_some(high)
}

/// The epoch of the leader that wrote a message, if the broker tells.
pub fn leader_epoch(message: &BorrowedMessage) -> Option<i32> {
    // SAFETY: the message is live for the call.
    Some(unsafe { c::rd_kafka_message_leader_epoch(message.ptr()) }).filter(|epoch| *epoch >= 0)
}

/// The leader epoch of each entry of a list.
pub fn leader_epochs(list: &TopicPartitionList) -> impl Iterator<Item = Option<i32>> {
    (0..list.count()).map(|index| {
        // SAFETY: the list is borrowed, and has `count` entries.
        let epoch =
            unsafe { c::rd_kafka_topic_partition_get_leader_epoch((*list.ptr()).elems.add(index)) };
        (epoch >= 0).then_some(epoch)
    })
}

pub fn set_leader_epochs(list: &mut TopicPartitionList, epochs: impl Iterator<Item = Option<i32>>) {
    for (index, epoch) in epochs.take(list.count()).enumerate() {
        // SAFETY: the list is ours alone, and has `count` entries.
        unsafe {
            let entry = (*list.ptr()).elems.add(index);
            c::rd_kafka_topic_partition_set_leader_epoch(entry, epoch.unwrap_or(-1));
        }
    }
}

/// A message's headers. The crate's own accessor panics on a name that is not UTF-8.
pub fn headers(message: &BorrowedMessage) -> Vec<(String, Option<Vec<u8>>)> {
    let (mut all, mut found) = (null_mut(), Vec::new());
    let (mut name, mut value, mut size) = (null(), null(), 0);
    // SAFETY: the message owns its headers, and outlives this call, which copies them. A name ends
    // with a NUL, and a value that is not null has `size` bytes.
    unsafe {
        if c::rd_kafka_message_headers(message.ptr(), &mut all).is_error() {
            return found;
        }
        while !c::rd_kafka_header_get_all(all, found.len(), &mut name, &mut value, &mut size)
            .is_error()
        {
            let bytes = (!value.is_null())
                .then(|| std::slice::from_raw_parts(value.cast::<u8>(), size).to_vec());
            found.push((CStr::from_ptr(name).to_string_lossy().into_owned(), bytes));
        }
    }
    found
}

/// Where any thread can give a client its token, until that is [closed](Self::close).
pub struct Credentials(Mutex<Option<Handle>>);

struct Handle(*mut c::rd_kafka_t);

// SAFETY: librdkafka's calls may be made from any thread.
unsafe impl Send for Handle {}

impl Credentials {
    /// `close` must be called before `client` is dropped.
    pub fn of(client: &Client<impl ClientContext>) -> Self {
        Self(Mutex::new(Some(Handle(client.native_ptr()))))
    }

    pub fn close(&self) {
        lock(&self.0).take();
    }

    /// `extensions` has names and values in turn.
    pub fn set_token(
        &self,
        token: &str,
        expiry: SystemTime,
        principal: &str,
        extensions: &[String],
    ) -> Result<(), String> {
        let texts = [token, principal].into_iter().chain(extensions.iter().map(String::as_str));
        let texts =
            texts.map(CString::new).collect::<Result<Vec<_>, _>>().or(Err("it has a NUL"))?;
        let (mut pointers, mut problem) =
            (Vec::from_iter(texts.iter().map(|it| it.as_ptr())), [0; 256]);
        let millis = expiry.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
        let Some(Handle(client)) = &*lock(&self.0) else { return Ok(()) };
        // SAFETY: the client is not dropped while the lock is held. librdkafka copies the texts, and ends
        // what it writes to `problem` with a NUL.
        unsafe {
            let code = c::rd_kafka_oauthbearer_set_token(
                *client,
                pointers[0],
                millis as i64,
                pointers[1],
                pointers[2..].as_mut_ptr(),
                extensions.len(),
                problem.as_mut_ptr(),
                problem.len(),
            );
            if code.is_error() {
                Err(CStr::from_ptr(problem.as_ptr()).to_string_lossy().into())
            } else {
                Ok(())
            }
        }
    }

    /// The client reports it as a failed login.
    pub fn set_failure(&self, cause: &str) {
        if let (Some(Handle(client)), Ok(cause)) = (&*lock(&self.0), CString::new(cause)) {
            // SAFETY: as above.
            unsafe { c::rd_kafka_oauthbearer_set_token_failure(*client, cause.as_ptr()) };
        }
    }
}

//! The client of a bucket, which the whole process shares.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use object_store::ObjectStore;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmhost_core::{Diagnostic, Error, Result, lock};

use crate::url::{Cloud, Url};

/// The data in flight is at most so many MiB, and a request counts as one at least. More would
/// make each request so slow on a thin line that it timed out.
const MAX_MIB_IN_FLIGHT: u32 = 32;

pub(crate) trait Client: ObjectStore + MultipartStore + PaginatedListStore {}

impl<T: ObjectStore + MultipartStore + PaginatedListStore> Client for T {}

pub(crate) struct Bucket {
    /// Its URL.
    pub name: String,
    pub cloud: Cloud,
    pub client: Box<dyn Client>,
    pub is_logged_as_down: AtomicBool,
    in_flight: Arc<Semaphore>,
}

impl Bucket {
    /// Makes no request yet.
    pub fn of(url: &Url) -> Result<Arc<Self>, Diagnostic> {
        static ALL: Mutex<BTreeMap<String, Arc<Bucket>>> = Mutex::new(BTreeMap::new());
        let mut all = lock(&ALL);
        if let Some(known) = all.get(url.bucket) {
            return Ok(known.clone());
        }
        let client = client(url)
            .map_err(|cause| Diagnostic::new(format!("cannot use {}: {cause}", url.bucket)))?;
        let bucket = Self {
            name: url.bucket.into(),
            cloud: url.cloud,
            client,
            is_logged_as_down: false.into(),
            in_flight: Semaphore::new(MAX_MIB_IN_FLIGHT as usize).into(),
        };
        Ok(all.entry(url.bucket.into()).or_insert(bucket.into()).clone())
    }

    /// Waits for room to move so many bytes.
    pub async fn admit(&self, bytes: u64) -> Result<OwnedSemaphorePermit> {
        let mib = bytes.div_ceil(1 << 20).clamp(1, MAX_MIB_IN_FLIGHT.into()) as u32;
        let permit = self.in_flight.clone().acquire_many_owned(mib).await;
        permit.map_err(|cause| Error::Internal(cause.to_string()))
    }
}

#[cfg(feature = "clients")]
fn client(url: &Url) -> object_store::Result<Box<dyn Client>> {
    use object_store::RetryConfig;
    use object_store::aws::AmazonS3Builder;
    use object_store::azure::MicrosoftAzureBuilder;
    use object_store::gcp::GoogleCloudStorageBuilder;

    // The library's own retries would hear no signal, and tell nobody of an outage.
    let (once, bucket) = (RetryConfig { max_retries: 0, ..RetryConfig::default() }, url.bucket);
    Ok(match url.cloud {
        Cloud::Amazon => {
            Box::new(AmazonS3Builder::from_env().with_url(bucket).with_retry(once).build()?)
        }
        Cloud::Azure => {
            Box::new(MicrosoftAzureBuilder::from_env().with_url(bucket).with_retry(once).build()?)
        }
        Cloud::Google => Box::new(
            GoogleCloudStorageBuilder::from_env().with_url(bucket).with_retry(once).build()?,
        ),
    })
}

#[cfg(not(feature = "clients"))]
fn client(_: &Url) -> Result<Box<dyn Client>, &'static str> {
    Err("this build lacks the feature `object-stores`")
}

//! S3, Azure and Google Cloud Storage, for code that blocks.
//!
//! - A [`Location`] is an object, or the prefix of some. Its `url` names a `bucket`, whose client
//!   takes credentials and an endpoint from the environment.
//! - Each request is a [`Transfer`], which goes on in the background until someone waits for it. An
//!   [`Upload`] is a stream of them.
//! - `patience` repeats a request for as long as the store is down or throttles it, and `fault` tells
//!   that from a failure that is for good.
//! - [`Rooted`] lends all that to a library which takes an `ObjectStore`.
//!
//! Without the Cargo feature `clients`, every URL is refused.

mod bucket;
mod fault;
mod location;
mod patience;
mod rooted;
mod transfer;
mod upload;
mod url;

pub use crate::location::{Location, Object, Version};
pub use crate::rooted::Rooted;
pub use crate::transfer::{Transfer, runtime};
pub use crate::upload::Upload;
pub use crate::url::{canonical_url, check_url, is_url};

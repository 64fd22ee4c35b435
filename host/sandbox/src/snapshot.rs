//! A copy of a granted folder, in memory.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::{cmp, fs};

use bytes::Bytes;
use rustix::fs::{Mode, OFlags, openat};

use crate::files::{File, Files};
use crate::listing::{Listing, Stamp};

const MAX_BYTES: u64 = 1 << 30;

/// The files of a granted folder as they were at one time. Of two snapshots of a folder, the later
/// is the greater.
#[derive(Clone)]
pub struct Snapshot(Arc<Taken>);

struct Taken {
    number: u64,
    listing: Listing,
    /// Each file once, however many links lead to it.
    contents: HashMap<Stamp, Bytes>,
    files: Files,
}

impl Snapshot {
    /// Reads the files of `listing`, but for those that the `previous` snapshot has already.
    /// `None` if the folder at `path` has changed since it was listed.
    pub(crate) fn take(
        path: &Path,
        listing: Listing,
        previous: Option<&Self>,
    ) -> io::Result<Option<Self>> {
        let contents = read_all(&listing, previous);
        if Listing::of(path)? != listing {
            return Ok(None);
        }
        let contents = contents?;
        for link in &listing.escapes {
            if previous.is_none_or(|previous| !previous.listing().escapes.contains(link)) {
                tracing::warn!("{link:?} leads out of a granted folder, so no plugin sees it");
            }
        }
        let files = listing.entries.iter().map(|(path, entry)| {
            let content = entry.stamp.and_then(|stamp| contents.get(&stamp));
            (path.clone(), File::plain(content.cloned().unwrap_or_default()))
        });
        let (files, number) = (files.collect(), previous.map_or(0, |it| it.0.number + 1));
        Ok(Some(Self(Arc::new(Taken { number, listing, contents, files }))))
    }

    /// What it was taken of.
    pub fn listing(&self) -> &Listing {
        &self.0.listing
    }

    pub(crate) fn files(&self) -> &Files {
        &self.0.files
    }
}

impl PartialEq for Snapshot {
    fn eq(&self, other: &Self) -> bool {
        self.0.number == other.0.number
    }
}

impl PartialOrd for Snapshot {
    fn partial_cmp(&self, other: &Self) -> Option<cmp::Ordering> {
        self.0.number.partial_cmp(&other.0.number)
    }
}

fn read_all(listing: &Listing, previous: Option<&Snapshot>) -> io::Result<HashMap<Stamp, Bytes>> {
    let files = listing.entries.values().filter_map(|entry| Some((entry.stamp?, &entry.real)));
    let files: HashMap<_, _> = files.collect();
    if files.keys().map(|stamp| stamp.size).fold(0, u64::saturating_add) > MAX_BYTES {
        return Err(io::Error::other("its files are over the limit of 1 GiB"));
    }
    let contents = files.into_iter().map(|(stamp, real)| {
        let content = match previous.and_then(|previous| previous.0.contents.get(&stamp)) {
            Some(unchanged) => unchanged.clone(),
            None => read(&listing.root, real, stamp.size)
                .map_err(|cause| io::Error::other(format!("{}: {cause}", real.display())))?,
        };
        Ok((stamp, content))
    });
    contents.collect()
}

/// Follows no link and waits for no pipe, since either may have taken a place since the listing.
fn read(root: &Path, real: &Path, size: u64) -> io::Result<Bytes> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let step = |folder: fs::File, name| openat(folder, name, flags, Mode::empty()).map(Into::into);
    let file: fs::File = real.iter().try_fold(fs::File::open(root)?, step)?;
    let mut content = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut content)?;
    Ok(content.into())
}

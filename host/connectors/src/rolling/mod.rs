//! Makes files of a useful size from the rows of many batches, for the sinks of files and of Delta.
//!
//! Each partition has a draft, which is durable with every commit. Parquet reaches it by way of
//! `row_groups`. When the `policy` says so the draft is closed, and a thread of the pool makes the file
//! while the batch goes on. The files of a rebuild are made `aside`.

mod aside;
mod part;
pub mod policy;
mod row_groups;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::mem::take;
use std::path::{Path, PathBuf};

use wasmhost_core::connector::{CommitId, Held};
use wasmhost_core::drafts::{Draft, Drafts};
use wasmhost_core::pool::{Pool, Task};
use wasmhost_core::{Error, Result, disk};
use wasmhost_formats::{Compression, parquet};
use wasmhost_objects::Transfer;

pub use self::aside::Aside;
#[cfg(any(feature = "delta", feature = "postgres"))]
pub use self::part::size_of;
pub use self::part::{FilePart, Routes};
use self::policy::Policy;
use self::row_groups::{Frame, RowGroups};
use crate::store::{Store, Written};

/// What the files of a sink are like.
#[derive(Clone)]
pub struct Files {
    pub policy: Policy,
    /// How their names end.
    pub suffix: String,
    /// What each begins with, if they are text.
    pub header: Vec<u8>,
    pub parquet: Option<parquet::Writer>,
    /// Each batch gives all rows anew.
    pub is_complete: bool,
}

/// Where a file goes when it is made.
pub enum Placement {
    /// Beside its draft. Plain text is a file as it stands.
    InPlace,
    /// Under a name of no meaning.
    Staged(Store),
    /// In its partition's folders.
    #[cfg_attr(not(feature = "delta"), expect(dead_code))]
    Final(Store),
}

/// A file that is made, and is not published yet.
pub struct Made {
    /// Where it is, within its placement.
    pub name: String,
    /// Its partition's folders, and a name that sorts in the order of the rows.
    pub target: String,
    pub size: u64,
    pub crc: u32,
}

pub struct Roller {
    files: Files,
    placement: Placement,
    drafts: Drafts,
    row_groups: Option<RowGroups>,
    pool: Pool,
    /// Two copies of a job may each make a file of the same draft, with other rows at its end.
    run: String,
    /// Whether this batch has written anything, and how many files it has ended.
    has_rows: bool,
    ended: usize,
    making: VecDeque<(Draft, String, Task<Result<Written>>)>,
    made: Vec<Made>,
    uploads: Vec<Transfer<()>>,
}

/// What [`Made::target`] has between its folders and its suffix, for a batch's file of this `number`.
fn stem(batch: &CommitId, number: usize) -> String {
    if number == 0 { format!("part-{batch}") } else { format!("part-{batch}_{number:07}") }
}

/// The most bytes that the name of a file has before its suffix.
pub fn longest_stem() -> usize {
    stem(&CommitId::new(0), 1).len()
}

/// The same under [`Placement::Final`].
#[cfg(feature = "delta")]
pub fn longest_final_stem() -> usize {
    longest_stem() + 1 + CommitId::new(0).id.len()
}

/// Whether a file is named as those of a roller are.
pub fn is_rolled(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let digits = name.strip_prefix("part-").and_then(|it| it.split('-').next());
    digits.is_some_and(|it| it.len() == 10 && it.parse::<u64>().is_ok())
}

impl Roller {
    /// Its drafts go in `folder`. It touches nothing yet.
    pub fn new(files: Files, folder: PathBuf, placement: Placement, pool: &Pool) -> Self {
        let mut drafts = Drafts::new(folder, files.policy.interval);
        drafts.are_final = is_final(&files, &placement, &files.suffix);
        let row_groups =
            files.parquet.clone().map(|it| RowGroups::new(it, pool, files.policy.size));
        Self {
            files,
            placement,
            drafts,
            row_groups,
            pool: pool.clone(),
            run: CommitId::new(0).id,
            has_rows: false,
            ended: 0,
            making: VecDeque::new(),
            made: Vec::new(),
            uploads: Vec::new(),
        }
    }

    /// The one that a sink has made in `open`.
    pub fn opened(roller: &mut Option<Self>) -> Result<&mut Self> {
        roller.as_mut().ok_or_else(|| Error::Internal("a sink is not open".into()))
    }

    pub fn resume(&mut self, held: Option<&str>) -> Result<()> {
        held.map_or(Ok(()), |note| self.drafts.resume(note))
    }

    pub fn discard(&mut self) -> Result<()> {
        self.drafts.discard()
    }

    pub fn write(&mut self, batch: &CommitId, part: FilePart) -> Result<()> {
        if !std::mem::replace(&mut self.has_rows, true) && self.files.is_complete {
            self.drafts.close_all().into_iter().try_for_each(|old| self.drafts.retire(old))?;
        }
        match (part, &mut self.row_groups) {
            (FilePart::Text(route, text), _) => self.append(batch, &route, &text),
            (FilePart::Rows(rows, routes), Some(row_groups)) => {
                row_groups.add(rows, routes)?;
                self.append_frames(batch, self.pool.size())
            }
            (FilePart::Rows(..), None) => {
                Err(Error::Internal("a sink of text was given rows".into()))
            }
        }
    }

    /// Has the next rows of a partition of Parquet go to another file.
    #[cfg(feature = "delta")]
    pub fn end_file(&mut self, batch: &CommitId, route: &str) -> Result<()> {
        self.row_groups.iter_mut().try_for_each(|it| it.end_file(route))?;
        self.append_frames(batch, self.pool.size())
    }

    /// Takes in the frames that are under way, but for the last `left`.
    fn append_frames(&mut self, batch: &CommitId, left: usize) -> Result<()> {
        while let Some(row_groups) = &mut self.row_groups
            && let Some(Frame { route, content, ends_file }) = row_groups.next_frame(left)?
        {
            if !content.is_empty() {
                self.append(batch, &route, &content)?;
            }
            if ends_file {
                self.close(&route)?;
            }
        }
        Ok(())
    }

    fn append(&mut self, batch: &CommitId, route: &str, bytes: &[u8]) -> Result<()> {
        let Files { policy, suffix, header, .. } = &self.files;
        let target = || format!("{route}{}{suffix}", stem(batch, self.ended));
        if !self.drafts.has(route) && !header.is_empty() {
            self.drafts.append(batch, route, target, header)?;
        }
        let length = self.drafts.append(batch, route, target, bytes)?;
        if length >= policy.size { self.close(route) } else { Ok(()) }
    }

    fn close(&mut self, route: &str) -> Result<()> {
        let Some(draft) = self.drafts.close(route) else { return Ok(()) };
        self.ended += 1;
        self.make(draft, true)
    }

    /// Begins to make the file of a closed draft.
    fn make(&mut self, draft: Draft, has_company: bool) -> Result<()> {
        let path = self.drafts.folder().join(&draft.name);
        if is_final(&self.files, &self.placement, &draft.target) {
            let (size, crc) = (draft.size(), draft.crc());
            self.made.push(Made { name: draft.name, target: draft.target, size, crc });
            return Ok(());
        }
        let staged = || format!("{}-{}.tmp", draft.name, self.run);
        let (store, name) = match &self.placement {
            Placement::InPlace => (Store::Folder(self.drafts.folder().into()), staged()),
            Placement::Staged(store) => (store.clone(), staged()),
            Placement::Final(store) => {
                let stem = draft.target.strip_suffix(&self.files.suffix).unwrap_or(&draft.target);
                (store.clone(), format!("{stem}-{}{}", self.run, self.files.suffix))
            }
        };
        // An earlier run may have begun the draft, under another `compression`.
        let (parquet, compression) =
            (self.files.parquet.clone(), Compression::of(draft.target.as_ref()));
        let pool = self.pool.clone();
        let fill = move |mut file: &mut (dyn Write + Send)| {
            let mut draft = BufReader::with_capacity(256 << 10, File::open(path)?);
            match (parquet, compression) {
                (Some(parquet), _) => parquet.finish(draft, file, &pool),
                (_, Some(compression)) => compression.compress(draft, file),
                (None, None) => io::copy(&mut draft, &mut file).map(drop),
            }
        };
        let own_name = name.clone();
        let task = self.pool.spawn(has_company, move || store.write(&own_name, fill));
        self.making.push_back((draft, name, task));
        self.await_files(self.pool.size())
    }

    /// Waits for the files that are being made, but for the last `left`.
    fn await_files(&mut self, left: usize) -> Result<()> {
        while self.making.len() > left
            && let Some((draft, name, task)) = self.making.pop_front()
        {
            let Written { size, crc, upload } = task.wait()?;
            self.uploads.extend(upload);
            self.made.push(Made { name, target: draft.target.clone(), size, crc });
            self.drafts.retire(draft)?;
        }
        Ok(())
    }

    /// Ends the batch. Gives the files that are to be published, and makes the other rows durable.
    pub fn stage(&mut self, batch: &CommitId) -> Result<Vec<Made>> {
        self.row_groups.iter_mut().try_for_each(RowGroups::flush_all)?;
        self.append_frames(batch, 0)?;
        // The files of a complete table are published together.
        if self.files.is_complete && self.ended > 0 {
            self.drafts.hurry();
        }
        let due = self.drafts.close_if_due();
        let are_several = due.len() > 1;
        due.into_iter().try_for_each(|draft| self.make(draft, are_several))?;
        self.await_files(0)?;
        self.uploads.drain(..).try_for_each(Transfer::wait)?;
        self.drafts.sync()?;
        (self.has_rows, self.ended) = (false, 0);
        Ok(take(&mut self.made))
    }

    /// Removes the local files of a batch that will not be staged. The next start does any that are left.
    pub fn abandon(&mut self) {
        _ = self.await_files(0);
        let folder = match &self.placement {
            Placement::InPlace => self.drafts.folder().to_owned(),
            Placement::Staged(Store::Folder(folder)) | Placement::Final(Store::Folder(folder)) => {
                folder.clone()
            }
            _ => return,
        };
        self.made.drain(..).for_each(|file| _ = disk::remove(&folder.join(file.name)));
        self.drafts.close_all().into_iter().for_each(|draft| _ = self.drafts.retire(draft));
    }

    pub fn held(&self) -> Result<Option<Held>> {
        self.drafts.held()
    }

    pub fn roll(&mut self) {
        self.drafts.hurry();
    }

    /// What was staged has been committed.
    pub fn committed(&mut self) -> Result<()> {
        self.drafts.remove_retired()
    }
}

/// Whether the draft of a file whose name ends like `name` is that file.
fn is_final(files: &Files, placement: &Placement, name: &str) -> bool {
    let is_compressed = Compression::of(format!("_{name}").as_ref()).is_some();
    matches!(placement, Placement::InPlace) && files.parquet.is_none() && !is_compressed
}

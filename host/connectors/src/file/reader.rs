//! Opens a file at the place where its reading left off, and takes its chunks.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use wasmhost_engine::connector::Chunk;

use super::content::{Content, Listed, each_part};
use super::input::Input;
use super::listing::{Found, Stamp, extension, format_of};
use crate::format::parquet::{self, Footer};
use crate::format::{Cursor, Cut, Layout, Packing, Splitter, Syntax, Trouble};

/// Files that would read as garbage, by their extensions.
const UNSUPPORTED: [&str; 14] = [
    "bz2", "xz", "zip", "7z", "tar", "tgz", "snappy", "lz4", "deflate", "avro", "orc", "xlsx",
    "xls", "ods",
];

/// Why a file of this name is never read, if it is not.
pub fn unsupported(path: &Path) -> Option<String> {
    let found = extension(path).filter(|it| UNSUPPORTED.contains(&it.as_str()));
    found.map(|extension| format!(".{extension} files are not supported"))
}

/// A file that is being read.
pub struct Reader {
    pub file: Found,
    /// Its writer has finished, so its end is also the end of a record.
    settled: bool,
    records: Records,
}

enum Records {
    /// The file shares its offset with the one that is being read.
    Text(Arc<Layout>, Splitter<Content>, File),
    Parquet(parquet::Reader),
}

impl Reader {
    /// `None` once all of the file is taken.
    pub fn next_chunk(&mut self) -> Result<Option<Box<dyn Chunk>>, Trouble> {
        let Self { file, settled, records } = self;
        let check_unchanged = || match Stamp::of(&file.path.metadata()?).looks_like(file.stamp) {
            true => Ok(()),
            false => Err(Trouble::Changed),
        };
        let (layout, splitter) = match records {
            Records::Text(layout, splitter, _) => (layout, splitter),
            Records::Parquet(rows) => {
                let filled = rows.fill();
                return check_unchanged().and(filled).map(|()| rows.take());
            }
        };
        let cut = match splitter.cut(false)? {
            Cut::Unended if *settled => check_unchanged().and_then(|()| Ok(splitter.cut(true)?))?,
            cut => cut,
        };
        match cut {
            Cut::Block(block) => {
                splitter.cursor.has_lost |= layout.loses_some(&block);
                Ok(Some(layout.chunk(block)))
            }
            Cut::Drained => Ok(None),
            Cut::Unended => Err(Trouble::Incomplete),
            Cut::Stuck(cause) => Err(Trouble::Refused(cause)),
        }
    }

    /// About how much of the file, as it is stored, is still to be taken.
    pub fn unread_bytes(&self) -> u64 {
        let size = self.file.stamp.size;
        match &self.records {
            Records::Text(.., stored) => size.saturating_sub(rustix::fs::tell(stored).unwrap_or(0)),
            Records::Parquet(rows) => (size as f64 * rows.unread_share()) as u64,
        }
    }

    pub fn cursor(&self) -> &Cursor {
        match &self.records {
            Records::Text(_, splitter, _) => &splitter.cursor,
            Records::Parquet(rows) => &rows.cursor,
        }
    }
}

impl Input {
    /// The place before a file's first byte.
    pub fn beginning(&self) -> Cursor {
        Cursor { encoding: self.format.encoding, ..Cursor::default() }
    }

    /// Opens a file to read on from `cursor`. `settled` says that its writer has finished.
    pub fn open(&self, file: &Found, cursor: Cursor, settled: bool) -> Result<Reader, Trouble> {
        let records = match self.format.syntax {
            Syntax::Parquet { most_depth } => {
                let footer = Footer::read(File::open(&file.path)?, most_depth);
                self.open_parquet(file, cursor, footer.map_err(|it| it.if_settled(settled))?)?
            }
            _ => self.open_text(file, cursor, settled)?,
        };
        Ok(Reader { file: file.clone(), settled, records })
    }

    fn open_text(&self, file: &Found, cursor: Cursor, settled: bool) -> Result<Records, Trouble> {
        self.check_name(file)?;
        let origin = self.origin(file).map_err(Trouble::Refused)?;
        if let Some(packing) = Packing::of(&file.path) {
            let verified = packing.verify(Listed::open(file, 0)?, self.most_ratio);
            verified.map_err(|trouble| trouble.if_settled(settled))?;
        }
        let head = self.head(file, cursor.encoding)?;
        let (layout, start) =
            self.format.layout(origin, &head, settled, cursor.encoding.is_some())?;
        let stored = File::open(&file.path)?;
        let text = self.content_in(&stored, file, cursor.encoding, cursor.taken.length)?;
        let mut splitter = Splitter::new(text, cursor, layout.framing, layout.most_record_bytes);
        splitter.pass_header(start)?;
        Ok(Records::Text(Arc::new(layout), splitter, stored))
    }

    fn open_parquet(
        &self,
        file: &Found,
        mut at: Cursor,
        footer: Footer,
    ) -> Result<Records, Trouble> {
        let origin = self.origin(file).map_err(Trouble::Refused)?;
        // No part of the file stands for the rows that are read, so it is known again by all of it.
        each_part(Listed::open(file, at.taken.length)?, |bytes| at.pass(bytes))?;
        let most_bytes = self.format.most_record_bytes;
        parquet::Reader::new(footer, origin, at, most_bytes, self.most_ratio).map(Records::Parquet)
    }

    /// Reads a file from its beginning for nothing, until its cursor is `far_enough` or it ends.
    pub fn skim(
        &self,
        file: &Found,
        settled: bool,
        far_enough: impl Fn(&Cursor) -> bool,
    ) -> Result<Cursor, Trouble> {
        let mut reader = self.open(file, self.beginning(), settled)?;
        while !far_enough(reader.cursor()) && reader.next_chunk()?.is_some() {}
        Ok(reader.cursor().clone())
    }

    /// The checksum of a file's first record, if it has one that can be found.
    pub fn first_record(&self, file: &Found, settled: bool) -> Option<u32> {
        self.skim(file, settled, |cursor| cursor.first.is_some()).ok()?.first
    }

    /// Refuses a file whose name says that it is not the text that we would take it for.
    pub(super) fn check_name(&self, file: &Found) -> Result<(), Trouble> {
        Err(Trouble::Refused(match (format_of(&file.path), unsupported(&file.path)) {
            (_, Some(cause)) => cause,
            (format @ ("csv" | "parquet"), _) if self.is_text_by_guess => format!(
                "it is named as {format}, but the oldest file here was not when the job began; \
                 pass --option format={format} or format=text"
            ),
            ("parquet", _) => "it is Parquet, which needs a source of its own".into(),
            _ => return Ok(()),
        }))
    }
}

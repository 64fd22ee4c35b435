//! Opens a file at the place where its reading left off, and takes its chunks.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use encoding_rs::Encoding;
use wasmhost_engine::connector::Chunk;

use super::input::Input;
use super::listing::{Found, Stamp, extension, format_of};
use crate::format::parquet::{self, Footer};
use crate::format::{Cursor, Cut, Layout, Packing, Splitter, Syntax, Trouble, decode};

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

/// The content of a file from some place on.
type Content = Box<dyn Read + Send>;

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

    pub(super) fn head(
        &self,
        file: &Found,
        encoding: Option<&'static Encoding>,
    ) -> Result<Vec<u8>, Trouble> {
        let (content, mut head) = (self.content(file, encoding, 0)?, Vec::new());
        content.take(self.format.head_bytes() as u64).read_to_end(&mut head)?;
        Ok(head)
    }

    /// What a [`Cursor`] counts, from `offset` on: text as UTF-8, and Parquet as it is.
    pub(super) fn content(
        &self,
        file: &Found,
        encoding: Option<&'static Encoding>,
        offset: u64,
    ) -> io::Result<Content> {
        self.content_in(&File::open(&file.path)?, file, encoding, offset)
    }

    fn content_in(
        &self,
        opened: &File,
        file: &Found,
        encoding: Option<&'static Encoding>,
        offset: u64,
    ) -> io::Result<Content> {
        let from = |offset| Listed::at(opened.try_clone()?, file, offset);
        let stored: Content = match Packing::of(&file.path) {
            _ if self.is_parquet() => return Ok(Box::new(from(offset)?)),
            Some(packing) => packing.unpack(from(0)?)?,
            None => {
                let mut start = Vec::new();
                from(0)?.take(3).read_to_end(&mut start)?;
                let (marked, skip) = Encoding::for_bom(&start).unwrap_or((encoding_rs::UTF_8, 0));
                // Only text that is stored as it is read has offsets to seek to.
                if encoding.is_none() && marked == encoding_rs::UTF_8 {
                    return Ok(Box::new(from(offset + skip as u64)?));
                }
                Box::new(from(0)?)
            }
        };
        let mut text = decode(stored, encoding);
        io::copy(&mut (&mut text).take(offset), &mut io::sink())?;
        Ok(Box::new(text))
    }
}

/// A file that reads only for as long as it is the one that was listed, or has grown from it.
struct Listed(File, Stamp);

impl Listed {
    /// From `offset` on, as far as it went when it was listed.
    fn open(found: &Found, offset: u64) -> io::Result<io::Take<Self>> {
        Self::at(File::open(&found.path)?, found, offset)
    }

    fn at(mut file: File, found: &Found, offset: u64) -> io::Result<io::Take<Self>> {
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self(file, found.stamp).take(found.stamp.size.saturating_sub(offset)))
    }
}

impl Read for Listed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, listed) = self;
        let (length, now) = (file.read(buffer)?, Stamp::of(&file.metadata()?));
        let has_grown = now.identity == listed.identity && now.size > listed.size;
        if has_grown || now.looks_like(*listed) {
            Ok(length)
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }
}

/// Shows `visit` all of `content`, a part at a time.
pub fn each_part(content: impl Read, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
    let mut content = BufReader::with_capacity(64 << 10, content);
    while let bytes @ [_, ..] = content.fill_buf()? {
        visit(bytes);
        let length = bytes.len();
        content.consume(length);
    }
    Ok(())
}

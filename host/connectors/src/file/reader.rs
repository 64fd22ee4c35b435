//! Opens a file at the place where its reading left off, and takes its chunks.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::Schema;
use wasmhost_core::Result;
use wasmhost_core::connector::{Chunk, Peek};
use wasmhost_core::format::Format;
use wasmhost_formats::avro::{self, Container};
use wasmhost_formats::parquet::{self, Footer};
use wasmhost_formats::{
    AVRO, Cursor, Cut, Finality, Layout, RecordOrigin, Remarks, Splitter, Syntax, TextChunk, Told,
    Trouble, missing_from, strings,
};

use super::content::{Content, Listed, Opened, each_part};
use super::hive;
use super::input::Input;
use super::listing::{Found, extension, format_of};
use super::position::Position;

/// Files that would read as garbage, by their extensions.
const UNSUPPORTED: [&str; 13] = [
    "bz2", "xz", "zip", "7z", "tar", "tgz", "snappy", "lz4", "deflate", "orc", "xlsx", "xls", "ods",
];

/// Why a file of this name is never read, if it is not.
pub fn unsupported(path: &Path) -> Option<String> {
    let found = extension(path).filter(|it| UNSUPPORTED.contains(&it.as_str()));
    found.map(|extension| format!(".{extension} files are not supported"))
}

/// A file that is being read.
pub struct Reader {
    pub file: Found,
    finality: Finality,
    pub remarks: Remarks,
    records: Records,
}

enum Records {
    /// The file shares its offset with the one that is being read.
    Text(Arc<Layout>, Box<Splitter<Content>>, File),
    Parquet(parquet::Reader),
    Avro(avro::Reader),
}

impl Reader {
    /// `None` once all of the file is taken.
    pub fn next_chunk(&mut self) -> Result<Option<Box<dyn Chunk>>, Trouble> {
        let Self { file, finality, records, .. } = self;
        let check_unchanged = || match file.is_unchanged() {
            true => Ok(()),
            false => Err(Trouble::Changed),
        };
        let (layout, splitter) = match records {
            Records::Text(layout, splitter, _) => (layout, splitter),
            Records::Parquet(rows) => {
                let filled = rows.fill();
                return check_unchanged().and(filled).map(|()| rows.take());
            }
            Records::Avro(records) => {
                let filled = records.fill();
                return check_unchanged().and(filled).map(|()| records.take());
            }
        };
        let cut = match splitter.cut(false)? {
            Cut::Unended if *finality == Finality::Final => {
                check_unchanged().and_then(|()| Ok(splitter.cut(true)?))?
            }
            cut => cut,
        };
        match cut {
            Cut::Block(block) => {
                let chunk = TextChunk::new(layout.clone(), block);
                splitter.cursor.has_lost |= chunk.loses_some();
                Ok(Some(Box::new(chunk)))
            }
            Cut::Drained => Ok(None),
            Cut::Unended => Err(Trouble::Incomplete),
            Cut::Stuck(cause) => Err(Trouble::Refused(cause)),
        }
    }

    /// Whether it is known that all of the file is taken.
    pub fn is_drained(&self) -> bool {
        match &self.records {
            Records::Text(_, splitter, _) => splitter.is_drained(),
            Records::Parquet(rows) => rows.unread_share() == 0.0,
            Records::Avro(records) => records.unread_share() == 0.0,
        }
    }

    /// About how much of the file, as it is stored, is still to be taken.
    pub fn unread_bytes(&self) -> u64 {
        let size = self.file.stamp.size;
        match &self.records {
            Records::Text(.., stored) => size.saturating_sub(rustix::fs::tell(stored).unwrap_or(0)),
            Records::Parquet(rows) => (size as f64 * rows.unread_share()) as u64,
            Records::Avro(records) => (size as f64 * records.unread_share()) as u64,
        }
    }

    pub fn cursor(&self) -> &Cursor {
        match &self.records {
            Records::Text(_, splitter, _) => &splitter.cursor,
            Records::Parquet(rows) => &rows.cursor,
            Records::Avro(records) => &records.cursor,
        }
    }
}

impl Input {
    /// The place before a file's first byte.
    pub fn beginning(&self) -> Cursor {
        Cursor { encoding: self.format.encoding, ..Cursor::default() }
    }

    /// Opens a file to read on from `cursor`.
    pub fn open(
        &self,
        file: &Found,
        cursor: Cursor,
        finality: Finality,
    ) -> Result<Reader, Trouble> {
        self.open_up_to(file, cursor, finality, u64::MAX)
    }

    /// The same, as if its text ended after so many bytes.
    pub fn open_up_to(
        &self,
        file: &Found,
        cursor: Cursor,
        finality: Finality,
        end: u64,
    ) -> Result<Reader, Trouble> {
        let unless_open = |trouble: Trouble| trouble.if_settled(finality >= Finality::Settled);
        let (max_bytes, max_ratio) = (self.format.max_record_bytes, self.max_ratio);
        let (records, remarks) = match self.format.syntax {
            Syntax::Parquet { max_depth } => {
                let footer =
                    Footer::read(Opened(self.files.open(file)?), max_depth).map_err(unless_open)?;
                let (remarks, (origin, at)) =
                    (self.remarks_on(&footer.columns()), self.pass_all(file, cursor)?);
                (
                    Records::Parquet(parquet::Reader::new(
                        footer,
                        origin,
                        at,
                        self.demand.get(),
                        max_bytes,
                        max_ratio,
                    )?),
                    remarks,
                )
            }
            Syntax::Avro => {
                let whole = Container::read(Opened(self.files.open(file)?)).map_err(unless_open)?;
                let remarks = whole.columns().map(|it| self.remarks_on(&it)).unwrap_or_default();
                let (origin, at) = self.pass_all(file, cursor)?;
                (
                    Records::Avro(avro::Reader::new(whole, origin, at, max_bytes, max_ratio)?),
                    remarks,
                )
            }
            _ => self.open_text(file, cursor, finality, end)?,
        };
        Ok(Reader { file: file.clone(), finality, remarks, records })
    }

    /// Logs what is not read of a file, or not as it stands.
    pub fn remark_on(&self, Reader { file, remarks, .. }: &Reader, told: &mut Told) {
        let name = file.path.display().to_string();
        remarks.log(&name, self.is_inferred, told);
        self.unread.note(&remarks.others);
        let keys = hive::values(&file.relative).into_iter().map(|(key, _)| key);
        let others = missing_from(self.schema.fields(), strings(keys).fields());
        Remarks { others, ..Remarks::default() }.log(&name, self.is_inferred, told);
    }

    fn open_text(
        &self,
        file: &Found,
        cursor: Cursor,
        finality: Finality,
        end: u64,
    ) -> Result<(Records, Remarks), Trouble> {
        if !self.is_binary_file() {
            self.check_name(file)?;
        }
        if self.format.syntax.is_whole() && finality < Finality::Final {
            return Err(Trouble::Incomplete);
        }
        let origin = self.origin(file).map_err(Trouble::Refused)?;
        if let Some(compression) = self.compression(file) {
            let verified =
                compression.verify(Listed::at(self.files.open(file)?, file, 0)?, self.max_ratio);
            verified.map_err(|trouble| trouble.if_settled(finality >= Finality::Settled))?;
        }
        // From here on a file that is overwritten is noticed, so its head is read after this.
        let (stored, behind) = (self.files.open(file)?, cursor.tail.len() as u64);
        let mut text =
            self.content_in(&stored, file, cursor.encoding, cursor.taken.length - behind)?;
        let mut tail = Vec::new();
        (&mut text).take(behind).read_to_end(&mut tail)?;
        if tail != cursor.tail {
            return Err(Trouble::Changed);
        }
        let head = self.head(file, cursor.encoding)?;
        let mut layout = self.format.layout(origin, &head, finality, cursor.encoding.is_some())?;
        if cursor.first.is_some() && layout.start as u64 > cursor.taken.length {
            return Err(Trouble::Refused(
                "it has another header, below records that were read".into(),
            ));
        }
        let text: Content = Box::new(text.take(end.saturating_sub(cursor.taken.length)));
        let mut splitter = Splitter::new(text, cursor, layout.cutting);
        splitter.pass_header(layout.start)?;
        let remarks = std::mem::take(&mut layout.remarks);
        Ok((Records::Text(Arc::new(layout), splitter.into(), stored), remarks))
    }

    fn remarks_on(&self, stored: &Schema) -> Remarks {
        Remarks {
            others: missing_from(self.schema.fields(), stored.fields()),
            ..Remarks::default()
        }
    }

    /// No part of a container stands for the rows that are read, so it is known again by all of it.
    fn pass_all(&self, file: &Found, mut at: Cursor) -> Result<(RecordOrigin, Cursor), Trouble> {
        let origin = self.origin(file).map_err(Trouble::Refused)?;
        each_part(Listed::at(self.files.open(file)?, file, at.taken.length)?, |bytes| {
            at.pass(bytes)
        })?;
        Ok((origin, at))
    }

    /// Reads a file from its beginning for nothing, until its cursor is `far_enough` or it ends.
    pub fn skim(
        &self,
        file: &Found,
        finality: Finality,
        far_enough: impl Fn(&Cursor) -> bool,
    ) -> Result<Cursor, Trouble> {
        let mut reader = self.open(file, self.beginning(), finality)?;
        while !far_enough(reader.cursor()) && reader.next_chunk()?.is_some() {}
        Ok(reader.cursor().clone())
    }

    /// Shows `visit` the records of a file that follow its position `at`. One that gives trouble is passed
    /// over, and so is an object that is not downloaded yet.
    pub fn peek(&self, file: &Found, at: &Position, finality: Finality, visit: Peek) -> Result<()> {
        if !self.files.is_at_hand(file) {
            return Ok(());
        }
        let first =
            at.cursor(file, self).and_then(|it| self.open(file, it, finality)?.next_chunk());
        first.ok().flatten().map_or(Ok(()), |chunk| visit(file.split(), &*chunk))
    }

    /// The checksum of a file's first record, if it has one that can be found.
    pub fn first_record(&self, file: &Found, finality: Finality) -> Option<u32> {
        self.skim(file, finality, |cursor| cursor.first.is_some()).ok()?.first
    }

    /// Refuses a file whose name says that it is not the text that we would take it for.
    pub(super) fn check_name(&self, file: &Found) -> Result<(), Trouble> {
        let named = format_of(&file.path).map(|format| (format.name(), format.abilities()));
        Err(Trouble::Refused(match (named, unsupported(&file.path)) {
            (_, Some(cause)) => cause,
            (Some((format, _)), _) if self.is_text_by_guess => format!(
                "it is named as {format}, but the oldest file here was not when the job began; \
                 pass --option format={format} or format=text"
            ),
            (Some((format, abilities)), _) if abilities.is_binary => {
                let format = if format == AVRO.name() { "Avro" } else { "Parquet" };
                format!("it is {format}, which needs a source of its own")
            }
            _ => return Ok(()),
        }))
    }
}

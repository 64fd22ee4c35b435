//! The bytes of a file as it was listed: unpacked, and as UTF-8.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use encoding_rs::Encoding;

use super::input::Input;
use super::listing::{Found, Stamp};
use crate::format::{Packing, Trouble, decode};

/// The content of a file from some place on.
pub type Content = Box<dyn Read + Send>;

impl Input {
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

    pub(super) fn content_in(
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
pub struct Listed(File, Stamp);

impl Listed {
    /// From `offset` on, as far as it went when it was listed.
    pub fn open(found: &Found, offset: u64) -> io::Result<io::Take<Self>> {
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
            // `Trouble` takes this for a file that has changed.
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

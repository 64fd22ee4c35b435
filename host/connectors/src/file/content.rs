//! The bytes of a file as it was listed: decompressed, and as UTF-8.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use encoding_rs::Encoding;
use wasmhost_core::checksum::Checksum;
use wasmhost_formats::{RandomAccess, TAIL_BYTES, Trouble, decode};

use super::input::Input;
use super::listing::Found;
use super::stamp::Stamp;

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

    /// What a cursor counts, from `offset` on: text as UTF-8, and any other file as it is.
    pub(super) fn content(
        &self,
        file: &Found,
        encoding: Option<&'static Encoding>,
        offset: u64,
    ) -> io::Result<Content> {
        self.content_in(&self.files.open(file)?, file, encoding, offset)
    }

    pub(super) fn content_in(
        &self,
        opened: &File,
        file: &Found,
        encoding: Option<&'static Encoding>,
        offset: u64,
    ) -> io::Result<Content> {
        let from = |offset| Listed::at(opened.try_clone()?, file, offset);
        let stored: Content = match self.compression(file) {
            _ if self.format.syntax.is_container() || self.is_binary_file() => {
                return Ok(Box::new(from(offset)?));
            }
            Some(compression) => compression.decompress(from(0)?)?,
            None => {
                let mut start = Vec::new();
                let mut stored = opened;
                stored.rewind().and_then(|()| stored.take(3).read_to_end(&mut start))?;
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

/// A file for a format that reads it in any order.
pub struct Opened(pub File);

impl RandomAccess for Opened {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }
}

/// A file that reads only for as long as it is the one that was listed, or has grown from it. A
/// larger file that was written over it has not.
pub struct Listed {
    file: File,
    /// As it was when it was last found to be the same. `None` for the copy of an object.
    stamp: Option<Stamp>,
    listed_size: u64,
    offset: u64,
    /// Its first bytes, and those before `offset`.
    first: Checksum,
    last: Checksum,
}

impl Listed {
    /// From `offset` on, as far as it went when it was listed.
    pub fn at(mut file: File, found: &Found, offset: u64) -> io::Result<io::Take<Self>> {
        let (stamp, max) = (found.stamp, TAIL_BYTES as u64);
        let first = checksum_at(&file, 0, stamp.size.min(max))?;
        let last = checksum_at(&file, offset.saturating_sub(max), offset.min(max))?;
        file.seek(SeekFrom::Start(offset))?;
        let watched = found.object.is_none().then_some(stamp);
        let listed = Self { file, stamp: watched, listed_size: stamp.size, offset, first, last };
        Ok(listed.take(stamp.size.saturating_sub(offset)))
    }

    fn has_grown(&self, stamp: Stamp, now: Stamp) -> io::Result<bool> {
        let Self { file, listed_size, offset, first, last, .. } = self;
        Ok(now.identity == stamp.identity
            && now.size > *listed_size
            && checksum_at(file, 0, first.length)? == *first
            && checksum_at(file, offset - last.length, last.length)? == *last)
    }
}

impl Read for Listed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(stamp) = self.stamp else { return self.file.read(buffer) };
        let (length, now) = (self.file.read(buffer)?, Stamp::of(&self.file.metadata()?));
        if !now.looks_like(stamp) && !self.has_grown(stamp, now)? {
            // `Trouble` takes this for a file that has changed.
            return Err(io::ErrorKind::NotFound.into());
        }
        if length > 0 {
            self.last = Checksum::default().and(&buffer[length.saturating_sub(TAIL_BYTES)..length]);
        }
        (self.stamp, self.offset) = (Some(now), self.offset + length as u64);
        Ok(length)
    }
}

/// Of up to `length` bytes, which is at most [`TAIL_BYTES`].
fn checksum_at(file: &File, offset: u64, length: u64) -> io::Result<Checksum> {
    let mut bytes = [0; TAIL_BYTES];
    let length = if length > 0 { file.read_at(&mut bytes[..length as usize], offset)? } else { 0 };
    Ok(Checksum::default().and(&bytes[..length]))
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

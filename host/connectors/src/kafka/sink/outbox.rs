//! The messages of a batch, kept in the checkpoint from its staging until they are published.
//!
//! librdkafka cannot resume a transaction after a crash, so they must be there to send again.
//!
//! The layout is part of the checkpoint's format. A message is its length, its partition (-1 for
//! any), its timestamp in milliseconds (0 for now), then as fields its topic, key and value, and a
//! name and a value for each header. A field is its length (-1 for NULL), then its bytes. Numbers
//! are little-endian, of 32 bits but for the timestamp's 64.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// Messages in the stored layout, ready to be added to an outbox.
pub type Messages = Vec<u8>;

#[derive(Debug, Default, PartialEq)]
pub struct Message<'a> {
    pub topic: &'a str,
    pub partition: Option<i32>,
    pub timestamp_ms: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<(&'a str, Option<&'a [u8]>)>,
}

impl<'a> Message<'a> {
    /// The bytes that count towards a broker's limit, but for a small overhead.
    pub fn size(&self) -> usize {
        let length = |part: Option<&[u8]>| part.map_or(0, <[u8]>::len);
        let headers = self.headers.iter().map(|(name, value)| name.len() + length(*value));
        length(self.key) + length(self.value) + headers.sum::<usize>()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&[0; 4]);
        out.extend_from_slice(&self.partition.unwrap_or(-1).to_le_bytes());
        out.extend_from_slice(&self.timestamp_ms.unwrap_or(0).to_le_bytes());
        let headers = self.headers.iter().flat_map(|(name, value)| [Some(name.as_bytes()), *value]);
        for field in [Some(self.topic.as_bytes()), self.key, self.value].into_iter().chain(headers)
        {
            out.extend_from_slice(&field.map_or(-1, |bytes| bytes.len() as i32).to_le_bytes());
            out.extend_from_slice(field.unwrap_or_default());
        }
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }

    fn parse(mut rest: &'a [u8]) -> Option<Self> {
        let partition =
            Some(i32::from_le_bytes(number(&mut rest)?)).filter(|partition| *partition >= 0);
        let timestamp_ms =
            Some(i64::from_le_bytes(number(&mut rest)?)).filter(|millis| *millis != 0);
        let (topic, key, value) = (text(&mut rest)?, field(&mut rest)?, field(&mut rest)?);
        let mut headers = Vec::new();
        while !rest.is_empty() {
            headers.push((text(&mut rest)?, field(&mut rest)?));
        }
        Some(Self { topic, partition, timestamp_ms, key, value, headers })
    }
}

fn number<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn field<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(i32::from_le_bytes(number(rest)?)) {
        Ok(length) => rest.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

fn text<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(field(rest)??).ok()
}

/// Reads the messages of an outbox, one at a time.
pub struct Reader {
    file: BufReader<File>,
    bytes: Vec<u8>,
}

impl Reader {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { file: BufReader::with_capacity(256 << 10, File::open(path)?), bytes: Vec::new() })
    }

    pub fn next(&mut self) -> io::Result<Option<Message<'_>>> {
        if self.file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut length = [0; 4];
        self.file.read_exact(&mut length)?;
        self.bytes.resize(u32::from_le_bytes(length) as usize, 0);
        self.file.read_exact(&mut self.bytes)?;
        Message::parse(&self.bytes).map(Some).ok_or_else(|| io::Error::other("it is damaged"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_layout_does_not_change() {
        let message = Message {
            topic: "t",
            partition: Some(2),
            value: Some(b"v"),
            headers: vec![("h", Some(b""))],
            ..Message::default()
        };
        let stored = b"\x23\0\0\0\x02\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0t\xff\xff\xff\xff\x01\0\0\0v\x01\0\0\0h\0\0\0\0";
        let mut written = Vec::new();
        message.write(&mut written);
        assert_eq!(written, stored);
        assert_eq!(Message::parse(&stored[4..]), Some(message));
    }
}

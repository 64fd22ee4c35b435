//! The compression of blocks.

use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, DeflateEncoder};

/// The most that a block may hold, packed or not.
pub const MAX_BLOCK_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
}

impl Codec {
    /// By the names in a header, and then by others that the option `compression` takes.
    pub const NAMES: [(&str, Self); 7] = [
        ("snappy", Self::Snappy),
        ("deflate", Self::Deflate),
        ("zstandard", Self::Zstandard),
        ("null", Self::Null),
        ("zstd", Self::Zstandard),
        ("none", Self::Null),
        ("uncompressed", Self::Null),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, codec)| *codec == self).map_or("", |(name, _)| name)
    }

    pub fn pack(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Null => Ok(plain.into()),
            Self::Deflate => bounded(DeflateEncoder::new(plain, flate2::Compression::default())),
            Self::Zstandard => zstd::bulk::compress(plain, zstd::DEFAULT_COMPRESSION_LEVEL),
            Self::Snappy => {
                let mut packed = snap::raw::Encoder::new().compress_vec(plain)?;
                packed.extend(crc32fast::hash(plain).to_be_bytes());
                Ok(packed)
            }
        }
    }

    pub fn unpack(self, packed: Vec<u8>) -> io::Result<Vec<u8>> {
        match self {
            Self::Null => Ok(packed),
            Self::Deflate => bounded(DeflateDecoder::new(&packed[..])),
            Self::Zstandard => bounded(zstd::Decoder::with_buffer(&packed[..])?),
            Self::Snappy => {
                let (packed, sum) =
                    packed.split_last_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
                admit(snap::raw::decompress_len(packed)?)?;
                let plain = snap::raw::Decoder::new().decompress_vec(packed)?;
                let is_sound = crc32fast::hash(&plain).to_be_bytes() == *sum;
                if is_sound { Ok(plain) } else { Err(io::Error::other("it fails its checksum")) }
            }
        }
    }
}

fn bounded(content: impl Read) -> io::Result<Vec<u8>> {
    let mut all = Vec::new();
    content.take(MAX_BLOCK_BYTES as u64 + 1).read_to_end(&mut all).and_then(admit).map(|()| all)
}

fn admit(bytes: usize) -> io::Result<()> {
    match bytes > MAX_BLOCK_BYTES {
        true => Err(io::Error::other(format!("it holds over {} MiB", MAX_BLOCK_BYTES >> 20))),
        false => Ok(()),
    }
}

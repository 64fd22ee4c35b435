//! Files that are compressed as a whole.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use wasmhost_core::declaration::{OptionReader, count, one_of};

use crate::trouble::Trouble;

const BUFFER_BYTES: usize = 16 << 10;

/// How a whole file is compressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    /// gzip, in one member or several.
    Gzip,
    /// Zstandard.
    Zstd,
}

impl Compression {
    pub(crate) const ALL: [Self; 2] = [Self::Gzip, Self::Zstd];

    /// What a file's extension says.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// What a file's first bytes say.
    pub fn shown_by(start: &[u8]) -> Option<Self> {
        match start {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// The option `compression`.
    pub(crate) fn chosen(options: &mut OptionReader) -> Option<Self> {
        let mut choices = vec![("none", None), ("uncompressed", None)];
        choices.extend(Self::ALL.map(|compression| (compression.name(), Some(compression))));
        options.get("compression", one_of(&choices)).flatten()
    }

    /// What the option `compression` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    pub(super) fn suffix(self) -> &'static str {
        match self {
            Self::Gzip => ".gz",
            Self::Zstd => ".zst",
        }
    }

    /// What `compressed` holds.
    pub fn decompress<'a>(
        self,
        compressed: impl Read + Send + 'a,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        let compressed = BufReader::with_capacity(BUFFER_BYTES, compressed);
        Ok(match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(compressed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(compressed)?),
        })
    }

    /// Decompresses a file only to check it. Its checksum comes last, and by then the records of a
    /// damaged file could not be taken back.
    pub fn verify(self, compressed: impl Read + Send, max: MaxRatio) -> Result<(), Trouble> {
        let (taken, mut buffer, mut length) = (AtomicU64::new(0), vec![0; BUFFER_BYTES], 0);
        let mut text = self.decompress(Counted(compressed, &taken))?;
        loop {
            match text.read(&mut buffer).map_err(|cause| self.fault(cause))? {
                0 => return Ok(()),
                more => length += more as u64,
            }
            max.admit(taken.load(Relaxed), length)?;
        }
    }

    fn fault(self, cause: io::Error) -> Trouble {
        let name = self.name();
        match cause.kind() {
            ErrorKind::UnexpectedEof => {
                Trouble::Refused(format!("the {name} archive is cut short"))
            }
            ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::Other => {
                Trouble::Refused(format!("it is not {name}, or is damaged: {cause}"))
            }
            _ => cause.into(),
        }
    }

    /// Writes all of `plain` as one member or frame.
    pub fn compress(self, mut plain: impl Read, compressed: impl Write) -> io::Result<()> {
        match self {
            Self::Gzip => {
                let mut compressor = GzEncoder::new(compressed, flate2::Compression::default());
                io::copy(&mut plain, &mut compressor).and_then(|_| compressor.finish()).map(drop)
            }
            Self::Zstd => {
                let mut compressor =
                    zstd::Encoder::new(compressed, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                compressor.include_checksum(true)?;
                io::copy(&mut plain, &mut compressor).and_then(|_| compressor.finish()).map(drop)
            }
        }
    }
}

/// A reader that counts the bytes that are taken from it.
struct Counted<'a, R>(R, &'a AtomicU64);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| _ = self.1.fetch_add(*length as u64, Relaxed))
    }
}

/// How many times its own size a file may decompress to. A decompression bomb goes far beyond.
#[derive(Debug, Clone, Copy)]
pub struct MaxRatio(u64);

impl MaxRatio {
    /// Up to this size the ratio does not matter.
    const HARMLESS_BYTES: u64 = 1 << 30;

    /// Any file is taken.
    pub const UNLIMITED: Self = Self(u64::MAX);

    /// Reads the option `maxCompressionRatio`.
    pub fn new(options: &mut OptionReader) -> Self {
        Self(options.get("maxCompressionRatio", count).unwrap_or(1000) as u64)
    }

    pub(super) fn admit(self, compressed: u64, decompressed: u64) -> Result<(), Trouble> {
        let Self(max) = self;
        if decompressed <= compressed.saturating_mul(max).max(Self::HARMLESS_BYTES) {
            return Ok(());
        }
        Err(Trouble::Refused(format!(
            "it unpacks to over 1 GiB and {max} times its size; raise the option \
             `maxCompressionRatio` if that is as it should be"
        )))
    }
}

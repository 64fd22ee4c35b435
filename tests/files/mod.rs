//! Formats beyond plain text, the options of files, and what happens to files around a job.

mod archives;
mod cleaning;
mod options;
mod parquet;
mod parquet_values;
mod properties;
mod remembering;
mod rolling;
mod rotation;
mod separators;
mod sinks;
mod table_formats;
mod whole_files;

use std::io::Write;

use flate2::write::GzEncoder;

use crate::harness::Scratch;

/// A job that copies `in` to JSON in `out`. `source` is all that comes after its name.
fn copying(source: &str) -> Scratch {
    Scratch::with_job(&copy_job(source))
}

fn copy_job(source: &str) -> String {
    format!(
        "CREATE SOURCE s {source};
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT * FROM s"
    )
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_ref()).unwrap();
    packer.finish().unwrap()
}

fn zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(text.as_ref(), 1).unwrap()
}

//! Gathers the rows of each partition into row groups of Parquet, and encodes those on all cores.

use std::collections::{BTreeMap, VecDeque};

use arrow::array::{Array, RecordBatch};
use wasmhost_core::Result;
use wasmhost_core::pool::{Pool, Task};
use wasmhost_formats::parquet::{GROUP_BYTES, Writer};

/// Fewer rows make a poor row group, and so wait in the draft for more.
const MIN_GROUP_BYTES: usize = 2 << 20;
/// For all partitions together.
const MAX_GATHERED_BYTES: usize = 64 << 20;
/// What an array takes besides its values.
const ARRAY_BYTES: usize = 256;

pub struct RowGroups {
    pub writer: Writer,
    pool: Pool,
    group_bytes: usize,
    gathered: BTreeMap<String, Gathered>,
    gathered_bytes: usize,
    /// In the order in which their drafts must take them.
    frames: VecDeque<Frame<Task<Result<Vec<u8>>>>>,
}

#[derive(Default)]
struct Gathered {
    rows: Vec<RecordBatch>,
    bytes: usize,
}

/// The next part of the draft of one partition.
pub struct Frame<T = Vec<u8>> {
    pub route: String,
    pub content: T,
    pub ends_file: bool,
}

/// About how much memory `rows` hold.
pub fn size_of(rows: &RecordBatch) -> usize {
    let sizes = rows.columns().iter().map(|it| it.to_data().get_slice_memory_size().unwrap_or(0));
    sizes.map(|size| size + ARRAY_BYTES).sum()
}

impl RowGroups {
    /// For files of about `file_bytes`.
    pub fn new(writer: Writer, pool: &Pool, file_bytes: u64) -> Self {
        Self {
            writer,
            pool: pool.clone(),
            group_bytes: file_bytes.min(GROUP_BYTES as u64) as usize,
            gathered: BTreeMap::new(),
            gathered_bytes: 0,
            frames: VecDeque::new(),
        }
    }

    pub fn add(&mut self, route: &str, rows: RecordBatch) {
        let (gathered, bytes) = (self.gathered.entry(route.into()).or_default(), size_of(&rows));
        gathered.rows.push(rows);
        gathered.bytes += bytes;
        self.gathered_bytes += bytes;
        if gathered.bytes >= self.group_bytes {
            self.flush(route.into(), false);
        }
        if self.gathered_bytes > MAX_GATHERED_BYTES {
            self.flush_down_to(MAX_GATHERED_BYTES / 2);
        }
    }

    /// Makes frames of the largest partitions, until the others have no more than `bytes`.
    pub fn flush_down_to(&mut self, bytes: usize) {
        let mut routes = Vec::from_iter(self.gathered.iter().map(|(k, it)| (it.bytes, k.clone())));
        routes.sort_unstable();
        while self.gathered_bytes > bytes
            && let Some((_, route)) = routes.pop()
        {
            self.flush(route, false);
        }
    }

    /// Makes a frame of what a partition has, which is empty if that is nothing.
    pub fn flush(&mut self, route: String, ends_file: bool) {
        let Gathered { rows, bytes } = self.gathered.remove(&route).unwrap_or_default();
        self.gathered_bytes -= bytes;
        let (writer, is_group) =
            (self.writer.clone(), bytes >= MIN_GROUP_BYTES.min(self.group_bytes));
        let content = self.pool.spawn(is_group, move || match is_group {
            true => writer.row_group(&rows),
            false if rows.is_empty() => Ok(Vec::new()),
            false => writer.waiting(&rows),
        });
        self.frames.push_back(Frame { route, content, ends_file });
    }

    /// Waits for the next frame, unless no more than `left` are under way.
    pub fn next_frame(&mut self, left: usize) -> Result<Option<Frame>> {
        let is_wanted = self.frames.len() > left;
        let Some(Frame { route, content, ends_file }) = self.frames.pop_front_if(|_| is_wanted)
        else {
            return Ok(None);
        };
        Ok(Some(Frame { route, content: content.wait()?, ends_file }))
    }
}

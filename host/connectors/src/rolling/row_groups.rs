//! Gathers the rows of each partition into row groups of Parquet, and encodes those on all cores.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem::take;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use wasmhost_core::Result;
use wasmhost_core::pool::{Pool, Task};
use wasmhost_formats::parquet::{GROUP_BYTES, Writer};

use super::part::{Routes, size_of};

/// Fewer rows make a poor row group, and so wait in the draft for more.
const MIN_GROUP_BYTES: usize = 2 << 20;
/// For all partitions together.
const MAX_GATHERED_BYTES: usize = 64 << 20;
/// Rows of several partitions are sorted out so many at a time, since a chunk may have few of each.
const MAX_MIXED_BYTES: usize = 16 << 20;

pub struct RowGroups {
    writer: Writer,
    pool: Pool,
    group_bytes: usize,
    mixed: Mixed,
    gathered: BTreeMap<String, Gathered>,
    gathered_bytes: usize,
    /// In the order in which their drafts must take them.
    frames: VecDeque<Frame<Task<Result<Vec<u8>>>>>,
}

#[derive(Default)]
struct Mixed {
    chunks: Vec<RecordBatch>,
    /// The chunk and the row of each of a partition's rows.
    places: HashMap<String, Vec<(usize, usize)>>,
    bytes: usize,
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

impl RowGroups {
    /// For files of about `file_bytes`.
    pub fn new(writer: Writer, pool: &Pool, file_bytes: u64) -> Self {
        Self {
            writer,
            pool: pool.clone(),
            group_bytes: file_bytes.min(GROUP_BYTES as u64) as usize,
            mixed: Mixed::default(),
            gathered: BTreeMap::new(),
            gathered_bytes: 0,
            frames: VecDeque::new(),
        }
    }

    pub fn add(&mut self, rows: RecordBatch, mut routes: Routes) -> Result<()> {
        if routes.len() <= 1 && self.mixed.chunks.is_empty() {
            self.gather(&routes.pop().unwrap_or_default().0, rows);
            return Ok(());
        }
        let Mixed { chunks, places, bytes } = &mut self.mixed;
        for (route, own) in routes {
            places
                .entry(route)
                .or_default()
                .extend(own.iter().map(|row| (chunks.len(), *row as usize)));
        }
        *bytes += size_of(&rows) + rows.num_rows() * std::mem::size_of::<(usize, usize)>();
        chunks.push(rows);
        if *bytes >= MAX_MIXED_BYTES.min(self.group_bytes) { self.sort_out() } else { Ok(()) }
    }

    fn sort_out(&mut self) -> Result<()> {
        let Mixed { chunks, places, .. } = take(&mut self.mixed);
        let chunks = Vec::from_iter(&chunks);
        let pick =
            |(route, places): (String, Vec<_>)| (route, interleave_record_batch(&chunks, &places));
        for (route, rows) in self.pool.map(Vec::from_iter(places), pick) {
            self.gather(&route, rows?);
        }
        Ok(())
    }

    /// Makes frames of all rows.
    pub fn flush_all(&mut self) -> Result<()> {
        self.sort_out().map(|()| self.flush_down_to(0))
    }

    /// Has the next rows of a partition go to another file.
    #[cfg(feature = "delta")]
    pub fn end_file(&mut self, route: &str) -> Result<()> {
        self.sort_out().map(|()| self.flush(route.into(), true))
    }

    fn gather(&mut self, route: &str, rows: RecordBatch) {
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
    fn flush_down_to(&mut self, bytes: usize) {
        let mut routes = Vec::from_iter(self.gathered.iter().map(|(k, it)| (it.bytes, k.clone())));
        routes.sort_unstable();
        while self.gathered_bytes > bytes
            && let Some((_, route)) = routes.pop()
        {
            self.flush(route, false);
        }
    }

    /// Makes a frame of what a partition has, which is empty if that is nothing.
    fn flush(&mut self, route: String, ends_file: bool) {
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

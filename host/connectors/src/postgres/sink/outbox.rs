//! The rows of a batch, in the checkpoint, until they are in the table. The file is a stream of Arrow's IPC.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter};
use std::path::PathBuf;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use tempfile::{NamedTempFile, TempPath};
use wasmhost_core::checksum::{self, Summing};
use wasmhost_core::connector::CommitId;
use wasmhost_core::{Error, IoContext, Result, disk};

pub type Reader = StreamReader<BufReader<File>>;

#[derive(Default)]
pub struct Outbox {
    pub folder: PathBuf,
    /// It is hidden until it is sealed, so that a checkpoint does not upload it as it grows.
    open: Option<(TempPath, StreamWriter<BufWriter<Summing<File>>>)>,
    /// The last one was written by this process, or checked by it.
    is_trusted: bool,
}

impl Outbox {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    fn path(&self, batch: &CommitId) -> PathBuf {
        self.folder.join(batch.to_string())
    }

    pub fn clear(&self) -> Result<()> {
        disk::empty_folder(&self.folder)
    }

    /// Of several queries, some may lack the last column of `schema`, which tells deletes.
    pub fn write(&mut self, rows: &RecordBatch, schema: &SchemaRef) -> Result<()> {
        let folder = &self.folder;
        let unwritable =
            |cause| Error::caused(format_args!("cannot write to {}", folder.display()), cause);
        let (_, writer) = match &mut self.open {
            Some(open) => open,
            none => {
                disk::create_folder(folder)?;
                let (file, path) =
                    NamedTempFile::new_in(folder).doing("write to", folder)?.into_parts();
                let writer = StreamWriter::try_new_buffered(Summing::new(file), schema);
                none.insert((path, writer.map_err(unwritable)?))
            }
        };
        let lacking = schema.fields().iter().skip(rows.num_columns());
        let columns = rows
            .columns()
            .iter()
            .cloned()
            .chain(lacking.map(|it| new_null_array(it.data_type(), rows.num_rows())));
        writer.write(&RecordBatch::try_new(schema.clone(), columns.collect())?).map_err(unwritable)
    }

    /// Makes it durable and gives its checksum, if it has any rows.
    pub fn seal(&mut self, batch: &CommitId) -> Result<Option<u32>> {
        let (Some((draft, writer)), path) = (self.open.take(), self.path(batch)) else {
            return Ok(None);
        };
        let ended =
            writer.into_inner().map_err(std::io::Error::other).and_then(|it| Ok(it.into_inner()?));
        let (file, checksum) = ended.doing("write", &path)?.finish();
        file.sync_all().doing("sync", &path)?;
        draft.persist(&path).map_err(Into::into).doing("write", &path)?;
        self.is_trusted = true;
        disk::sync(&self.folder).map(|()| Some(checksum))
    }

    pub fn read(&mut self, batch: &CommitId, checksum: u32) -> Result<Reader> {
        let path = self.path(batch);
        if !self.is_trusted {
            checksum::verify(&path, checksum)?;
        }
        self.is_trusted = true;
        Ok(StreamReader::try_new_buffered(File::open(&path).doing("read", &path)?, None)?)
    }

    /// If this fails, the next start removes it.
    pub fn remove(&self, batch: &CommitId) {
        _ = fs::remove_file(self.path(batch));
    }
}

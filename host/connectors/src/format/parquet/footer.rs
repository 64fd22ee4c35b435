//! What the end of a file says of its columns and its size.

use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use ::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use ::parquet::basic::Type;
use ::parquet::file::FOOTER_SIZE;
use ::parquet::file::metadata::{FooterTail, ParquetMetaDataReader};
use ::parquet::schema::types::ColumnDescPtr;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};

use super::depth::depth;
use super::types::natural_fields;
use crate::format::Trouble;

/// The library needs room on the stack for each level, and the whole footer in memory.
const DEEPEST: usize = 256;
const MOST_BYTES: usize = 256 << 20;

pub struct Footer {
    pub(super) file: File,
    pub(super) metadata: ArrowReaderMetadata,
}

impl Footer {
    pub fn read(file: File, most_depth: usize) -> Result<Self, Trouble> {
        let bytes = footer_bytes(&file)?;
        let groups = depth(&bytes).ok_or_else(|| damaged("its footer cannot be read"))?;
        // An ARRAY or a MAP is two groups, and the row itself one.
        if groups / 2 >= most_depth.min(DEEPEST) {
            return Err(Trouble::Refused(format!(
                "its columns are nested deeper than maxNestingDepth, which is {most_depth} and \
                 for Parquet at most {DEEPEST}"
            )));
        }
        // What the writer's own library made of the types is of no account.
        let options = || ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = guarded(|| {
            let decoded = Arc::new(ParquetMetaDataReader::decode_metadata(&bytes)?);
            let plain = ArrowReaderMetadata::try_new(decoded, options())?;
            let leaves = &mut plain.parquet_schema().columns().iter();
            let fields = plain.schema().fields().iter().map(|field| preferred(field, leaves));
            let schema = Arc::new(Schema::new(fields.collect::<Fields>()));
            ArrowReaderMetadata::try_new(plain.metadata().clone(), options().with_schema(schema))
        })?;
        Ok(Self { file, metadata })
    }

    /// The file's own columns.
    pub fn columns(&self) -> SchemaRef {
        Arc::new(Schema::new(natural_fields(self.metadata.schema().fields())))
    }
}

fn footer_bytes(file: &File) -> Result<Vec<u8>, Trouble> {
    let before = |end: u64, length: usize| {
        end.checked_sub(length as u64).ok_or_else(|| damaged("it is shorter than its footer"))
    };
    let (end, mut tail) = (before(file.metadata()?.len(), FOOTER_SIZE)?, [0; FOOTER_SIZE]);
    file.read_exact_at(&mut tail, end)?;
    let tail = FooterTail::try_new(&tail).map_err(damaged)?;
    let start = before(end, tail.metadata_length())?;
    if tail.is_encrypted_footer() || tail.metadata_length() > MOST_BYTES {
        return Err(Trouble::Refused("its footer is encrypted, or over 256 MiB".into()));
    }
    let mut bytes = vec![0; tail.metadata_length()];
    file.read_exact_at(&mut bytes, start)?;
    Ok(bytes)
}

/// How a column is best decoded. Views of a dictionary take no room until we have seen how long
/// they are, and Spark's timestamps reach years that nanoseconds cannot.
fn preferred<'a>(
    field: &FieldRef,
    leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>,
) -> FieldRef {
    let of = match field.data_type() {
        DataType::List(item) => DataType::List(preferred(item, leaves)),
        DataType::Map(entry, sorted) => DataType::Map(preferred(entry, leaves), *sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| preferred(field, leaves)).collect())
        }
        plain => match (plain, leaves.next().map(|leaf| leaf.physical_type())) {
            (_, Some(Type::INT96)) => DataType::Timestamp(TimeUnit::Microsecond, None),
            (DataType::Utf8, _) => DataType::Utf8View,
            (DataType::Binary, _) => DataType::BinaryView,
            _ => plain.clone(),
        },
    };
    Arc::new((**field).clone().with_data_type(of))
}

pub(super) fn damaged(cause: impl Display) -> Trouble {
    Trouble::Refused(format!("it is not Parquet, or is cut short or damaged: {cause}"))
}

/// Lets the library decode. It panics over some damaged files, which is a fault of the file like
/// any other, and so is not printed as one of ours.
pub(super) fn guarded<T, E: Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T, Trouble> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                print(panic);
            }
        }));
    });
    IS_GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_GUARDED.set(false);
    outcome.map_err(|_| damaged("its parts do not fit together"))?.map_err(damaged)
}

//! What the end of a file says of its columns and its size.

use std::cell::Cell;
use std::fmt::Display;
use std::io::Read;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use ::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use ::parquet::basic::{ConvertedType, Type as Physical};
use ::parquet::errors::ParquetError;
use ::parquet::file::FOOTER_SIZE;
use ::parquet::file::metadata::{FooterTail, ParquetMetaDataOptions, ParquetMetaDataReader};
use ::parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef};

use super::bytes::Input;
use super::depth::depth;
use super::hints::Notes;
use super::stored::Group;
use crate::random_access::RandomAccess;
use crate::trouble::Trouble;

/// The library needs room on the stack for each level, and the whole footer in memory.
const MAX_DEPTH: usize = 256;
const MAX_BYTES: usize = 256 << 20;

/// A file whose footer has been read.
pub struct Footer {
    pub(super) file: Input,
    pub(super) metadata: ArrowReaderMetadata,
    pub(super) stored: Group,
    pub(super) is_of_a_table: bool,
}

impl Footer {
    /// Reads the footer of `file`, and refuses columns that are nested deeper than `max_depth`.
    pub fn read(file: impl RandomAccess + 'static, max_depth: usize) -> Result<Self, Trouble> {
        let size = file.size()?;
        let file = Input::new(file);
        let bytes = footer_bytes(&file, size)?;
        let groups = depth(&bytes).ok_or_else(|| damaged("its footer cannot be read"))?;
        // An ARRAY or a MAP is two groups, and the row itself one.
        if groups / 2 >= max_depth.min(MAX_DEPTH) {
            return Err(Trouble::Refused(format!(
                "its columns are nested deeper than maxNestingDepth, which is {max_depth} and \
                 for Parquet at most {MAX_DEPTH}"
            )));
        }
        let root = guarded(|| ParquetMetaDataReader::decode_schema(&bytes))?.root_schema_ptr();
        let metadata = guarded(|| decode(&bytes, &root))?;
        let notes = Notes::of(metadata.metadata().file_metadata());
        let stored = Group::of_file(&root, metadata.schema().fields(), &notes);
        Ok(Self { file, metadata, stored, is_of_a_table: false })
    }

    /// The file's own columns.
    pub fn columns(&self) -> SchemaRef {
        Arc::new(Schema::new(self.stored.natural()))
    }
}

/// A footer with the schema at `root`, and the types in which its columns are best decoded.
fn decode(bytes: &[u8], root: &TypePtr) -> Result<ArrowReaderMetadata, ParquetError> {
    let schema = Arc::new(SchemaDescriptor::new(with_raw_times(root)?));
    let given = ParquetMetaDataOptions::new().with_schema(schema);
    let decoded = ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&given))?;
    // How the writer's own library held the values in memory is of no account.
    let options = || ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(decoded.into(), options())?;
    let fields: Fields = plain.schema().fields().iter().map(with_views).collect();
    let options = options().with_schema(Schema::new(fields).into());
    ArrowReaderMetadata::try_new(plain.metadata().clone(), options)
}

/// Has INT96 and INTERVAL decoded as the twelve bytes that they are. The library would drop the
/// nanoseconds or the far years of the one, and the months of the other.
fn with_raw_times(node: &TypePtr) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    let is_raw = match **node {
        Type::GroupType { ref fields, .. } => {
            let fields = fields.iter().map(with_raw_times).collect::<Result<_, _>>()?;
            return Ok(Type::GroupType { basic_info: info.clone(), fields }.into());
        }
        Type::PrimitiveType { physical_type: Physical::INT96, .. } => true,
        Type::PrimitiveType { type_length, .. } => {
            type_length == 12 && info.converted_type() == ConvertedType::INTERVAL
        }
    };
    if !is_raw {
        return Ok(node.clone());
    }
    let raw = Type::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY);
    Ok(raw.with_length(12).with_repetition(info.repetition()).build()?.into())
}

fn footer_bytes(file: &Input, size: u64) -> Result<Vec<u8>, Trouble> {
    let before = |end: u64, length: usize| {
        end.checked_sub(length as u64).ok_or_else(|| damaged("it is shorter than its footer"))
    };
    let (end, mut tail) = (before(size, FOOTER_SIZE)?, [0; FOOTER_SIZE]);
    file.at(end).read_exact(&mut tail)?;
    let tail = FooterTail::try_new(&tail).map_err(damaged)?;
    let start = before(end, tail.metadata_length())?;
    if tail.is_encrypted_footer() || tail.metadata_length() > MAX_BYTES {
        return Err(Trouble::Refused("its footer is encrypted, or over 256 MiB".into()));
    }
    let mut bytes = vec![0; tail.metadata_length()];
    file.at(start).read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Views of a dictionary take no room until we have seen how long they are.
fn with_views(field: &FieldRef) -> FieldRef {
    let of = match field.data_type() {
        DataType::List(item) => DataType::List(with_views(item)),
        DataType::Map(entry, sorted) => DataType::Map(with_views(entry), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        DataType::Utf8 => DataType::Utf8View,
        DataType::Binary => DataType::BinaryView,
        plain => plain.clone(),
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

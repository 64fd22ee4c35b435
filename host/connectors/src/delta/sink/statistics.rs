//! The action that adds a file to a table, with the statistics that its footer has.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, MapBuilder, MapFieldNames, RecordBatch,
    StringArray, StringBuilder, StructArray,
};
use arrow::compute::{SortOptions, cast, sort_limit};
use arrow::datatypes::{DataType, Field, Fields, Float64Type, Int64Type};
use delta_kernel::expressions::ColumnName;
use delta_kernel::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use delta_kernel::parquet::arrow::parquet_to_arrow_schema;
use delta_kernel::parquet::errors::ParquetError;
use delta_kernel::parquet::file::FOOTER_SIZE;
use delta_kernel::parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};
use delta_kernel::snapshot::Snapshot;
use serde::{Deserialize, Serialize};
use wasmhost_core::{Error, Result, types};

use crate::delta::columns::Columns;
use crate::delta::files::log_path;
use crate::delta::log::Log;
use crate::file::hive;
use crate::rolling::Made;

/// The days of the years 1 to 9999, which are all that every reader can parse.
const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// One that is in the table's folder, and not in its log.
#[derive(Clone, Serialize, Deserialize)]
pub struct NewFile {
    pub name: String,
    size: u64,
    /// Formats before 7 have none.
    #[serde(default)]
    pub crc: Option<u32>,
}

impl From<Made> for NewFile {
    fn from(Made { name, size, crc, .. }: Made) -> Self {
        Self { name, size, crc: Some(crc) }
    }
}

#[derive(Clone)]
pub struct Described {
    file: NewFile,
    footer: Arc<ParquetMetaData>,
}

/// Those of `files` that have rows. Reading their footers back also shows that they are still there.
pub fn describe(log: &Log, files: &[NewFile]) -> Result<Vec<Described>> {
    let damaged = |cause: ParquetError| Error::caused(format_args!("a new file of {log}"), cause);
    let read_ends = |lengths: Vec<usize>| {
        let ends = files.iter().zip(lengths).map(|(NewFile { name, size, .. }, length)| {
            (log_path(name), Some(size.saturating_sub(length as u64)..*size))
        });
        let ends = log.read(ends.collect())?;
        files.get(ends.len()).map_or(Ok(ends), |NewFile { name, .. }| {
            Err(Error::Failed(format!(
                "{log}/{name} is gone before it was in the log, as after a VACUUM; \
                 pass --start-over=replace to compute all outputs again"
            )))
        })
    };
    let tails = read_ends(vec![FOOTER_SIZE; files.len()])?;
    let lengths =
        tails.iter().map(|it| Ok(FooterTail::try_from(&**it)?.metadata_length() + FOOTER_SIZE));
    let mut described = Vec::new();
    for (file, end) in
        files.iter().zip(read_ends(lengths.collect::<Result<_, _>>().map_err(damaged)?)?)
    {
        let footer = Arc::new(ParquetMetaDataReader::decode_metadata(&end).map_err(damaged)?);
        if footer.file_metadata().num_rows() > 0 {
            described.push(Described { file: file.clone(), footer });
        }
    }
    Ok(described)
}

/// The named parts of a struct of one row.
type Members = Vec<(String, ArrayRef)>;

fn one_row(members: Members) -> Option<ArrayRef> {
    let fields = members.iter().map(|(name, it)| Field::new(name, it.data_type().clone(), true));
    let (fields, values) = (Fields::from_iter(fields), members.into_iter().map(|(_, it)| it));
    StructArray::try_new(fields, values.collect(), None).ok().map(|it| Arc::new(it) as _)
}

fn number(value: i64) -> ArrayRef {
    Arc::new(Int64Array::from(vec![value]))
}

impl Described {
    /// As the kernel takes it, with statistics of the `indexed` columns.
    pub fn action(&self, columns: &Columns, indexed: &[ColumnName]) -> Result<RecordBatch> {
        let metadata = self.footer.file_metadata();
        let unreadable = |cause| Error::caused(&self.file.name, cause);
        let schema = parquet_to_arrow_schema(metadata.schema_descr(), None).map_err(unreadable)?;
        let indexed = indexed.iter().map(ColumnName::path).collect();
        let parts = self.of_fields(schema.fields(), &mut 0, &indexed).map_err(unreadable)?;
        let parts = ["nullCount", "minValues", "maxValues"].into_iter().zip(parts);
        let mut statistics = vec![("numRecords".into(), number(metadata.num_rows()))];
        statistics
            .extend(parts.filter_map(|(name, members)| Some((name.into(), one_row(members)?))));
        statistics.push(("tightBounds".into(), Arc::new(BooleanArray::from(vec![true]))));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let required = [
            ("path", Arc::new(StringArray::from(vec![log_path(&self.file.name)])) as ArrayRef),
            ("partitionValues", self.partition_values(columns)?),
            ("size", number(self.file.size as i64)),
            ("modificationTime", number(now as i64)),
        ];
        let required = required.map(|(name, value)| (name, value, false)).into_iter();
        Ok(RecordBatch::try_from_iter_with_nullable(
            required.chain(one_row(statistics).map(|it| ("stats", it, true))),
        )?)
    }

    /// Rows are checked as they come, but a column may have become NOT NULL while they waited.
    pub fn check_not_null(&self, snapshot: &Snapshot, columns: &Columns) -> Result<()> {
        let chunks = self.footer.row_groups().iter().flat_map(|group| group.columns());
        let chunks =
            chunks.filter(|it| it.statistics().and_then(|it| it.null_count_opt()) > Some(0));
        let in_file = chunks.filter_map(|it| <&[_; 1]>::try_from(it.column_path().parts()).ok());
        let folders = columns.partitions.iter().zip(hive::values(self.file.name.as_ref()));
        let in_folders = folders
            .filter(|(_, (_, it))| it.is_none())
            .map(|(at, _)| columns.mapping.physical[*at].name());
        let with_null: HashSet<_> = in_file.map(|[name]| name).chain(in_folders).collect();
        let (schema, physical) = (snapshot.schema(), &columns.mapping.physical);
        let broken = schema
            .fields()
            .zip(physical)
            .find(|(it, own)| !it.is_nullable() && with_null.contains(own.name()));
        broken.map_or(Ok(()), |(column, _)| {
            Err(Error::Failed(format!(
                "`{}` has become NOT NULL while rows with a NULL waited; drop that until they are written",
                column.name()
            )))
        })
    }

    /// They are in the names of its folders.
    fn partition_values(&self, columns: &Columns) -> Result<ArrayRef> {
        let values = hive::values(self.file.name.as_ref());
        if values.len() != columns.partitions.len() {
            return Err(Error::Failed(format!(
                "{} no longer fits its table's partitions",
                self.file.name
            )));
        }
        let names =
            MapFieldNames { entry: "key_value".into(), key: "key".into(), value: "value".into() };
        let mut map = MapBuilder::new(Some(names), StringBuilder::new(), StringBuilder::new());
        for (at, (_, value)) in columns.partitions.iter().zip(values) {
            let field = &columns.mapping.physical[*at];
            // Without a zone, Spark would read it in that of its session.
            let is_instant = *field.data_type() == types::timestamp();
            map.keys().append_value(field.name());
            map.values().append_option(
                value.map(|it| if is_instant { it.replace(' ', "T") + "Z" } else { it }),
            );
        }
        map.append(true)?;
        Ok(Arc::new(map.finish()))
    }

    /// The counts of NULLs, the minimums and the maximums of `fields`, which begin at the file's `leaf`.
    fn of_fields(
        &self,
        fields: &Fields,
        leaf: &mut usize,
        indexed: &HashSet<&[String]>,
    ) -> Result<[Members; 3], ParquetError> {
        let (mut all, leaves) =
            (<[Members; 3]>::default(), self.footer.file_metadata().schema_descr());
        for field in fields {
            let own = match field.data_type() {
                DataType::Struct(fields) => self.of_fields(fields, leaf, indexed)?.map(one_row),
                of => {
                    let is_indexed = indexed.contains(leaves.column(*leaf).path().parts());
                    let own = (is_indexed && !of.is_nested()).then(|| self.of_leaf(field, *leaf));
                    *leaf += count_leaves(of);
                    own.transpose()?.unwrap_or_default()
                }
            };
            for (members, value) in all.iter_mut().zip(own) {
                members.extend(value.map(|value| (field.name().clone(), value)));
            }
        }
        Ok(all)
    }

    fn of_leaf(&self, field: &Field, leaf: usize) -> Result<[Option<ArrayRef>; 3], ParquetError> {
        let (groups, schema) =
            (self.footer.row_groups(), self.footer.file_metadata().schema_descr());
        let column = StatisticsConverter::from_column_index(leaf, field, schema)?;
        let column =
            column.with_column_orders(self.footer.file_metadata().column_orders().map(|it| &**it));
        let nulls = column.row_group_null_counts(groups)?;
        let bound = |each: ArrayRef, descending| {
            let is_known =
                |at| each.is_valid(at) || nulls.value(at) as i64 == groups[at].num_rows();
            let first =
                sort_limit(&each, Some(SortOptions { descending, nulls_first: false }), Some(1));
            first.ok().filter(|it| (0..groups.len()).all(is_known) && can_be_told(it))
        };
        let bounds = bound(column.row_group_mins(groups)?, false)
            .zip(bound(column.row_group_maxes(groups)?, true));
        let (min, max) = bounds.unzip();
        Ok([Some(number(nulls.values().iter().sum::<u64>() as i64)), min, max])
    }
}

fn count_leaves(of: &DataType) -> usize {
    match of {
        DataType::Struct(fields) => fields.iter().map(|it| count_leaves(it.data_type())).sum(),
        _ => types::item(of).map_or(1, |item| count_leaves(&item)),
    }
}

/// Whether the one `value` is a bound that Delta's JSON can hold.
fn can_be_told(value: &ArrayRef) -> bool {
    let ticks = || {
        cast(value, &DataType::Int64).map_or(i64::MAX, |it| it.as_primitive::<Int64Type>().value(0))
    };
    value.is_valid(0)
        && match value.data_type() {
            DataType::Date32 => DAYS.contains(&ticks()),
            DataType::Timestamp(..) => DAYS.contains(&ticks().div_euclid(MICROS_PER_DAY)),
            DataType::Float32 | DataType::Float64 => cast(value, &DataType::Float64)
                .is_ok_and(|it| it.as_primitive::<Float64Type>().value(0).is_finite()),
            of => of.is_numeric() || of.is_string(),
        }
}

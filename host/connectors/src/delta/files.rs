//! The Parquet files that a log names.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use delta_kernel::FilteredEngineData;
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::scan::state::{DvInfo, ScanFile};
use delta_kernel::snapshot::SnapshotRef;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Deserializer};
use wasmhost_core::{Diagnostic, Result};

use super::log::{Log, url};

/// What is escaped in the path of a file, which is a URI.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/').remove(b'=');

/// As the actions `add`, `remove` and `cdc` describe one.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataFile {
    pub path: String,
    #[serde(default)]
    pub size: u64,
    /// By the physical names of their columns. A NULL may be left out.
    #[serde(default)]
    pub partition_values: BTreeMap<String, Option<String>>,
    #[serde(default, deserialize_with = "deletion_vector")]
    pub deletion_vector: DvInfo,
    /// False if it only rearranges rows.
    #[serde(default)]
    pub data_change: bool,
}

fn deletion_vector<'de, D: Deserializer<'de>>(json: D) -> Result<DvInfo, D::Error> {
    Ok(Option::<DeletionVectorDescriptor>::deserialize(json)?.map(DvInfo::from).unwrap_or_default())
}

/// How a log spells the path of the file that has this name in its table.
pub fn log_path(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

impl DataFile {
    /// Its path within the table.
    pub fn name(&self, log: &Log) -> Result<String> {
        let name = percent_decode_str(&self.path).decode_utf8_lossy();
        let is_within = Path::new(&*name).components().all(|it| matches!(it, Component::Normal(_)));
        if is_within && url::Url::parse(&self.path).is_err() {
            return Ok(name.into());
        }
        let what = format!(
            "the Delta table {log} has files outside its folder, as a shallow clone has; that"
        );
        Err(Diagnostic::unsupported(what).into())
    }

    /// The numbers of the rows that are deleted from it, in order.
    pub fn deleted_rows(&self, log: &Log) -> Result<Vec<u64>> {
        let rows = log.with(|engine| self.deletion_vector.get_row_indexes(engine, &url("")?))?;
        Ok(rows.unwrap_or_default())
    }
}

/// One that is part of a version.
#[derive(Clone)]
pub struct LiveFile {
    pub file: DataFile,
    /// As its statistics say.
    pub rows: Option<u64>,
    /// The kernel's rows for some files, and the place of this one there.
    described: (Arc<RecordBatch>, usize),
}

impl LiveFile {
    /// All of a version, the oldest first.
    pub fn all(log: &Log, snapshot: &SnapshotRef) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        log.with(|engine| {
            for some in snapshot.clone().scan_builder().build()?.scan_metadata(engine)? {
                let some = some?;
                let files = some.visit_scan_files(Vec::new(), |files, file| files.push(file))?;
                let rows = ArrowEngineData::try_from_engine_data(
                    some.scan_files.apply_selection_vector()?,
                )?;
                let rows = Arc::new(RecordBatch::from(*rows));
                let each = files.into_iter().enumerate();
                all.extend(
                    each.map(|(at, it)| (it.modification_time, Self::new(it, (rows.clone(), at)))),
                );
            }
            Ok(())
        })?;
        all.sort_by(|(a_time, a), (b_time, b)| (a_time, &a.file.path).cmp(&(b_time, &b.file.path)));
        Ok(all.into_iter().map(|(_, file)| file).collect())
    }

    fn new(found: ScanFile, described: (Arc<RecordBatch>, usize)) -> Self {
        let values = found.partition_values.into_iter().map(|(name, value)| (name, Some(value)));
        let file = DataFile {
            path: found.path,
            size: found.size.unsigned_abs(),
            partition_values: values.collect(),
            deletion_vector: found.dv_info,
            data_change: true,
        };
        Self { file, rows: found.stats.map(|stats| stats.num_records), described }
    }

    /// Tells it from any other, and from itself once more of its rows are deleted.
    pub fn identity(&self) -> String {
        format!("{} {:?}", self.file.path, self.file.deletion_vector)
    }

    /// The JSON of its statistics.
    pub fn statistics(&self) -> Option<&str> {
        let (rows, at) = &self.described;
        let all = rows.column_by_name("stats")?.as_string_opt::<i32>()?;
        all.is_valid(*at).then(|| all.value(*at))
    }

    /// What a transaction removes it by.
    pub fn removal(&self) -> FilteredEngineData {
        let (rows, at) = &self.described;
        FilteredEngineData::with_all_rows_selected(Box::new(ArrowEngineData::new(
            rows.slice(*at, 1),
        )))
    }
}

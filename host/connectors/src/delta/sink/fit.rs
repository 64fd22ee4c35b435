//! Whether a sink can write to a table, and what that must gain first.

use std::fmt::Display;

use arrow::datatypes::{DataType, Fields};
use delta_kernel::expressions::ColumnName;
use delta_kernel::schema::{DataType as DeltaType, StructField, StructType};
use delta_kernel::snapshot::Snapshot;
use delta_kernel::table_features::{Operation, TableFeature};
use wasmhost_core::{Diagnostic, Result, types};
use wasmhost_formats::place_of;

use crate::delta::columns::{Columns, delta_field, delta_struct};
use crate::delta::log::Log;
use crate::file::hive::can_name_a_folder;

/// Those that ask something of each file, which ours lack.
const UNWRITABLE: [TableFeature; 3] = [
    TableFeature::IcebergCompatV2,
    TableFeature::IcebergCompatV3,
    TableFeature::MaterializePartitionColumns,
];
/// Those under which files can only be added.
const APPEND_ONLY: [TableFeature; 3] =
    [TableFeature::AppendOnly, TableFeature::ChangeDataFeed, TableFeature::RowTracking];

/// What a sink is to write. Places are among its `columns`.
#[derive(Clone)]
pub struct Wanted {
    pub columns: Fields,
    pub partition_by: Option<Vec<usize>>,
    /// Present if rows replace those with the same key.
    pub key: Option<Vec<usize>>,
    pub is_complete: bool,
    pub merges_schema: bool,
}

/// A column or a field that a table lacks.
pub struct Addition {
    /// The struct that is to have it, which is empty for a column.
    pub within: ColumnName,
    pub field: StructField,
}

impl Wanted {
    /// That of a new table at `place`.
    pub fn new_schema(&self, place: impl Display) -> Result<StructType> {
        let refuse =
            |problem| Diagnostic::new(format!("cannot create the table {place}: {problem}"));
        Ok(delta_struct(&self.columns).map_err(refuse)?)
    }

    pub fn partition_names(&self) -> Option<Vec<&str>> {
        let name = |at: &usize| self.columns[*at].name().as_str();
        self.partition_by.as_ref().map(|places| places.iter().map(name).collect())
    }

    /// What `mergeSchema` is to add to the table. It refuses one that cannot take the rows.
    pub fn lacking(&self, log: &Log, snapshot: &Snapshot) -> Result<Vec<Addition>> {
        let refuse =
            |problem| Diagnostic::new(format!("cannot write to the Delta table {log}: {problem}"));
        let (columns, mut lacking) = (Columns::of(snapshot), Vec::new());
        self.check_features(snapshot).map_err(refuse)?;
        log.with(|_| snapshot.table_configuration().ensure_operation_supported(Operation::Write))?;
        columns.check_supported(|_| true).map_err(refuse)?;
        self.check_partitions(&columns).map_err(refuse)?;
        snapshot.schema().fields().try_for_each(|it| self.check_rules(it)).map_err(refuse)?;
        let other_table = "or rebuild the sink with another path, since a table keeps its types";
        compare_fields(&self.columns, &columns.mapping.logical, &[], &mut lacking)
            .map_err(|problem| refuse(problem).help(other_table))?;
        let needs_feature = |it: &Addition| has_timestamp_ntz(it.field.data_type());
        if lacking.iter().any(needs_feature)
            && !snapshot
                .table_configuration()
                .is_feature_enabled(&TableFeature::TimestampWithoutTimezone)
        {
            let help = "CAST the column to TIMESTAMP, or set the table's delta.feature.timestampNtz to 'supported'";
            return Err(refuse("it lacks the feature for a TIMESTAMP_NTZ".into())
                .help(help)
                .into());
        }
        match lacking.first() {
            Some(Addition { within, field }) if !self.merges_schema => {
                let path = within.path().iter().chain([field.name()]).cloned();
                let problem = format!("it has no column `{}`", Vec::from_iter(path).join("."));
                Err(refuse(problem).help("set mergeSchema = true to add it").into())
            }
            _ => Ok(lacking),
        }
    }

    fn check_features(&self, snapshot: &Snapshot) -> Result<(), String> {
        let table = snapshot.table_configuration();
        if let version @ 3..=6 = table.protocol().min_writer_version() {
            return Err(format!(
                "its writer version is {version}, as constraints, a change data feed or column mapping \
                 make it in a table without table features; only 1, 2 and 7 are supported"
            ));
        } else if snapshot.table_properties().set_transaction_retention_duration.is_some() {
            return Err(
                "its property delta.setTransactionRetentionDuration would let the sink's commit \
                        marker expire; unset it"
                    .into(),
            );
        }
        let enabled = |features: &[TableFeature]| {
            features.iter().find(|it| table.is_feature_enabled(it)).cloned()
        };
        match (enabled(&UNWRITABLE), enabled(&APPEND_ONLY)) {
            (Some(feature), _) => Err(format!("its feature `{feature}` is not supported")),
            (_, Some(feature)) if self.is_complete || self.key.is_some() => {
                Err(format!("with its feature `{feature}`, only appending is supported"))
            }
            _ => Ok(()),
        }
    }

    fn check_partitions(&self, table: &Columns) -> Result<(), String> {
        let fields = table.partitions.iter().map(|at| &table.mapping.logical[*at]);
        if let Some(field) = fields.clone().find(|it| !can_name_a_folder(it.data_type())) {
            return Err(format!(
                "a BINARY partition column, as `{}` is, is not supported",
                field.name()
            ));
        }
        let theirs = Vec::from_iter(fields.map(|field| field.name().as_str())).join(", ");
        match self.partition_names().map(|names| names.join(", ")) {
            Some(ours) if ours.to_lowercase() != theirs.to_lowercase() => {
                Err(format!("it is partitioned by '{theirs}', and `partitionBy` says '{ours}'"))
            }
            _ => Ok(()),
        }
    }

    /// Refuses what the table asks of a column's values, unless the encoder sees to that.
    fn check_rules(&self, column: &StructField) -> Result<(), String> {
        let name = column.name();
        let has_default = column.metadata().contains_key("CURRENT_DEFAULT");
        if place_of(&self.columns, name).is_none() && (has_default || !column.is_nullable()) {
            Err(format!("its column `{name}` is NOT NULL or has a default, and the query lacks it"))
        } else if has_not_null(column.data_type()) {
            Err(format!("NOT NULL within a column, as in `{name}`, is not supported"))
        } else {
            max_length(column).map(drop)
        }
    }
}

/// The length of a VARCHAR column.
pub fn max_length(column: &StructField) -> Result<Option<usize>, String> {
    let Some(declared) =
        column.metadata().get("__CHAR_VARCHAR_TYPE_STRING").map(|it| it.to_string())
    else {
        return Ok(None);
    };
    let length =
        declared.strip_prefix("varchar(").and_then(|it| it.strip_suffix(')')?.parse().ok());
    length.map(Some).ok_or_else(|| {
        format!("its column `{}` is {declared}, which is not supported", column.name())
    })
}

fn has_timestamp_ntz(of: &DeltaType) -> bool {
    match of {
        DeltaType::Array(array) => has_timestamp_ntz(array.element_type()),
        DeltaType::Map(map) => {
            has_timestamp_ntz(map.key_type()) || has_timestamp_ntz(map.value_type())
        }
        DeltaType::Struct(fields) => fields.fields().any(|it| has_timestamp_ntz(it.data_type())),
        _ => *of == DeltaType::TIMESTAMP_NTZ,
    }
}

fn has_not_null(of: &DeltaType) -> bool {
    match of {
        DeltaType::Array(array) => !array.contains_null() || has_not_null(array.element_type()),
        DeltaType::Map(map) => {
            !map.value_contains_null()
                || has_not_null(map.key_type())
                || has_not_null(map.value_type())
        }
        DeltaType::Struct(fields) => {
            fields.fields().any(|it| !it.is_nullable() || has_not_null(it.data_type()))
        }
        _ => false,
    }
}

fn compare_fields(
    ours: &Fields,
    theirs: &Fields,
    path: &[&str],
    lacking: &mut Vec<Addition>,
) -> Result<(), String> {
    for field in ours {
        match place_of(theirs, field.name()).map(|at| &theirs[at]) {
            Some(other) => {
                compare(
                    field.data_type(),
                    other.data_type(),
                    &[path, &[other.name()]].concat(),
                    lacking,
                )?;
            }
            None => {
                let within = ColumnName::new(path.iter().copied());
                lacking.push(Addition { within, field: delta_field(field)? });
            }
        }
    }
    Ok(())
}

fn compare(
    ours: &DataType,
    theirs: &DataType,
    path: &[&str],
    lacking: &mut Vec<Addition>,
) -> Result<(), String> {
    let within = |part| [path, &[part]].concat();
    match (ours, theirs) {
        (DataType::Struct(ours), DataType::Struct(theirs)) => {
            compare_fields(ours, theirs, path, lacking)
        }
        (DataType::List(ours), DataType::List(theirs)) => {
            compare(ours.data_type(), theirs.data_type(), &within("element"), lacking)
        }
        _ if let Some((ours, theirs)) = types::map_parts(ours).zip(types::map_parts(theirs)) => {
            compare(ours.0, theirs.0, &within("key"), lacking)?;
            compare(ours.1, theirs.1, &within("value"), lacking)
        }
        _ if holds(theirs, ours) => Ok(()),
        _ => {
            let (ours, theirs) = (types::name(ours), types::name(theirs));
            Err(format!(
                "its column `{}` is {theirs}, and the query's is {ours}; CAST it",
                path.join(".")
            ))
        }
    }
}

/// Whether each value of the type `narrow` is one of `wide`.
fn holds(wide: &DataType, narrow: &DataType) -> bool {
    use DataType::*;
    match (narrow, wide) {
        (Null, _) | (Int8 | Int16 | Int32 | Float32, Float64) => true,
        (Decimal128(digits, scale), Decimal128(more_digits, more_scale)) => {
            scale <= more_scale && *digits as i8 - scale <= *more_digits as i8 - more_scale
        }
        _ if narrow.is_integer() && wide.is_integer() => {
            narrow.primitive_width() <= wide.primitive_width()
        }
        _ => narrow == wide,
    }
}

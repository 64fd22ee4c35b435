//! Delta's types as SQL's, and back.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Fields};
use delta_kernel::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use delta_kernel::schema::{
    ArrayType, DataType as DeltaType, MapType, PrimitiveType, StructField, StructType,
};
use delta_kernel::snapshot::Snapshot;
use delta_kernel::table_features::ColumnMappingMode;
use wasmhost_core::types;
use wasmhost_formats::parquet::ColumnMapping;
use wasmhost_formats::place_of;

/// Those of one version of a table.
#[derive(Clone)]
pub struct Columns {
    pub mapping: ColumnMapping,
    /// The places of those that partition it.
    pub partitions: Vec<usize>,
    /// The names of the others, whose types SQL lacks, each with that type.
    pub unsupported: Vec<(String, String)>,
}

impl Columns {
    pub fn of(snapshot: &Snapshot) -> Self {
        let table = snapshot.table_configuration();
        let mode = table.column_mapping_mode();
        let (mut logical, mut physical, mut unsupported) = (Vec::new(), Vec::new(), Vec::new());
        for column in snapshot.schema().fields() {
            match (field(column, ColumnMappingMode::None), field(column, mode)) {
                (Ok(as_queried), Ok(as_stored)) => {
                    logical.push(as_queried);
                    physical.push(as_stored);
                }
                (Err(of), _) | (_, Err(of)) => unsupported.push((column.name().clone(), of)),
            }
        }
        let (logical, physical) = (Fields::from(logical), Fields::from(physical));
        let partitions = table.logical_partition_columns().iter();
        let partitions = partitions.filter_map(|name| place_of(&logical, name)).collect();
        let is_by_id = mode == ColumnMappingMode::Id;
        Self { mapping: ColumnMapping { logical, physical, is_by_id }, partitions, unsupported }
    }

    /// What files call the column of this name.
    pub fn physical_name(&self, name: &str) -> Option<&String> {
        place_of(&self.mapping.logical, name).map(|at| self.mapping.physical[at].name())
    }

    /// What queries call the column that has this name in files.
    pub fn logical_name(&self, physical: &str) -> Option<&String> {
        place_of(&self.mapping.physical, physical).map(|at| self.mapping.logical[at].name())
    }

    /// Says so if it has a column of a type that SQL lacks, among those that are `wanted`.
    pub fn check_supported(&self, wanted: impl Fn(&str) -> bool) -> Result<(), String> {
        self.unsupported.iter().find(|(name, _)| wanted(name)).map_or(Ok(()), |(name, of)| {
            Err(format!("its column `{name}` has the type {of}, which is not supported"))
        })
    }
}

/// With the names and ids that `mode` gives. An error is the name of a type that SQL lacks.
fn field(field: &StructField, mode: ColumnMappingMode) -> Result<Field, String> {
    let id = field.column_mapping_id().filter(|_| mode != ColumnMappingMode::None);
    let metadata = id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
    let plain = Field::new(field.physical_name(mode), sql_type(field.data_type(), mode)?, true);
    Ok(plain.with_metadata(HashMap::from_iter(metadata)))
}

/// The types that both have, and that have no parts or parameters.
fn plain_types() -> [(PrimitiveType, DataType); 12] {
    [
        (PrimitiveType::String, DataType::Utf8),
        (PrimitiveType::Long, DataType::Int64),
        (PrimitiveType::Integer, DataType::Int32),
        (PrimitiveType::Short, DataType::Int16),
        (PrimitiveType::Byte, DataType::Int8),
        (PrimitiveType::Float, DataType::Float32),
        (PrimitiveType::Double, DataType::Float64),
        (PrimitiveType::Boolean, DataType::Boolean),
        (PrimitiveType::Binary, DataType::Binary),
        (PrimitiveType::Date, DataType::Date32),
        (PrimitiveType::Timestamp, types::timestamp()),
        (PrimitiveType::TimestampNtz, types::TIMESTAMP_NTZ),
    ]
}

fn sql_type(of: &DeltaType, mode: ColumnMappingMode) -> Result<DataType, String> {
    match of {
        DeltaType::Primitive(PrimitiveType::Decimal(decimal)) => {
            Ok(DataType::Decimal128(decimal.precision(), decimal.scale() as i8))
        }
        DeltaType::Primitive(plain) => {
            let known = plain_types().into_iter().find(|(theirs, _)| theirs == plain);
            known.map(|(_, ours)| ours).ok_or_else(|| plain.to_string().to_uppercase())
        }
        DeltaType::Array(array) => Ok(types::array(&sql_type(array.element_type(), mode)?)),
        DeltaType::Map(map) => {
            Ok(types::map(&sql_type(map.key_type(), mode)?, &sql_type(map.value_type(), mode)?))
        }
        DeltaType::Struct(fields) => fields
            .fields()
            .map(|it| field(it, mode))
            .collect::<Result<_, _>>()
            .map(DataType::Struct),
        DeltaType::Variant(_) => Err("VARIANT".into()),
    }
}

/// A new column or field of a table, or why there can be none like this.
pub fn delta_field(field: &Field) -> Result<StructField, String> {
    let name = field.name();
    if name.contains(|it| " ,;{}()\n\t=".contains(it)) {
        return Err(format!(
            "Delta takes no space and none of `,;{{}}()=` in `{name}`; rename it with AS"
        ));
    }
    Ok(StructField::nullable(name, delta_type(field.data_type(), name)?))
}

pub fn delta_struct(fields: &Fields) -> Result<StructType, String> {
    let fields = fields.iter().map(|field| delta_field(field)).collect::<Result<Vec<_>, _>>()?;
    StructType::try_new(fields).map_err(|cause| cause.to_string())
}

fn delta_type(of: &DataType, name: &str) -> Result<DeltaType, String> {
    let lacking =
        || format!("Delta has no type for `{name}`, which is {}; CAST it", types::name(of));
    match of {
        DataType::Decimal128(precision, scale) => {
            DeltaType::decimal(*precision, *scale as u8).map_err(|_| lacking())
        }
        DataType::List(item) => {
            Ok(ArrayType::new(delta_type(item.data_type(), name)?, true).into())
        }
        DataType::Struct(fields) if !fields.is_empty() => Ok(delta_struct(fields)?.into()),
        _ if let Some((key, value)) = types::map_parts(of) => {
            Ok(MapType::new(delta_type(key, name)?, delta_type(value, name)?, true).into())
        }
        _ => {
            let known = plain_types().into_iter().find(|(_, ours)| ours == of);
            known.map(|(theirs, _)| theirs.into()).ok_or_else(lacking)
        }
    }
}

//! What the server knows of a table, and the types of SQL for its columns.

use arrow::datatypes::DataType;
use postgres::Transaction;
use postgres::types::{Kind, Type};
use wasmhost_core::types;
use wasmhost_formats::same_name;

use super::database::Fault;
use super::names::TableName;

const RELATION: &str = "
    SELECT relkind IN ('r', 'p') AND NOT relrowsecurity,
        EXISTS (SELECT FROM pg_constraint WHERE confrelid = pg_class.oid AND conrelid <> confrelid)
    FROM pg_class WHERE oid = to_regclass($1)";

/// A domain may be over another.
const COLUMNS: &str = "
    SELECT attname::text, base.oid, modifier, format_type(atttypid, atttypmod), format_type(base.oid, -1),
        typtype = 'e', attnotnull AND NOT atthasdef AND attidentity = '', attgenerated <> ''
    FROM pg_attribute, LATERAL (
        WITH RECURSIVE layers (oid, modifier) AS (
            SELECT atttypid, atttypmod UNION ALL
            SELECT typbasetype, greatest(modifier, typtypmod) FROM layers JOIN pg_type USING (oid) WHERE typtype = 'd')
        SELECT oid, modifier, typtype FROM layers JOIN pg_type USING (oid) WHERE typtype <> 'd') AS base
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// Those that ON CONFLICT can go by.
const UNIQUE_INDEXES: &str = "
    SELECT ARRAY(SELECT attname::text FROM pg_attribute
        WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))
    FROM pg_index WHERE indrelid = to_regclass($1)
        AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL";

pub struct Relation {
    pub columns: Vec<Column>,
    /// COPY can write to it, as it cannot to a view or under row security.
    pub takes_copy: bool,
    /// A foreign key of another table refers to it.
    pub is_referenced: bool,
}

pub struct Column {
    pub name: String,
    /// Its type, or that beneath its domain, unless the database has defined that.
    pub of: Option<Type>,
    modifier: i32,
    /// Its type as it was declared, and without limits, such as a length, to which a cast would cut a value.
    pub declared: String,
    pub unlimited: String,
    pub is_enum: bool,
    /// It is NOT NULL and has no default.
    pub is_required: bool,
    pub is_generated: bool,
}

impl Relation {
    pub fn find(transaction: &mut Transaction, table: &TableName) -> Result<Option<Self>, Fault> {
        let name = table.to_string();
        let mut ask = |query| transaction.query_typed(query, &[(&name, Type::TEXT)]);
        let Some(found) = ask(RELATION)?.pop() else { return Ok(None) };
        let columns = ask(COLUMNS)?.into_iter().map(|row| {
            Ok::<_, Fault>(Column {
                name: row.try_get(0)?,
                of: Type::from_oid(row.try_get(1)?),
                modifier: row.try_get(2)?,
                declared: row.try_get(3)?,
                unlimited: row.try_get(4)?,
                is_enum: row.try_get(5)?,
                is_required: row.try_get(6)?,
                is_generated: row.try_get(7)?,
            })
        });
        Ok(Some(Self {
            columns: columns.collect::<Result<_, _>>()?,
            takes_copy: found.try_get(0)?,
            is_referenced: found.try_get(1)?,
        }))
    }

    /// The columns of each unique index.
    pub fn unique_keys(
        transaction: &mut Transaction,
        table: &TableName,
    ) -> Result<Vec<Vec<String>>, Fault> {
        let rows = transaction.query_typed(UNIQUE_INDEXES, &[(&table.to_string(), Type::TEXT)])?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
    }

    /// The column of this name, or else of this name in other letters.
    pub fn column(&self, name: &str) -> Option<&Column> {
        let exact = self.columns.iter().find(|it| it.name == name);
        exact.or_else(|| self.columns.iter().find(|it| same_name(&it.name, name)))
    }
}

impl Column {
    /// The precision and the scale of a `numeric`, or of its items, if it has any.
    pub fn digits(&self) -> Option<(i32, i32)> {
        let packed = self.modifier.checked_sub(4).filter(|it| *it >= 0)?;
        Some((packed >> 16, ((packed & 0x7ff) ^ 0x400) - 0x400))
    }

    /// The type in which it is read. What SQL has no type for is a STRING.
    pub fn sql_type(&self) -> DataType {
        let plain = |of: &Type| match (of, self.digits()) {
            (&Type::NUMERIC, Some((precision @ 1..=38, scale)))
                if (0..=precision).contains(&scale) =>
            {
                DataType::Decimal128(precision as u8, scale as i8)
            }
            // As in Spark.
            (&Type::NUMERIC, None) => DataType::Decimal128(38, 18),
            _ => {
                equals().into_iter().find(|(_, own, _)| own == of).map_or(DataType::Utf8, |it| it.0)
            }
        };
        match self.of.as_ref().map(|of| (of, of.kind())) {
            Some((_, Kind::Array(item))) if *item != Type::BYTEA => types::array(&plain(item)),
            Some((of, _)) => plain(of),
            None => DataType::Utf8,
        }
    }
}

/// The types of SQL that PostgreSQL has an equal of, each with that and with an array of that.
fn equals() -> [(DataType, Type, Type); 11] {
    [
        (DataType::Boolean, Type::BOOL, Type::BOOL_ARRAY),
        (DataType::Int16, Type::INT2, Type::INT2_ARRAY),
        (DataType::Int32, Type::INT4, Type::INT4_ARRAY),
        (DataType::Int64, Type::INT8, Type::INT8_ARRAY),
        (DataType::Float32, Type::FLOAT4, Type::FLOAT4_ARRAY),
        (DataType::Float64, Type::FLOAT8, Type::FLOAT8_ARRAY),
        (DataType::Utf8, Type::TEXT, Type::TEXT_ARRAY),
        (DataType::Binary, Type::BYTEA, Type::BYTEA_ARRAY),
        (DataType::Date32, Type::DATE, Type::DATE_ARRAY),
        (types::timestamp(), Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY),
        (types::TIMESTAMP_NTZ, Type::TIMESTAMP, Type::TIMESTAMP_ARRAY),
    ]
}

/// The type that holds values of the type `of`, unless only JSON can.
pub fn equal_of(of: &DataType) -> Option<Type> {
    let both = |of: &DataType| match of {
        DataType::Decimal128(..) => Some((Type::NUMERIC, Type::NUMERIC_ARRAY)),
        DataType::Int8 => Some((Type::INT2, Type::INT2_ARRAY)),
        DataType::Null => Some((Type::TEXT, Type::TEXT_ARRAY)),
        _ => {
            equals().into_iter().find(|(own, ..)| own == of).map(|(_, plain, array)| (plain, array))
        }
    };
    match of {
        DataType::List(item) => both(item.data_type()).map(|(_, array)| array),
        _ => both(of).map(|(plain, _)| plain),
    }
}

//! Casts that are written as functions, and functions that tell of a value or its record.

use arrow::datatypes::DataType;
use wasmhost_core::types;

use super::conditionals::coalesce;
use super::maps::field;
use crate::builtins::{Builtin, builtins};
use crate::cast::convert;
use crate::expr::{Expr, Node};
use crate::per_row::constant;
use crate::{Bound, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// A cast to BOOLEAN.
    "boolean(value)" => Scalar(|args| to(args, DataType::Boolean));
    /// A cast to TINYINT.
    "tinyint(value)" => Scalar(|args| to(args, DataType::Int8));
    /// A cast to SMALLINT.
    "smallint(value)" => Scalar(|args| to(args, DataType::Int16));
    /// A cast to INT.
    "int(value)" => Scalar(|args| to(args, DataType::Int32));
    /// A cast to BIGINT.
    "bigint(value)" => Scalar(|args| to(args, DataType::Int64));
    /// A cast to FLOAT.
    "float(value)" => Scalar(|args| to(args, DataType::Float32));
    /// A cast to DOUBLE.
    "double(value)" => Scalar(|args| to(args, DataType::Float64));
    /// A cast to DECIMAL(10, 0).
    "decimal(value)" => Scalar(|args| to(args, DataType::Decimal128(10, 0)));
    /// A cast to STRING.
    "string(value)" => Scalar(|args| to(args, DataType::Utf8));
    /// A cast to BINARY.
    "binary(value)" => Scalar(|args| to(args, DataType::Binary));
    /// A cast to DATE.
    "date(value)" => Scalar(|args| to(args, DataType::Date32));
    /// A cast to TIMESTAMP.
    "timestamp(value)" => Scalar(|args| to(args, types::timestamp()));
    /// The name of its type.
    "typeof(value)" => Scalar(|args| exactly(args).map(|[value]| constant(type_of(&value.data_type))));
    /// The file that the record came from, as a URL. Empty for a source that has no files.
    "input_file_name()" => OfFile(|metadata| {
        let paths = metadata.into_iter().map(|metadata| field(metadata, "file_path"));
        let path = paths.chain([Ok(constant(""))]).collect::<Bound<_>>()?;
        super::strings::replace(vec![coalesce(path)?, constant("file:/"), constant("file:///")])
    });
};

fn to(arguments: Vec<Expr>, to: DataType) -> Bound {
    let [value] = exactly(arguments)?;
    convert(value, &to)
}

fn type_of(of: &DataType) -> String {
    match of {
        DataType::Null => "void".into(),
        DataType::List(item) => format!("array<{}>", type_of(item.data_type())),
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|it| format!("{}:{}", it.name(), type_of(it.data_type())));
            format!("struct<{}>", fields.collect::<Vec<_>>().join(","))
        }
        _ if let Some((key, value)) = types::map_parts(of) => {
            format!("map<{},{}>", type_of(key), type_of(value))
        }
        _ => types::name(of).to_lowercase(),
    }
}

/// `call(arguments)`, but NULL where the call itself fails. An argument that fails still does.
pub(crate) fn or_null(arguments: Vec<Expr>, call: impl FnOnce(Vec<Expr>) -> Bound) -> Bound {
    // Sealed, so that `forgive` can tell where the arguments begin.
    let seal = |argument: Expr| match argument.as_constant() {
        Some(_) => argument,
        None => {
            let data_type = argument.data_type.clone();
            Expr::new(Node::Coalesce, vec![argument], data_type)
        }
    };
    Ok(forgive(call(arguments.into_iter().map(seal).collect())?))
}

fn forgive(expr: Expr) -> Expr {
    let Node::Call(kernel) = expr.node else { return expr };
    let inputs = expr.inputs.into_iter().map(forgive).collect();
    Expr::call(inputs, expr.data_type, move |inputs, _| kernel(inputs, &mut Default::default()))
}

//! A `.proto` file for some columns.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, Fields};
use prost_reflect::MessageDescriptor;
use wasmhost_core::types;

use super::{DATE, TIMESTAMP};
use crate::wire::check_name;

/// The text of a file whose one message has this full name. Readers go by the numbers of fields, so each
/// keeps the one that it has in the `earlier` version, and none of those is given to another.
pub fn generate(
    name: &str,
    columns: &Fields,
    earlier: Option<&MessageDescriptor>,
) -> Result<String, String> {
    let (package, name) = name.rsplit_once('.').unwrap_or(("", name));
    let mut imports = BTreeSet::new();
    let message = message(name, columns, earlier, &mut imports)?;
    let package = (!package.is_empty()).then(|| format!("package {package};\n"));
    let imports = imports.into_iter().map(|file| format!("import \"{file}\";\n"));
    Ok(["syntax = \"proto3\";\n".into()]
        .into_iter()
        .chain(package)
        .chain(imports)
        .chain([message])
        .collect())
}

fn message(
    name: &str,
    fields: &Fields,
    earlier: Option<&MessageDescriptor>,
    imports: &mut BTreeSet<&str>,
) -> Result<String, String> {
    let reserved = earlier.iter().flat_map(|it| it.reserved_ranges()).map(|range| range.end - 1);
    let numbers = earlier.iter().flat_map(|it| it.fields()).map(|field| field.number());
    let used = numbers.chain(reserved).max().unwrap_or(0);
    let (mut lines, mut last, mut highest) = (Vec::new(), used, 0);
    for field in fields {
        let old = earlier.and_then(|it| it.get_field_by_name(field.name()));
        let number = old.as_ref().map_or(last + 1, |it| it.number());
        (last, highest) = (last.max(number), highest.max(number));
        let mut single = |of: &DataType| {
            let DataType::Struct(inner) = of else { return plain(of, imports).map(String::from) };
            let own = format!("Field{number}");
            let old = old
                .as_ref()
                .and_then(|it| it.parent_message().child_messages().find(|it| it.name() == own));
            lines.push(message(&own, inner, old.as_ref(), imports)?);
            Ok(own)
        };
        let declared = match field.data_type() {
            DataType::List(item) => format!("repeated {}", single(item.data_type())?),
            of if let Some((key, value)) = types::map_parts(of) => {
                format!("map<{}, {}>", single(key)?, single(value)?)
            }
            // NULL is then told from zero.
            of => format!("optional {}", single(of)?),
        };
        lines.push(format!("{declared} {} = {number};", check_name(field.name())?));
    }
    lines.extend((highest < used).then(|| format!("reserved {used};")));
    let body: String =
        lines.iter().flat_map(|it| it.lines()).map(|line| format!("  {line}\n")).collect();
    Ok(format!("message {name} {{\n{body}}}\n"))
}

fn plain(of: &DataType, imports: &mut BTreeSet<&str>) -> Result<&'static str, String> {
    let mut imported = |name, file| (name, imports.insert(file)).0;
    Ok(match of {
        DataType::Boolean => "bool",
        DataType::Int8 | DataType::Int16 | DataType::Int32 => "int32",
        DataType::Int64 => "int64",
        DataType::Float32 => "float",
        DataType::Float64 => "double",
        DataType::Binary => "bytes",
        DataType::Null | DataType::Utf8 | DataType::Decimal128(..) | &types::TIMESTAMP_NTZ => {
            "string"
        }
        DataType::Timestamp(..) => imported(TIMESTAMP, "google/protobuf/timestamp.proto"),
        DataType::Date32 => imported(DATE, "google/type/date.proto"),
        _ => {
            return Err(format!(
                "Protobuf cannot have {} directly in an ARRAY or a MAP",
                types::name(of)
            ));
        }
    })
}

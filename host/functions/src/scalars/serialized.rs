//! Functions on Avro and Protobuf.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::DataType;
use wasmhost_core::declaration::{count, flag};
use wasmhost_core::{Failures, Result};

use super::options::Options;
use crate::avro::{self, Schema, Style};
use crate::builtins::{Builtin, builtins};
use crate::expr::{Expr, Form, Logical};
use crate::literal::constant_text;
use crate::protobuf::{self, Files, Mapping, MessageDescriptor, message_named};
use crate::{Bound, Unfit, because};

pub const ALL: &[Builtin] = builtins! {
    /// The value of a datum with no framing, by its writer's schema in JSON. It takes a map of `mode`,
    /// `recursiveFieldMaxDepth`, and `avroSchema` for the reader's. A bad datum rejects the record,
    /// unless the mode is `PERMISSIVE`.
    "from_avro(data, schema[, options])" => OfSchema(from_avro);
    /// A value as such a datum. Without a schema, each part is a union with `null`, except constants
    /// and what `struct`, `named_struct`, `array` or `map` makes in the call itself.
    "to_avro(value[, schema])" => OfSchema(to_avro);
    /// The struct of a message with no framing. `descriptors` is the path of a `.proto` file or of a
    /// descriptor set, or the bytes of a set. As in Spark, a zero or an empty string is NULL unless
    /// `emit.default.values` is `true`. The map also takes `mode`, `recursive.fields.max.depth`,
    /// `enums.as.ints`, `upcast.unsigned.ints`, `unwrap.primitive.wrapper.types` and
    /// `convert.any.fields.to.json`.
    "from_protobuf(data, message, descriptors[, options])" => OfSchema(from_protobuf);
    /// A struct as such a message.
    "to_protobuf(value, message, descriptors)" => OfSchema(to_protobuf);
};

fn from_avro(mut arguments: Vec<Expr>, _: &Path) -> Bound {
    let options =
        Options::take_only(&mut arguments, 2, &["mode", "avroSchema", "recursiveFieldMaxDepth"])?;
    let writer = avro_schema(constant_text(&arguments[1]))?;
    let reader = options.get("avroSchema").map(|text| avro_schema(Some(text))).transpose()?;
    let recursion = options.parsed("recursiveFieldMaxDepth", count)?;
    let to = reader.as_ref().unwrap_or(&writer).sql_type(recursion).map_err(unusable)?;
    let is_strict = options.get("mode").is_none() || options.is_strict()?;
    if !is_strict && !matches!(to, DataType::Struct(_)) {
        return Err(because("the mode PERMISSIVE needs a record"));
    }
    let bad = if is_strict { Bad::Rejected } else { Bad::NullFields };
    parsing(arguments.remove(0), to, bad, move |data, to, failures| {
        let datums: Vec<_> = failures.map(data.iter().copied(), |mut it| Ok(writer.take(&mut it)?));
        avro::Reading::new(&writer, reader.as_ref())
            .resolving_symbols()
            .column(&datums, to, failures)
    })
}

fn to_avro(mut arguments: Vec<Expr>, _: &Path) -> Bound {
    let schema = match &arguments[..] {
        [_, schema] if !schema.data_type.is_null() => avro_schema(constant_text(schema))?,
        [value] | [value, _] => {
            let is_known = value.as_constant().is_some_and(|it| !has_null(&it.to_data()));
            let style = match is_known {
                true => Style::SparkNotNull,
                false => value.logical.as_deref().map_or(Style::Spark, style_of),
            };
            Schema::for_type(&value.data_type, avro::USUAL_NAME, &style).map_err(Unfit::Because)?
        }
        _ => return Err(Unfit::Types),
    };
    schema.check(&arguments[0].data_type).map_err(Unfit::Because)?;
    let write =
        move |values: &_, failures: &mut _| Ok(Arc::new(schema.write(values, &[], failures)?) as _);
    Ok(arguments.remove(0).map(DataType::Binary, write))
}

/// Where Spark takes it that `value` can be NULL.
fn style_of(value: &Logical) -> Style {
    let all = || value.arguments.iter().map(|it| style_of(it));
    let values = || all().skip(1).step_by(2);
    let common = |styles: Vec<Style>| match &styles[..] {
        [first, rest @ ..] if rest.iter().all(|it| it == first) => vec![first.clone()],
        _ => vec![Style::Spark],
    };
    match &value.form {
        Form::Text(_) => Style::SparkNotNull,
        Form::Literal(sql) if sql != "NULL" => Style::SparkNotNull,
        Form::Function(name) => match name.as_str() {
            "struct" => Style::SparkBuilt(all().collect()),
            "named_struct" => Style::SparkBuilt(values().collect()),
            "array" => Style::SparkBuilt(common(all().collect())),
            "map" => Style::SparkBuilt(common(values().collect())),
            _ => Style::Spark,
        },
        _ => Style::Spark,
    }
}

fn has_null(values: &arrow::array::ArrayData) -> bool {
    values.null_count() > 0 || values.child_data().iter().any(has_null)
}

fn from_protobuf(mut arguments: Vec<Expr>, base: &Path) -> Bound {
    const FLAGS: [&str; 5] = [
        "emit.default.values",
        "upcast.unsigned.ints",
        "unwrap.primitive.wrapper.types",
        "enums.as.ints",
        "convert.any.fields.to.json",
    ];
    const DEPTH: &str = "recursive.fields.max.depth";
    let options = Options::take_only(&mut arguments, 3, &[&FLAGS[..], &["mode", DEPTH]].concat())?;
    let is_set = |at: usize| options.parsed(FLAGS[at], flag).map(|it| it == Some(true));
    let mapping = Mapping {
        emits_defaults: is_set(0)?,
        widens_unsigned: is_set(1)?,
        unwraps: is_set(2)?,
        has_enums_as_ints: is_set(3)?,
        has_any_as_json: is_set(4)?,
        recursion: options.parsed(DEPTH, count)?,
        is_for_sources: false,
    };
    let writer = message(&arguments[1], &arguments[2], base)?;
    let to = DataType::Struct(mapping.columns(&writer).map_err(unusable)?);
    let is_strict = options.get("mode").is_none() || options.is_strict()?;
    let read = move |data: &[Option<&[u8]>], to: &DataType, failures: &mut Failures| {
        protobuf::Reading { writer: &writer, reader: None, mapping }.column(data, to, failures)
    };
    parsing(arguments.remove(0), to, if is_strict { Bad::Rejected } else { Bad::Null }, read)
}

fn to_protobuf(mut arguments: Vec<Expr>, base: &Path) -> Bound {
    Options::take_only(&mut arguments, 3, &[])?;
    let [value, name, descriptors] = crate::exactly(arguments)?;
    let of = message(&name, &descriptors, base)?;
    protobuf::check(&of, &value.data_type).map_err(Unfit::Because)?;
    let write = move |values: &_, failures: &mut _| {
        Ok(Arc::new(protobuf::write(&of, values, &[], failures)?) as _)
    };
    Ok(value.map(DataType::Binary, write))
}

/// What becomes of a value that cannot be read.
#[derive(PartialEq)]
enum Bad {
    Rejected,
    Null,
    NullFields,
}

fn parsing(
    data: Expr,
    to: DataType,
    bad: Bad,
    read: impl Fn(&[Option<&[u8]>], &DataType, &mut Failures) -> Result<ArrayRef>
    + Send
    + Sync
    + 'static,
) -> Bound {
    if !matches!(data.data_type, DataType::Binary | DataType::Null) {
        return Err(Unfit::Types);
    }
    Ok(crate::cast::convert(data, &DataType::Binary)?.map(to.clone(), move |data, failures| {
        let mut own = Failures::default();
        let values = read(&Vec::from_iter(data.as_binary::<i32>()), &to, &mut own)?;
        let values = nullif(&values, &arrow::compute::not(&own.survivors(data.len()))?)?;
        if bad == Bad::Rejected {
            failures.absorb(own, |row| row);
        }
        if bad != Bad::NullFields {
            return Ok(values);
        }
        let (absent, (fields, columns, _)) =
            (is_null(&values)?, values.as_struct().clone().into_parts());
        let columns = columns.iter().map(|it| nullif(it, &absent)).collect::<Result<_, _>>()?;
        Ok(Arc::new(StructArray::try_new(fields, columns, data.nulls().cloned())?))
    }))
}

fn avro_schema(text: Option<&str>) -> Bound<Schema> {
    Schema::parse(text.ok_or_else(|| because("the schema must be a constant string"))?, &[])
        .map_err(unusable)
}

fn message(name: &Expr, descriptors: &Expr, base: &Path) -> Bound<MessageDescriptor> {
    let name = constant_text(name)
        .ok_or_else(|| because("the message's name must be a constant string"))?;
    let set = descriptors.as_constant().and_then(|it| it.as_binary_opt::<i32>()?.iter().next()?);
    let file = match (constant_text(descriptors), set) {
        (Some(path), _) => Files::read(&base.join(path)),
        (_, Some(set)) => Files::of_set(set),
        _ => return Err(because("the descriptors must be a constant: a path, or bytes")),
    };
    file.and_then(|file| message_named(&file, name)).map_err(unusable)
}

fn unusable(cause: String) -> Unfit {
    because(format!("the schema cannot be used: {cause}"))
}

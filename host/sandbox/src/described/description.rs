//! Reads what a guest says of its functions.

use heck::ToSnakeCase;
use serde::Deserialize;

use crate::companions::Companions;
use crate::exports::Exports;
use crate::shape::{ENTRY_FIELDS, Shape};
use crate::signature::Entry;
use crate::{Function, LoadError, Parameter, State};

#[derive(Deserialize)]
struct Description {
    #[serde(default)]
    name: String,
    unusable: Option<String>,
    #[serde(default)]
    routine: u32,
    #[serde(default)]
    parameters: Vec<(String, Type)>,
    result: Option<Type>,
    aggregate: Option<Type>,
    scan: Option<Type>,
    migrate: Option<Box<Self>>,
    timer: Option<Box<Self>>,
    on_timer: Option<Box<Self>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Bool,
    S8,
    U8,
    S16,
    U16,
    S32,
    U32,
    S64,
    U64,
    F32,
    F64,
    Date,
    Timestamp,
    Decimal,
    String,
    Enum(Vec<String>),
    Bytes,
    Option(Box<Type>),
    List(Box<Type>),
    Map(Box<(Type, Type)>),
    Record(Vec<(String, Type)>),
    Tuple(Vec<Type>),
}

pub(crate) fn exports(json: &str) -> Result<Exports, LoadError> {
    let all: Vec<Description> = serde_json::from_str(json)
        .map_err(|cause| LoadError::Interface("described", format!("`start`: {cause}")))?;
    let mut exports = Exports::default();
    all.into_iter().for_each(|it| exports.add(sql_name(&it.name), it.function()));
    Ok(exports)
}

/// A name in lower case stays as it is, with any underscores at its ends.
fn sql_name(name: &str) -> String {
    if name.contains(char::is_uppercase) { name.to_snake_case() } else { name.into() }
}

impl Description {
    fn function(self) -> Result<Function, String> {
        self.unusable.map_or(Ok(()), Err)?;
        let shape = |what: &str, ty: Type| {
            ty.shape().map_err(|kind| format!("{what} uses {kind}, which has no SQL form"))
        };
        let parameters = self.parameters.into_iter().map(|(name, ty)| {
            Ok(Parameter::new(sql_name(&name), shape(&format!("parameter `{name}`"), ty)?))
        });
        let parameters = parameters.collect::<Result<_, String>>()?;
        let result = shape("its result", self.result.ok_or("it returns no value")?)?;
        let is_aggregate = self.aggregate.is_some();
        let state = self.aggregate.or(self.scan).map(|ty| shape("its state", ty)).transpose()?;
        if state.as_ref().is_some_and(Shape::is_optional) {
            return Err("its state may itself be absent".into());
        }
        let companion = |described: Option<Box<Self>>| {
            described.map(|it| Self { name: self.name.clone(), ..*it }.function()).transpose()
        };
        let companions = Companions {
            migrate: companion(self.migrate)?,
            timer: companion(self.timer)?,
            on_timer: companion(self.on_timer)?,
        };
        companions.join(Function {
            name: sql_name(&self.name),
            parameters,
            returns: result.data_type(),
            state: state.map(|shape| State::new(shape, is_aggregate)),
            result,
            entry: Entry::Routine(self.routine),
        })
    }
}

impl Type {
    /// Fails with the kind of type that stands in the way.
    fn shape(self) -> Result<Shape, &'static str> {
        Ok(match self {
            Self::Bool => Shape::Bool,
            Self::S8 => Shape::S8,
            Self::U8 => Shape::U8,
            Self::S16 => Shape::S16,
            Self::U16 => Shape::U16,
            Self::S32 => Shape::S32,
            Self::U32 => Shape::U32,
            Self::S64 => Shape::S64,
            Self::U64 => Shape::U64,
            Self::F32 => Shape::F32,
            Self::F64 => Shape::F64,
            Self::Date => Shape::Date,
            Self::Timestamp => Shape::Timestamp,
            Self::Decimal => Shape::Decimal,
            Self::String => Shape::String,
            Self::Enum(cases) => Shape::Enum(cases),
            Self::Bytes => Shape::Bytes,
            Self::Option(value) => match value.shape()? {
                Shape::Option(_) => return Err("an option of an option"),
                value => Shape::Option(Box::new(value)),
            },
            Self::List(item) => Shape::List(Box::new(item.shape()?)),
            Self::Map(entry) => {
                let fields = shapes([entry.0, entry.1])?;
                if fields[0].is_optional() {
                    return Err("a map whose key may be absent");
                }
                let names = ENTRY_FIELDS.map(String::from).into();
                Shape::Map(Box::new(Shape::Record { names, fields }))
            }
            Self::Record(fields) => {
                // As WIT spells them, so that a state can pass between a project and a source.
                let names = fields.iter().map(|(name, _)| sql_name(name).replace('_', "-"));
                let names = Vec::from_iter(names);
                if names.iter().collect::<std::collections::HashSet<_>>().len() < names.len() {
                    return Err("a record with two fields of one name");
                }
                Shape::Record { names, fields: shapes(fields.into_iter().map(|(_, ty)| ty))? }
            }
            Self::Tuple(fields) => Shape::Tuple(shapes(fields)?),
        })
    }
}

fn shapes(fields: impl IntoIterator<Item = Type>) -> Result<Vec<Shape>, &'static str> {
    let shapes = fields.into_iter().map(Type::shape).collect::<Result<Vec<_>, _>>()?;
    if shapes.is_empty() { Err("a record without fields") } else { Ok(shapes) }
}

//! Finds the functions that a loop can call, in a component that has not been compiled yet.

use wasmparser::PrimitiveValType;
use wasmparser::component_types::{
    ComponentDefinedType, ComponentEntityType, ComponentFuncTypeId, ComponentValType,
};
use wasmparser::types::TypesRef;

use super::layout::Prototype;
use crate::interface::is_plumbing;
use crate::shape::Shape;

/// `columns` serves no such function.
const STATEFUL: [&str; 7] = ["step", "merge", "finish", "scan", "migrate", "timer", "on-timer"];

pub(super) struct Exported {
    pub(super) interface: Option<String>,
    pub(super) name: String,
    pub(super) prototype: Prototype,
}

/// Among the component's `exports`, and within those that are interfaces.
pub(super) fn functions(types: TypesRef, exports: &[&str]) -> Vec<Exported> {
    let has_columns = exports.iter().any(|name| name.starts_with("wasmhost:plugin/columns@"));
    let mut all = Vec::new();
    let mut add = |interface: Option<&str>, name: &str, ty: &ComponentEntityType| {
        if let ComponentEntityType::Func(function) = ty
            && (!has_columns || interface.is_some() && STATEFUL.contains(&name))
            && let Some(prototype) = prototype(types, *function)
        {
            all.push(Exported {
                interface: interface.map(String::from),
                name: name.into(),
                prototype,
            });
        }
    };
    for export in exports.iter().filter(|name| !is_plumbing(name)) {
        match types.component_item_for_export(export).map(|item| &item.ty) {
            Some(ComponentEntityType::Instance(interface)) => {
                let members = types[*interface].exports.iter();
                members.for_each(|(name, item)| add(Some(export), name, &item.ty));
            }
            other => other.into_iter().for_each(|ty| add(None, export, ty)),
        }
    }
    all
}

fn prototype(types: TypesRef, function: ComponentFuncTypeId) -> Option<Prototype> {
    let function = Some(&types[function]).filter(|function| !function.async_)?;
    let parameters = function.params.iter();
    let parameters = parameters.map(|(name, ty)| Some((name.to_string(), shape(types, ty)?)));
    let (value, error) = match function.result.as_ref()? {
        ComponentValType::Type(id)
            if let ComponentDefinedType::Result { ok, err, .. } = &types[*id] =>
        {
            (shape(types, ok.as_ref()?)?, Some(shape(types, err.as_ref()?)?))
        }
        value => (shape(types, value)?, None),
    };
    Some(Prototype { parameters: parameters.collect::<Option<_>>()?, value, error })
}

/// As [`Shape::of`], which needs a compiled component.
fn shape(types: TypesRef, ty: &ComponentValType) -> Option<Shape> {
    let defined = match ty {
        ComponentValType::Primitive(primitive) => return of_primitive(*primitive),
        ComponentValType::Type(id) => &types[*id],
    };
    let part = |ty| shape(types, ty);
    Some(match defined {
        ComponentDefinedType::Primitive(primitive) => of_primitive(*primitive)?,
        ComponentDefinedType::Enum(cases) => {
            Shape::Enum(cases.iter().map(|it| it.to_string()).collect())
        }
        ComponentDefinedType::List { element, .. } => Shape::list(part(element)?),
        ComponentDefinedType::Option { ty, .. } => Shape::Option(Box::new(part(ty)?)),
        ComponentDefinedType::Tuple(tuple) => {
            Shape::Tuple(tuple.types.iter().map(part).collect::<Option<_>>()?)
        }
        ComponentDefinedType::Record(record) => Shape::record(
            record.fields.keys().map(|name| name.to_string()).collect(),
            record.fields.values().map(part).collect::<Option<_>>()?,
        ),
        _ => return None,
    })
}

fn of_primitive(primitive: PrimitiveValType) -> Option<Shape> {
    Some(match primitive {
        PrimitiveValType::Bool => Shape::Bool,
        PrimitiveValType::S8 => Shape::S8,
        PrimitiveValType::U8 => Shape::U8,
        PrimitiveValType::S16 => Shape::S16,
        PrimitiveValType::U16 => Shape::U16,
        PrimitiveValType::S32 => Shape::S32,
        PrimitiveValType::U32 => Shape::U32,
        PrimitiveValType::S64 => Shape::S64,
        PrimitiveValType::U64 => Shape::U64,
        PrimitiveValType::F32 => Shape::F32,
        PrimitiveValType::F64 => Shape::F64,
        PrimitiveValType::Char => Shape::Char,
        PrimitiveValType::String => Shape::String,
        PrimitiveValType::ErrorContext => return None,
    })
}

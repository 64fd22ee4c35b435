//! Reads a component's exports as functions over Arrow types.

use arrow::datatypes::DataType;
use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, Type};

use crate::columns::FastPath;
use crate::shape::{Shape, snake_case};

/// An export that can be called on arrays.
#[derive(Clone, Debug)]
pub struct Function {
    /// In snake_case.
    pub name: String,
    /// In the order of a call's arguments.
    pub parameters: Vec<Parameter>,
    /// The type of its results, any of which may be NULL.
    pub returns: DataType,

    pub(crate) result: Shape,
    pub(crate) export: ComponentExportIndex,
    /// The number by which the `columns` interface knows it.
    pub(crate) number: Option<u32>,
}

/// One of a function's parameters.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// In snake_case.
    pub name: String,
    /// The type that its arguments must have.
    pub data_type: DataType,
    pub(crate) shape: Shape,
}

/// An exported function that cannot be called on arrays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unusable {
    /// In snake_case.
    pub name: String,
    /// What stands in the way.
    pub reason: String,
}

#[derive(Default)]
pub(crate) struct Exports {
    pub(crate) functions: Vec<Function>,
    pub(crate) unusable: Vec<Unusable>,
}

impl Exports {
    pub(crate) fn of(component: &Component, fast_path: Option<&FastPath>) -> Self {
        let mut exports = Self::default();
        for (wit_name, ty, export) in exported_functions(component) {
            let name = snake_case(&wit_name);
            let function = if exports.functions.iter().any(|function| function.name == name) {
                Err("an earlier export has the same name".to_owned())
            } else {
                let number = fast_path.and_then(|fast_path| fast_path.number_of(&wit_name));
                Function::new(&name, &ty, export, number)
            };
            match function {
                Ok(function) => exports.functions.push(function),
                Err(reason) => exports.unusable.push(Unusable { name, reason }),
            }
        }
        exports
    }
}

/// The functions at the top level and inside interfaces, in the order of their declaration.
fn exported_functions(component: &Component) -> Vec<(String, ComponentFunc, ComponentExportIndex)> {
    let engine = component.engine();
    let mut functions = Vec::new();
    let mut add = |interface: Option<&ComponentExportIndex>, name: &str| {
        if let Some((ComponentItem::ComponentFunc(ty), export)) =
            component.get_export(interface, name)
        {
            functions.push((name.to_owned(), ty, export));
        }
    };
    for (name, item) in component.component_type().exports(engine) {
        match item.ty {
            ComponentItem::ComponentInstance(_) if is_plumbing(name) => {}
            ComponentItem::ComponentInstance(interface) => {
                let index = component.get_export_index(None, name);
                interface.exports(engine).for_each(|(name, _)| add(index.as_ref(), name));
            }
            _ => add(None, name),
        }
    }
    functions
}

/// Whether an interface is ours or a toolchain's, not the author's. componentize-py adds `exports`.
fn is_plumbing(interface: &str) -> bool {
    interface.starts_with("wasmhost:plugin/") || interface == "exports"
}

impl Function {
    /// Whether it takes whole chunks through the `columns` interface.
    pub fn has_fast_path(&self) -> bool {
        self.number.is_some()
    }

    fn new(
        name: &str,
        ty: &ComponentFunc,
        export: ComponentExportIndex,
        number: Option<u32>,
    ) -> Result<Self, String> {
        if name.starts_with('[') {
            return Err("it belongs to a resource".into());
        }
        if ty.async_() {
            return Err("it is async".into());
        }
        let parameters =
            ty.params().map(|(name, ty)| Parameter::new(name, &ty)).collect::<Result<_, _>>()?;
        let value = match ty.results().next() {
            Some(Type::Result(result)) => result.ok(),
            other => other,
        };
        let result = Shape::of(&value.ok_or("it returns no value")?)
            .map_err(|kind| format!("its result uses {kind}, which has no SQL form"))?;
        Ok(Self {
            name: name.to_owned(),
            parameters,
            returns: result.data_type(),

            result,
            export,
            number,
        })
    }
}

impl Parameter {
    fn new(wit_name: &str, ty: &Type) -> Result<Self, String> {
        let name = snake_case(wit_name);
        let shape = Shape::of(ty)
            .map_err(|kind| format!("parameter `{name}` uses {kind}, which has no SQL form"))?;
        Ok(Self { name, data_type: shape.data_type(), shape })
    }
}

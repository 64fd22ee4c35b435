//! Finds the functions of an interface of the `wit/` package among a component's exports.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex, ComponentNamedList, Lift, Lower};

use crate::LoadError;

/// The export of a plugin that was wrapped with loops, under which its own exports are.
pub(crate) const PLUGIN: &str = "wasmhost:wrapped/plugin";

/// The export under which the plugin's own are, if it has been wrapped.
pub(crate) fn root(component: &Component) -> Option<ComponentExportIndex> {
    component.get_export_index(None, PLUGIN)
}

/// Whether an interface is ours or a toolchain's, not the author's. componentize-py adds `exports`.
pub(crate) fn is_plumbing(interface: &str) -> bool {
    interface.starts_with("wasmhost:plugin/") || interface == "exports"
}

pub(crate) struct Interface<'a> {
    component: &'a Component,
    name: &'static str,
    index: ComponentExportIndex,
}

impl<'a> Interface<'a> {
    pub(crate) fn of(component: &'a Component, name: &'static str) -> Option<Self> {
        let (root, whole_name) = (root(component), format!("wasmhost:plugin/{name}@0.1.0"));
        let index = component.get_export_index(root.as_ref(), whole_name)?;
        Some(Self { component, name, index })
    }

    /// Fails unless the function is there, with these types.
    pub(crate) fn find<Parameters, Results>(
        &self,
        function: &str,
    ) -> Result<ComponentExportIndex, LoadError>
    where
        Parameters: ComponentNamedList + Lower,
        Results: ComponentNamedList + Lift,
    {
        let mismatch = |problem| LoadError::Interface(self.name, problem);
        let Some((ComponentItem::ComponentFunc(ty), export)) =
            self.component.get_export(Some(&self.index), function)
        else {
            return Err(mismatch(format!("it has no function `{function}`")));
        };
        ty.typecheck::<Parameters, Results>(&self.component.component_type().instance_type())
            .map_err(|error| mismatch(format!("`{function}`: {error:#}")))?;
        Ok(export)
    }
}

//! A plugin's function, as a plan knows it.

use std::sync::Arc;

use arrow::datatypes::DataType;
use wasmhost_core::types;
use wasmhost_functions::expr::{CallSite, Callee, Expr, Form, Node, Slot};
use wasmhost_sandbox::{Function, Kind};
use wasmhost_state::Column;

/// A function, as it was when the job was planned, and the place of its plugin among the job's.
#[derive(Debug, Clone)]
pub struct PluginFunction {
    /// That place.
    pub plugin: usize,
    /// Its signature.
    pub function: Arc<Function>,
}

impl PluginFunction {
    /// What an expression knows it by.
    pub fn callee(&self) -> Callee {
        let Function { name, parameters, .. } = &*self.function;
        Callee { plugin: self.plugin, name: name.as_str().into(), arity: parameters.len() }
    }

    /// A call of a scalar function, or the result of an aggregate from its state.
    pub(crate) fn call(&self, inputs: Vec<Expr>, site: CallSite) -> Expr {
        let arguments = Vec::from_iter(inputs.iter().map(|input| input.logical.clone()));
        Expr::new(Node::Plugin(self.callee()), inputs, self.function.returns.clone())
            .meaning(Form::Plugin(self.callee(), site), arguments)
    }
}

/// A function as SQL sees it, such as `top_k(value STRING) -> ARRAY<STRING>`.
pub fn signature(function: &Function) -> String {
    let parameters = function.parameters.iter();
    let parameters: Vec<_> =
        parameters.map(|it| format!("{} {}", it.name, types::name(&it.data_type))).collect();
    let over = if function.kind() == Kind::Scan { " OVER (PARTITION BY …)" } else { "" };
    let returns = types::name(&function.returns);
    format!("{}({}){over} -> {returns}", function.name, parameters.join(", "))
}

/// One call of a plugin's function that has a state.
#[derive(Clone)]
pub struct PluginCall {
    /// The function.
    pub function: PluginFunction,
    /// The call, as a fingerprint.
    pub fingerprint: String,
    /// Where its arguments are.
    pub arguments: Vec<Slot>,
}

impl PluginCall {
    /// The type of an array of its states, until a migration changes that.
    pub(crate) fn state_type(&self) -> DataType {
        let state = self.function.function.state.as_ref();
        state.map_or(DataType::Null, |state| state.data_type.clone())
    }

    pub(crate) fn state_column(&self) -> Column {
        let wit = self.function.function.state.as_ref().map(|state| state.wit());
        Column { fingerprint: self.fingerprint.clone(), data_type: wit.unwrap_or_default() }
    }
}

//! A plugin's function, as a plan knows it.

use std::sync::Arc;

use wasmhost_functions::expr::{Callee, Expr, Node};
use wasmhost_sandbox::Function;

/// A function, as it was when the job was planned, and the place of its plugin among the job's.
#[derive(Debug, Clone)]
pub(crate) struct PluginFunction {
    pub plugin: usize,
    pub function: Arc<Function>,
}

impl PluginFunction {
    pub fn callee(&self) -> Callee {
        let Function { name, parameters, .. } = &*self.function;
        Callee { plugin: self.plugin, name: name.as_str().into(), arity: parameters.len() }
    }

    /// A call of a scalar function, or the result of an aggregate from its state.
    pub fn call(&self, inputs: Vec<Expr>) -> Expr {
        Expr { node: Node::Plugin(self.callee()), inputs, data_type: self.function.returns.clone() }
    }
}

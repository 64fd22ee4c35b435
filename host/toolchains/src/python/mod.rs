//! What both forms of a Python plugin carry as files.

mod interpreter;
mod packages;

pub(crate) use interpreter::{Interpreter, componentize_py};
pub(crate) use packages::{Needs, search_path};

//! Checks that a function can be exported, and maps its types.

use quote::format_ident;
use syn::{Error, FnArg, GenericParam, Ident, Item, ItemMod, Pat, Result, ReturnType};

use crate::types::{Direction, Mapped, Types, split};

pub struct Signature<'file> {
    pub name: &'file Ident,
    pub parameters: Vec<(&'file Ident, Mapped)>,
    /// Without the `Result` around it, if there is one.
    pub value: Mapped,
    pub is_fallible: bool,
}

/// Functions that are exported together.
pub struct Interface<'file> {
    /// `None` for the top level of the file.
    pub module: Option<&'file Ident>,
    pub functions: Vec<Signature<'file>>,
}

impl<'file> Interface<'file> {
    /// The aggregate or the scan that `module` holds. Its other items are the author's business.
    pub fn of(module: &'file ItemMod, types: &mut Types) -> Result<Self> {
        let items = module.content.iter().flat_map(|(_, items)| items);
        let find = |name: &str| {
            items.clone().find_map(|item| match item {
                Item::Fn(function) if function.sig.ident == name => Some(&function.sig),
                _ => None,
            })
        };
        let parts = match (find("scan"), ["step", "merge", "finish"].map(find)) {
            (Some(scan), [None, None, None]) => vec![scan],
            (None, [Some(step), Some(merge), Some(finish)]) => vec![step, merge, finish],
            _ => {
                let rule = "a `#[udf]` module has either `step`, `merge` and `finish`, or `scan`";
                return Err(Error::new_spanned(&module.ident, rule));
            }
        };
        let functions = parts.into_iter().map(|part| Signature::of(part, types));
        Ok(Self { module: Some(&module.ident), functions: functions.collect::<Result<_>>()? })
    }

    pub fn name(&self) -> Ident {
        self.module.cloned().unwrap_or_else(|| format_ident!("functions"))
    }
}

impl<'file> Signature<'file> {
    pub fn of(function: &'file syn::Signature, types: &mut Types) -> Result<Self> {
        if function.asyncness.is_some() || function.unsafety.is_some() {
            return Err(Error::new_spanned(function, "a `#[udf]` cannot be async or unsafe"));
        }
        let is_lifetime = |generic: &&GenericParam| matches!(generic, GenericParam::Lifetime(_));
        if let Some(generic) = function.generics.params.iter().find(|g| !is_lifetime(g)) {
            return Err(Error::new_spanned(
                generic,
                "a `#[udf]` can be generic only over lifetimes",
            ));
        }
        let ReturnType::Type(_, returned) = &function.output else {
            return Err(Error::new_spanned(function, "a `#[udf]` must return a value"));
        };
        let success = split(returned)
            .filter(|(name, _)| *name == "Result")
            .and_then(|(_, arguments)| arguments.first().copied());
        let parameters = function.inputs.iter().map(|input| parameter(input, types));
        Ok(Self {
            name: &function.ident,
            parameters: parameters.collect::<Result<_>>()?,
            value: types.map(success.unwrap_or(returned), Direction::Output)?,
            is_fallible: success.is_some(),
        })
    }
}

fn parameter<'file>(input: &'file FnArg, types: &mut Types) -> Result<(&'file Ident, Mapped)> {
    if let FnArg::Typed(typed) = input
        && let Pat::Ident(pattern) = &*typed.pat
    {
        return Ok((&pattern.ident, types.map(&typed.ty, Direction::Input)?));
    }
    Err(Error::new_spanned(input, "write this parameter as `name: Type`"))
}

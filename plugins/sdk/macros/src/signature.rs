//! Checks that a function can be exported, and maps its types.

use quote::format_ident;
use syn::{
    Error, FnArg, GenericParam, Ident, Item, ItemFn, ItemMod, Pat, Result, ReturnType, Type,
    Visibility,
};

use crate::types::{Direction, Mapped, Types, split};

/// What may stand beside `scan` or `step`. The host checks their types.
const COMPANIONS: [&str; 3] = ["migrate", "timer", "on_timer"];

pub struct Signature<'file> {
    pub name: &'file Ident,
    pub parameters: Vec<Parameter<'file>>,
    /// Without the `Result` around it, if there is one.
    pub value: Mapped,
    pub is_fallible: bool,
}

pub struct Parameter<'file> {
    pub name: &'file Ident,
    pub ty: Mapped,
    /// It is a reference to something that is made from a string.
    pub is_parsed: bool,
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
        // One that is private is a helper that happens to have the name.
        let companions = items.filter_map(|item| match item {
            Item::Fn(ItemFn { vis: Visibility::Inherited, .. }) => None,
            Item::Fn(ItemFn { sig, .. }) if COMPANIONS.iter().any(|it| sig.ident == it) => {
                Some(sig)
            }
            _ => None,
        });
        let functions = parts.into_iter().chain(companions).map(|part| Signature::of(part, types));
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
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        if let Some(parsed) = parameters.iter().find(|it| it.is_parsed && success.is_none()) {
            let rule = "a reference is parsed from a STRING, which can fail, so return a `Result`";
            return Err(Error::new_spanned(parsed.name, rule));
        }
        Ok(Self {
            name: &function.ident,
            parameters,
            value: types.map(success.unwrap_or(returned), Direction::Output)?,
            is_fallible: success.is_some(),
        })
    }
}

fn parameter<'file>(input: &'file FnArg, types: &mut Types) -> Result<Parameter<'file>> {
    if let FnArg::Typed(typed) = input
        && let Pat::Ident(pattern) = &*typed.pat
    {
        let is_parsed = matches!(&*typed.ty, Type::Reference(to)
            if to.mutability.is_none() && split(&to.elem).is_some_and(|(name, _)| name != "str"));
        let ty =
            if is_parsed { Mapped::string() } else { types.map(&typed.ty, Direction::Input)? };
        return Ok(Parameter { name: &pattern.ident, ty, is_parsed });
    }
    Err(Error::new_spanned(input, "write this parameter as `name: Type`"))
}

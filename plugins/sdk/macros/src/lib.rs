//! The `udf` attribute. Use it through `wasmhost-sdk`.
//!
//! A plugin's WIT world, and its one `columns` export, depend on all its functions and on the
//! structs that they name, but an attribute is shown only its own item. So each `#[udf]` reads the
//! file that it stands in and checks its own signature, and the first one generates for them all.

mod definitions;
mod entries;
mod exports;
mod names;
mod signature;
#[cfg(test)]
mod tests;
mod types;

use std::fs;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, File, Ident, Item, Result};

use crate::signature::{Interface, Signature};
use crate::types::Types;

/// Exports a function to SQL, under its own name. On a module, it exports the aggregate (`step`,
/// `merge` and `finish`) or the scan (`scan`) that the module holds, under the module's name. Any
/// `migrate`, `timer` and `on_timer` in the module go with it, if they are `pub`.
///
/// A plugin's `#[udf]` items, and the structs and enums in their signatures, all stand at the
/// top level of one file. What they call can be anywhere.
#[proc_macro_attribute]
pub fn udf(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    let generated = expand(options.into(), item.clone(), source_file().as_ref())
        .unwrap_or_else(Error::into_compile_error);
    quote! {
        #[cfg_attr(not(target_family = "wasm"), allow(dead_code))]
        #item
        #generated
    }
    .into()
}

fn source_file() -> Option<File> {
    let path = proc_macro::Span::call_site().local_file()?;
    syn::parse_file(&fs::read_to_string(path).ok()?).ok()
}

fn expand(options: TokenStream, item: TokenStream, file: Option<&File>) -> Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "`#[udf]` takes no options"));
    }
    let item: Item = syn::parse2(item)?;
    let name = udf_name(&item)
        .ok_or_else(|| Error::new_spanned(&item, "`#[udf]` belongs on a function or a module"))?;
    let items = file.map_or(&[][..], |file| &file.items);
    let udfs: Vec<_> = items.iter().filter(|item| is_udf(item)).collect();
    let Some(place) = udfs.iter().position(|other| udf_name(other) == Some(name)) else {
        // Editors and doc tests have no file to read, and need no exports.
        return Ok(quote! {
            #[cfg(target_family = "wasm")]
            compile_error!("write `#[udf]` on an item at the top level of its file");
        });
    };

    // `item` is the copy whose spans put an error in the right place.
    generate(&[&item], items)?;
    // Another item's mistake is for its own attribute to report.
    Ok(if place == 0 { generate(&udfs, items).unwrap_or_default() } else { TokenStream::new() })
}

fn generate(udfs: &[&Item], file: &[Item]) -> Result<TokenStream> {
    let (mut types, mut functions, mut modules) = (Types::new(file), Vec::new(), Vec::new());
    for udf in udfs {
        match udf {
            Item::Fn(function) => functions.push(Signature::of(&function.sig, &mut types)?),
            Item::Mod(module) => modules.push(Interface::of(module, &mut types)?),
            _ => {}
        }
    }
    Ok(exports::generate(&Interface { module: None, functions }, &modules, &types))
}

fn udf_name(item: &Item) -> Option<&Ident> {
    match item {
        Item::Fn(function) => Some(&function.sig.ident),
        Item::Mod(module) => Some(&module.ident),
        _ => None,
    }
}

fn is_udf(item: &Item) -> bool {
    let (Item::Fn(syn::ItemFn { attrs, .. }) | Item::Mod(syn::ItemMod { attrs, .. })) = item else {
        return false;
    };
    attrs.iter().filter_map(|it| it.path().segments.last()).any(|name| name.ident == "udf")
}

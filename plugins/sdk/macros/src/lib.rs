//! The `udf` attribute. Use it through `wasmhost-sdk`.
//!
//! A plugin's WIT world, and its one `columns` export, depend on all its functions and on the
//! structs that they name, but an attribute is shown only its own item. So each `#[udf]` reads the
//! file that it stands in and checks its own signature, and the first one generates for them all.

mod definitions;
mod exports;
mod names;
mod signature;
#[cfg(test)]
mod tests;
mod types;

use std::fs;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, File, Item, ItemFn, Result};

use crate::signature::Signature;
use crate::types::Types;

/// Exports a function to SQL, under its own name.
///
/// A plugin's `#[udf]` functions, and the structs and enums in their signatures, all stand at the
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
    let function: ItemFn = syn::parse2(item)
        .map_err(|error| Error::new(error.span(), "`#[udf]` belongs on a function"))?;
    let items = file.map_or(&[][..], |file| &file.items);
    let functions: Vec<_> = items.iter().filter_map(as_udf).collect();
    let Some(place) = functions.iter().position(|other| other.sig.ident == function.sig.ident)
    else {
        // Editors and doc tests have no file to read, and need no exports.
        return Ok(quote! {
            #[cfg(target_family = "wasm")]
            compile_error!("write `#[udf]` on a function at the top level of its file");
        });
    };

    // `function` is the copy whose spans put an error in the right place.
    Signature::of(&function.sig, &mut Types::new(items))?;
    if place > 0 {
        return Ok(TokenStream::new());
    }
    let mut types = Types::new(items);
    let signatures: Result<Vec<_>> =
        functions.iter().map(|function| Signature::of(&function.sig, &mut types)).collect();
    // Another function's mistake is for its own attribute to report.
    Ok(signatures.map(|all| exports::generate(&all, types.definitions())).unwrap_or_default())
}

fn as_udf(item: &Item) -> Option<&ItemFn> {
    let Item::Fn(function) = item else { return None };
    let mut names = function.attrs.iter().filter_map(|attribute| attribute.path().segments.last());
    names.any(|name| name.ident == "udf").then_some(function)
}

//! Generates a plugin's world, its plain exports and its `columns` export.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::definitions::Definition;
use crate::names;
use crate::signature::Signature;

const TYPES_WIT: &str = include_str!("../../../../wit/types.wit");

pub fn generate(functions: &[Signature], definitions: &[Definition]) -> TokenStream {
    let world = world(functions, definitions);
    let impls = definitions.iter().map(Definition::impls);
    let plain_exports = functions.iter().map(plain_export);
    let wit_names = functions.iter().map(|function| names::wit(function.name));
    let numbers = 0..functions.len() as u32;
    let chunk_calls = functions.iter().map(chunk_call);
    quote! {
        // A second file would define this again, and its name would explain the error.
        #[doc(hidden)]
        #[macro_export]
        macro_rules! keep_all_udf_functions_in_one_file { () => {} }

        #[cfg(target_family = "wasm")]
        #[allow(unsafe_code)]
        const _: () = {
            use ::std::{option::Option, result::Result, string::String, vec::Vec};
            use ::wasmhost_sdk::glue as __glue;

            mod __bindings {
                ::wasmhost_sdk::glue::wit_bindgen::generate!({
                    inline: #world,
                    path: [],
                    world: "wasmhost:udf/udf",
                    runtime_path: "::wasmhost_sdk::glue::wit_bindgen::rt",
                    with: {
                        "wasmhost:plugin/types@0.1.0":
                            ::wasmhost_sdk::bindings::wasmhost::plugin::types,
                    },
                });
            }

            #(#impls)*

            struct __Plugin;

            impl __bindings::exports::functions::Guest for __Plugin {
                #(#plain_exports)*
            }

            impl __glue::Columns for __Plugin {
                fn functions() -> Vec<String> {
                    vec![#(String::from(#wit_names)),*]
                }

                fn call(function: u32, rows: u32, arguments: Vec<__glue::Argument>) -> __glue::Answers {
                    match function {
                        #(#numbers => #chunk_calls,)*
                        _ => unreachable!("the host called the unknown function {function}"),
                    }
                }
            }

            __bindings::export!(__Plugin with_types_in __bindings);
            ::wasmhost_sdk::bindings::export_columns!(__Plugin with_types_in ::wasmhost_sdk::bindings);
        };
    }
}

/// The functions go in an interface: at the top level, one named `strlen` or `log` would replace
/// the C library's symbol of that name.
fn world(functions: &[Signature], definitions: &[Definition]) -> String {
    let definitions: String = definitions.iter().map(Definition::wit).collect();
    let functions: String = functions.iter().map(wit_function).collect();
    format!(
        "package wasmhost:udf;
         package wasmhost:plugin@0.1.0 {{ {TYPES_WIT} }}
         world udf {{
           export functions: interface {{
             use wasmhost:plugin/types@0.1.0.{{date as sql-date, timestamp as sql-timestamp}};
             {definitions}
             {functions}
           }}
         }}"
    )
}

fn wit_function(function: &Signature) -> String {
    let parameters: Vec<_> = function
        .parameters
        .iter()
        .map(|(name, ty)| format!("%{}: {}", names::wit(name), ty.wit))
        .collect();
    let value = &function.value.wit;
    let result =
        if function.is_fallible { format!("result<{value}, string>") } else { value.clone() };
    format!("%{}: func({}) -> {result};", names::wit(function.name), parameters.join(", "))
}

fn plain_export(function: &Signature) -> TokenStream {
    let (name, export) = (function.name, names::generated_member(function.name));
    let arguments: Vec<_> =
        (0..function.parameters.len()).map(|place| format_ident!("argument_{place}")).collect();
    let types = function.parameters.iter().map(|(_, ty)| &ty.plain);
    let value = &function.value.plain;
    let call = quote!(self::#name(#(__glue::Input::from_plain(&#arguments)),*));
    let (result, body) = if function.is_fallible {
        let body = quote! {
            #call.map(|value| __glue::Output::to_plain(&value)).map_err(|error| error.to_string())
        };
        (quote!(Result<#value, String>), body)
    } else {
        (quote!(#value), quote!(__glue::Output::to_plain(&#call)))
    };
    quote! {
        fn #export(#(#arguments: #types),*) -> #result {
            __glue::answer_record(|| #body)
        }
    }
}

fn chunk_call(function: &Signature) -> TokenStream {
    let name = function.name;
    let places = 0..function.parameters.len();
    let call = quote!(self::#name(#(arguments[#places].get(row)),*));
    let result = if function.is_fallible {
        call
    } else {
        quote!(Ok::<_, ::std::convert::Infallible>(#call))
    };
    quote!(__glue::answer_chunk(rows, |row| #result))
}

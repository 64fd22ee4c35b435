//! Generates a plugin's world, its plain exports and its `columns` export.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use crate::definitions::Definition;
use crate::entries::Entry;
use crate::names;
use crate::signature::{Interface, Signature};
use crate::types::Types;

const TYPES_WIT: &str = include_str!("../../../../wit/types.wit");

/// `scalars` are the functions at the top level of the file, and `modules` those with a state.
pub fn generate(scalars: &Interface, modules: &[Interface], types: &Types) -> TokenStream {
    let all = [scalars].into_iter().chain(modules);
    let interfaces: Vec<_> = all.filter(|interface| !interface.functions.is_empty()).collect();
    let world = world(&interfaces, types);
    let impls = types.definitions().iter().map(Definition::impls);
    let impls = impls.chain(types.entries().iter().map(Entry::impls));
    let guests = interfaces.iter().copied().map(guest);
    let wit_names = scalars.functions.iter().map(|function| names::wit(function.name));
    let numbers = 0..scalars.functions.len() as u32;
    let chunk_calls = scalars.functions.iter().map(chunk_call);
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

            #(#guests)*

            impl __glue::Columns for __Plugin {
                fn functions() -> Vec<String> {
                    vec![#(String::from(#wit_names)),*]
                }

                #[allow(unused_variables)]
                fn call(
                    function: u32,
                    rows: u32,
                    variants: u32,
                    arguments: Vec<__glue::Argument>,
                ) -> Vec<__glue::Answers> {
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

/// Even scalar functions go in an interface: at the top level, one named `strlen` or `log` would
/// replace the C library's symbol of that name. The author's types have one that all can use.
fn world(interfaces: &[&Interface], types: &Types) -> String {
    let ours = "use wasmhost:plugin/types@0.1.0.{
        date as sql-date, timestamp as sql-timestamp, decimal as sql-decimal
    };";
    let definitions = types.definitions().iter().map(|it| (names::wit_type(it.name), it.wit()));
    let entries = types.entries().iter().map(|it| (it.name.clone(), it.wit()));
    let (own, definitions): (String, String) = definitions
        .chain(entries)
        .map(|(name, wit)| (format!("use types.{{{name}}};"), wit))
        .unzip();
    let exports = interfaces.iter().map(|interface| {
        let functions: String = interface.functions.iter().map(wit_function).collect();
        format!(
            "export %{}: interface {{ {ours} {own} {functions} }}",
            names::wit(&interface.name())
        )
    });
    let exports: String = exports.collect();
    format!(
        "package wasmhost:udf;
         package wasmhost:plugin@0.1.0 {{ {TYPES_WIT} }}
         interface types {{ {ours} {definitions} }}
         world udf {{ {exports} }}"
    )
}

fn wit_function(function: &Signature) -> String {
    let parameters: Vec<_> = function
        .parameters
        .iter()
        .map(|it| format!("%{}: {}", names::wit(it.name), it.ty.wit))
        .collect();
    let value = &function.value.wit;
    let result =
        if function.is_fallible { format!("result<{value}, string>") } else { value.clone() };
    format!("%{}: func({}) -> {result};", names::wit(function.name), parameters.join(", "))
}

fn guest(interface: &Interface) -> TokenStream {
    let (name, module) = (names::generated_member(&interface.name()), interface.module.iter());
    let path = quote!(self #(::#module)*);
    let exports = interface.functions.iter().map(|function| plain_export(&path, function));
    quote!(impl __bindings::exports::#name::Guest for __Plugin { #(#exports)* })
}

fn plain_export(path: &TokenStream, function: &Signature) -> TokenStream {
    let (name, export) = (function.name, names::generated_member(function.name));
    let arguments = argument_names(function);
    let types = function.parameters.iter().map(|parameter| &parameter.ty.plain);
    let value = &function.value.plain;
    let values = function.parameters.iter().zip(&arguments).map(|(parameter, argument)| {
        if parameter.is_parsed {
            quote!(&::wasmhost_sdk::Parse::parse(&#argument, None).map_err(__glue::reason)?)
        } else {
            quote!(__glue::FromPlain::from_plain(&#argument))
        }
    });
    let call = quote!(#path::#name(#(#values),*));
    let (result, body) = if function.is_fallible {
        let body = quote! {
            #call.map(|value| __glue::ToPlain::to_plain(&value)).map_err(__glue::reason)
        };
        (quote!(Result<#value, String>), body)
    } else {
        (quote!(#value), quote!(__glue::ToPlain::to_plain(&#call)))
    };
    quote! {
        fn #export(#(#arguments: #types),*) -> #result {
            __glue::answer_record(|| #body)
        }
    }
}

fn chunk_call(function: &Signature) -> TokenStream {
    let (name, arguments) = (function.name, argument_names(function));
    let each = function.parameters.iter().zip(&arguments).enumerate();
    let (bindings, values): (Vec<_>, Vec<_>) = each
        .map(|(place, (parameter, argument))| match parameter.is_parsed {
            true => (
                quote!(let mut #argument = __glue::Parsed::new(&arguments[#place], variants);),
                quote!(#argument.get(call)?),
            ),
            false => (quote!(let #argument = &arguments[#place];), quote!(#argument.get(call))),
        })
        .unzip();
    let call = quote!(self::#name(#(#values),*));
    let result = if function.is_fallible { call } else { quote!(Ok::<_, &str>(#call)) };
    quote!({
        #(#bindings)*
        __glue::answer_chunk(rows, variants, |call, answered| answered.add(&#result))
    })
}

fn argument_names(function: &Signature) -> Vec<Ident> {
    (0..function.parameters.len()).map(|place| format_ident!("argument_{place}")).collect()
}

//! A Rust name in WIT, and what wit-bindgen turns that back into.

use heck::{ToKebabCase, ToSnakeCase, ToUpperCamelCase};
use quote::format_ident;
use syn::Ident;
use syn::ext::IdentExt;

pub fn wit(name: &Ident) -> String {
    name.unraw().to_string().to_kebab_case()
}

/// WIT has one namespace for types and functions, so `Url` and `url` must not meet.
pub fn wit_type(name: &Ident) -> String {
    format!("{}-type", wit(name))
}

/// The name of a generated function or field.
pub fn generated_member(name: &Ident) -> Ident {
    let name = wit(name).to_snake_case();
    syn::parse_str(&name).unwrap_or_else(|_keyword| format_ident!("{name}_"))
}

pub fn generated_case(name: &Ident) -> Ident {
    format_ident!("{}", wit(name).to_upper_camel_case())
}

pub fn generated_type(name: &Ident) -> Ident {
    format_ident!("{}", wit_type(name).to_upper_camel_case())
}

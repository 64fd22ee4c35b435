//! Generates the record that stands for an entry of a MAP, since WIT has no generic types.

use heck::ToUpperCamelCase;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::types::Mapped;

pub struct Entry {
    /// In WIT.
    pub name: String,
    pub key: Mapped,
    pub value: Mapped,
}

impl Entry {
    /// The type that wit-bindgen generates for it.
    pub fn plain(&self) -> TokenStream {
        let name = format_ident!("{}", self.name.to_upper_camel_case());
        quote!(__bindings::wasmhost::udf::types::#name)
    }

    pub fn wit(&self) -> String {
        let Self { name, key, value } = self;
        format!("record {name} {{ map-key: {}, map-value: {} }}", key.wit, value.wit)
    }

    pub fn impls(&self) -> TokenStream {
        let (plain, key, value) = (self.plain(), &self.key.plain, &self.value.plain);
        quote! {
            impl __glue::Entry for #plain {
                type Key = #key;
                type Value = #value;
                fn new(map_key: #key, map_value: #value) -> Self { Self { map_key, map_value } }
                fn parts(&self) -> (&Self::Key, &Self::Value) { (&self.map_key, &self.map_value) }
            }
        }
    }
}

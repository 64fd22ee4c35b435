//! Generates the WIT and the conversions for an author's structs and enums.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Generics, Ident, Type};

use crate::names;

pub struct Definition<'file> {
    pub name: &'file Ident,
    /// A struct with a `&'static str` can be returned but not taken, so inputs are opt-in.
    pub is_input: bool,
    generics: &'file Generics,
    body: Body<'file>,
}

pub enum Body<'file> {
    Record(Vec<Field<'file>>),
    Enum(Vec<&'file Ident>),
}

pub struct Field<'file> {
    pub name: &'file Ident,
    pub ty: &'file Type,
    pub wit: String,
}

/// The bodies of what the SDK's traits ask for.
struct Conversions {
    columns: TokenStream,
    from_plain: TokenStream,
    read: TokenStream,
    to_plain: TokenStream,
    write: TokenStream,
    pad: TokenStream,
}

impl<'file> Definition<'file> {
    pub fn new(name: &'file Ident, generics: &'file Generics, body: Body<'file>) -> Self {
        Self { name, is_input: false, generics, body }
    }

    /// The type that wit-bindgen generates for it.
    pub fn plain(&self) -> TokenStream {
        let name = names::generated_type(self.name);
        quote!(__bindings::wasmhost::udf::types::#name)
    }

    pub fn wit(&self) -> String {
        let field = |field: &Field| format!("%{}: {},", names::wit(field.name), field.wit);
        let case = |case: &&Ident| format!("%{},", names::wit(case));
        let (keyword, members): (_, String) = match &self.body {
            Body::Record(fields) => ("record", fields.iter().map(field).collect()),
            Body::Enum(cases) => ("enum", cases.iter().map(case).collect()),
        };
        format!("{keyword} {} {{ {members} }}", names::wit_type(self.name))
    }

    pub fn impls(&self) -> TokenStream {
        let (name, plain) = (self.name, self.plain());
        let Conversions { columns, from_plain, read, to_plain, write, pad } = match &self.body {
            Body::Record(fields) => record(fields, &plain),
            Body::Enum(cases) => enumeration(cases, &plain),
        };
        let (declared, used, _) = self.generics.split_for_impl();
        let lifetimes = self.generics.lifetimes();
        let outlived = self.generics.lifetimes().map(|parameter| &parameter.lifetime);
        let borrowing = quote!(<'__call: #(#outlived)+*, #(#lifetimes),*>);
        let input = self.is_input.then(|| {
            quote! {
                impl #borrowing __glue::FromPlain<'__call, #plain> for #name #used {
                    fn from_plain(plain: &'__call #plain) -> Self { #from_plain }
                }
                impl #borrowing __glue::Input<'__call> for #name #used {
                    fn read(columns: &'__call [__glue::Column], row: usize) -> Self { #read }
                }
            }
        });
        quote! {
            impl #declared __glue::Item for #name #used {}
            impl #declared __glue::Value for #name #used {
                const COLUMNS: usize = #columns;
            }
            impl #declared __glue::ToPlain<#plain> for #name #used {
                fn to_plain(&self) -> #plain { #to_plain }
            }
            impl #declared __glue::Output for #name #used {
                fn write(&self, columns: &mut [__glue::Builder]) { #write }
                fn pad(columns: &mut [__glue::Builder]) { #pad }
            }
            #input
        }
    }
}

fn record(fields: &[Field], plain: &TokenStream) -> Conversions {
    let ours: Vec<_> = fields.iter().map(|field| field.name).collect();
    let theirs: Vec<_> = ours.iter().map(|name| names::generated_member(name)).collect();
    let types: Vec<_> = fields.iter().map(|field| field.ty).collect();
    Conversions {
        columns: quote!(1 #(+ <#types as __glue::Value>::COLUMNS)*),
        from_plain: quote!(Self { #(#ours: __glue::FromPlain::from_plain(&plain.#theirs)),* }),
        read: quote! {
            let mut fields = __glue::Fields::FIRST;
            Self { #(#ours: fields.read(columns, row)),* }
        },
        to_plain: quote!(#plain { #(#theirs: __glue::ToPlain::to_plain(&self.#ours)),* }),
        write: quote! {
            columns[0].push_record();
            let mut fields = __glue::Fields::FIRST;
            #(fields.write(columns, &self.#ours);)*
        },
        pad: quote! {
            columns[0].push_record();
            let mut fields = __glue::Fields::FIRST;
            #(fields.pad::<#types>(columns);)*
        },
    }
}

fn enumeration(ours: &[&Ident], plain: &TokenStream) -> Conversions {
    let theirs: Vec<_> = ours.iter().map(|case| names::generated_case(case)).collect();
    let texts: Vec<_> = ours.iter().map(|case| names::wit(case)).collect();
    Conversions {
        columns: quote!(1),
        from_plain: quote!(match plain { #(#plain::#theirs => Self::#ours),* }),
        read: quote! {
            match <&str as __glue::Input>::read(columns, row) {
                #(#texts => Self::#ours,)*
                other => unreachable!("the host sent the unknown case {other:?}"),
            }
        },
        to_plain: quote!(match self { #(Self::#ours => #plain::#theirs),* }),
        write: quote!(__glue::Output::write(&match self { #(Self::#ours => #texts),* }, columns)),
        pad: quote!(<&str as __glue::Output>::pad(columns)),
    }
}

//! Maps the types that an author writes to WIT.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{
    Error, Fields, GenericArgument, Ident, Item, ItemEnum, ItemStruct, PathArguments, Result, Type,
};

use crate::definitions::{Body, Definition, Field};
use crate::entries::Entry;
use crate::names;

const LONGEST_TUPLE: usize = 6;

/// A type in its two other spellings.
pub struct Mapped {
    pub wit: String,
    /// As wit-bindgen writes it in the plain export.
    pub plain: TokenStream,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Input,
    Output,
}

/// Maps types, and collects the file's structs and enums that they lead to.
pub struct Types<'file> {
    items: &'file [Item],
    definitions: Vec<Definition<'file>>,
    entries: Vec<Entry>,
    /// The structs whose fields are being mapped.
    open: Vec<&'file Ident>,
}

impl<'file> Types<'file> {
    pub fn new(items: &'file [Item]) -> Self {
        Self { items, definitions: Vec::new(), entries: Vec::new(), open: Vec::new() }
    }

    pub fn definitions(&self) -> &[Definition<'file>] {
        &self.definitions
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn map(&mut self, ty: &Type, direction: Direction) -> Result<Mapped> {
        let mapped = match ty {
            Type::Reference(reference) if reference.mutability.is_none() => {
                borrowed(&reference.elem)
            }
            Type::Tuple(tuple) if (1..=LONGEST_TUPLE).contains(&tuple.elems.len()) => {
                let fields = tuple.elems.iter().map(|field| self.map(field, direction));
                let (wit, plain): (Vec<_>, Vec<_>) =
                    fields.map(|field| field.map(|f| (f.wit, f.plain))).collect::<Result<_>>()?;
                Some(Mapped::new(format!("tuple<{}>", wit.join(", ")), quote!((#(#plain,)*))))
            }
            _ => self.named(ty, direction)?,
        };
        mapped.ok_or_else(|| {
            let help = "use bool, an integer of up to 64 bits, f32, f64, char, &str, String, \
                Cow<str>, &[u8], Date, Timestamp, Decimal, Option, Vec, BTreeMap, HashMap, a \
                tuple of up to six, or a struct or enum from the top level of this file";
            Error::new_spanned(ty, format!("`{}` has no SQL form; {help}", ty.to_token_stream()))
        })
    }

    fn named(&mut self, ty: &Type, direction: Direction) -> Result<Option<Mapped>> {
        let Some((name, arguments)) = split(ty) else { return Ok(None) };
        if let Some(mapped) = self.defined(name, direction) {
            return mapped.map(Some).map_err(|error| Error::new_spanned(ty, error));
        }
        let text = name.to_string();
        Ok(match (text.as_str(), arguments.as_slice()) {
            ("bool" | "char" | "f32" | "f64" | "u8" | "u16" | "u32" | "u64", []) => {
                Some(Mapped::new(text, quote!(#name)))
            }
            ("i8" | "i16" | "i32" | "i64", []) => {
                Some(Mapped::new(text.replace('i', "s"), quote!(#name)))
            }
            ("Date" | "Timestamp", []) => {
                let wit = format!("sql-{}", names::wit(name));
                Some(Mapped::new(wit, quote!(::wasmhost_sdk::#name)))
            }
            ("Decimal", []) => {
                let plain = quote!(::wasmhost_sdk::bindings::wasmhost::plugin::types::Decimal);
                Some(Mapped::new("sql-decimal", plain))
            }
            ("String", []) => Some(Mapped::string()),
            ("Cow", [content]) if is_named(content, "str") => Some(Mapped::string()),
            ("Vec", [item]) => {
                let Mapped { wit, plain } = self.map(item, direction)?;
                Some(Mapped::new(format!("list<{wit}>"), quote!(Vec<#plain>)))
            }
            ("BTreeMap" | "HashMap", [key, ..]) if is_named(key, "Option") => {
                return Err(Error::new_spanned(key, "the key of a MAP cannot be NULL"));
            }
            ("BTreeMap" | "HashMap", [key, value, ..]) => {
                let (key, value) = (self.map(key, direction)?, self.map(value, direction)?);
                Some(self.list_of_entries(key, value))
            }
            ("Option", [value]) if is_named(value, "Option") => {
                return Err(Error::new_spanned(ty, "SQL has one NULL, so options cannot nest"));
            }
            ("Option", [value]) => {
                let Mapped { wit, plain } = self.map(value, direction)?;
                Some(Mapped::new(format!("option<{wit}>"), quote!(Option<#plain>)))
            }
            ("Result", _) => {
                return Err(Error::new_spanned(ty, "only the whole return type can be a `Result`"));
            }
            _ => None,
        })
    }

    /// Maps of the same types share a record, since an aggregate's functions must agree on a state.
    fn list_of_entries(&mut self, key: Mapped, value: Mapped) -> Mapped {
        let is_same = |it: &Entry| it.key.wit == key.wit && it.value.wit == value.wit;
        let place = self.entries.iter().position(is_same).unwrap_or(self.entries.len());
        if place == self.entries.len() {
            self.entries.push(Entry { name: format!("sql-entry{place}"), key, value });
        }
        let (name, plain) = (&self.entries[place].name, self.entries[place].plain());
        Mapped::new(format!("list<{name}>"), quote!(Vec<#plain>))
    }

    /// Maps `name` if the file defines it.
    fn defined(&mut self, name: &Ident, direction: Direction) -> Option<Result<Mapped>> {
        let items = self.items;
        let definition = items.iter().find_map(|item| match item {
            Item::Struct(item) if item.ident == *name => Some(self.record(item, direction)),
            Item::Enum(item) if item.ident == *name => Some(enumeration(item)),
            _ => None,
        })?;
        Some(definition.map(|definition| self.remember(definition, direction)))
    }

    fn remember(&mut self, definition: Definition<'file>, direction: Direction) -> Mapped {
        let mapped = Mapped::new(names::wit_type(definition.name), definition.plain());
        let known = self.definitions.iter().position(|known| known.name == definition.name);
        let place = known.unwrap_or_else(|| {
            self.definitions.push(definition);
            self.definitions.len() - 1
        });
        self.definitions[place].is_input |= direction == Direction::Input;
        mapped
    }

    fn record(
        &mut self,
        item: &'file ItemStruct,
        direction: Direction,
    ) -> Result<Definition<'file>> {
        let name = &item.ident;
        let refuse = |problem| Err(Error::new(name.span(), format!("`{name}` {problem}")));
        if !matches!(&item.fields, Fields::Named(fields) if !fields.named.is_empty()) {
            return refuse("needs named fields, which become the fields of a STRUCT");
        }
        if item.generics.lifetimes().count() < item.generics.params.len() {
            return refuse("can be generic only over lifetimes");
        }
        if self.open.contains(&name) {
            return refuse("contains itself, which no SQL type can");
        }
        self.open.push(name);
        let mut fields = Vec::new();
        for (ty, field) in item.fields.iter().filter_map(|f| Some((&f.ty, f.ident.as_ref()?))) {
            let mapped = self
                .map(ty, direction)
                .map_err(|error| Error::new(error.span(), format!("`{name}.{field}`: {error}")))?;
            fields.push(Field { name: field, ty, wit: mapped.wit });
        }
        self.open.pop();
        Ok(Definition::new(name, &item.generics, Body::Record(fields)))
    }
}

fn enumeration(item: &ItemEnum) -> Result<Definition<'_>> {
    let name = &item.ident;
    if item.variants.is_empty()
        || item.variants.iter().any(|case| !matches!(case.fields, Fields::Unit))
    {
        let problem = format!("`{name}` needs cases without fields, whose names become strings");
        return Err(Error::new(name.span(), problem));
    }
    let cases = item.variants.iter().map(|case| &case.ident).collect();
    Ok(Definition::new(name, &item.generics, Body::Enum(cases)))
}

fn borrowed(target: &Type) -> Option<Mapped> {
    match target {
        Type::Slice(slice) if is_named(&slice.elem, "u8") => {
            Some(Mapped::new("list<u8>", quote!(Vec<u8>)))
        }
        _ => is_named(target, "str").then(Mapped::string),
    }
}

impl Mapped {
    pub fn new(wit: impl Into<String>, plain: TokenStream) -> Self {
        Self { wit: wit.into(), plain }
    }

    pub fn string() -> Self {
        Self::new("string", quote!(String))
    }
}

/// The last name of a path such as `std::vec::Vec<T>`, and its type arguments.
pub fn split(ty: &Type) -> Option<(&Ident, Vec<&Type>)> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last()?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else {
        return Some((&last.ident, Vec::new()));
    };
    let types = arguments.args.iter().filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    });
    Some((&last.ident, types.collect()))
}

fn is_named(ty: &Type, name: &str) -> bool {
    split(ty).is_some_and(|(last, _)| last == name)
}

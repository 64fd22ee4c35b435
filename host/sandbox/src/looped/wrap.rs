//! Puts a plugin and the loops for its functions side by side in one component.
//!
//! The outer component must import what the plugin does, so it begins with the plugin's own first
//! sections, up to its last import.

use wasm_encoder::{
    Alias, ComponentAliasSection, ComponentExportKind as Kind, ComponentExportSection,
    ComponentInstanceSection, ComponentSection, ComponentSectionId, RawSection,
};
use wasmparser::types::Types;
use wasmparser::{ComponentTypeRef, Parser, Payload, ValidPayload, Validator, WasmFeatures};

use super::exported::{self, Exported};
use super::{LOOPS, text};
use crate::interface::PLUGIN;

/// Loops for more would only prolong compiling.
const MAX_LOOPS: usize = 500;

type Argument = (String, Kind, u32);

/// `None` if it has no function for a loop, or is not laid out as toolchains do it.
pub(crate) fn wrap(plugin: &[u8]) -> Option<Vec<u8>> {
    let Survey { head, imports, exports, types } = Survey::of(plugin)?;
    let mut functions = exported::functions(types.as_ref(), &exports);
    functions.truncate(MAX_LOOPS);
    if functions.is_empty() {
        return None;
    }
    let text = text::components(&functions);

    let mut outer = Outer { bytes: plugin[..head.end].to_vec(), counts: head.counts };
    let instance = outer.instantiate(plugin, imports);
    let named_types = outer.instantiate(&wat::parse_str(text.types).ok()?, Vec::new());
    let mut arguments = Vec::new();
    for name in (0..text.type_count).map(|number| format!("t{number}")) {
        arguments.push((name.clone(), Kind::Type, outer.alias(named_types, Kind::Type, &name)));
    }
    for (number, Exported { interface, name, .. }) in functions.iter().enumerate() {
        let owner =
            interface.as_ref().map_or(instance, |it| outer.alias(instance, Kind::Instance, it));
        arguments.push((format!("f{number}"), Kind::Func, outer.alias(owner, Kind::Func, name)));
    }
    let loops = outer.instantiate(&wat::parse_str(text.loops).ok()?, arguments);
    let mut exports = ComponentExportSection::new();
    exports.export(PLUGIN, Kind::Instance, instance, None).export(
        LOOPS,
        Kind::Instance,
        loops,
        None,
    );
    exports.append_to_component(&mut outer.bytes);
    Some(outer.bytes)
}

/// How many items of each kind a component has so far.
#[derive(Clone, Copy, Default)]
struct Counts {
    components: u32,
    functions: u32,
    instances: u32,
    types: u32,
}

impl Counts {
    fn of(validator: &Validator) -> Option<Self> {
        let types = validator.types(0)?;
        Some(Self {
            components: types.component_count(),
            functions: types.component_function_count(),
            instances: types.component_instance_count(),
            types: types.component_type_count(),
        })
    }

    /// The index of a new item.
    fn add(&mut self, kind: Kind) -> u32 {
        let count = match kind {
            Kind::Component => &mut self.components,
            Kind::Func => &mut self.functions,
            Kind::Instance => &mut self.instances,
            _ => &mut self.types,
        };
        std::mem::replace(count, *count + 1)
    }
}

/// A component up to its last import.
struct Head {
    end: usize,
    counts: Counts,
}

struct Survey<'a> {
    head: Head,
    imports: Vec<Argument>,
    exports: Vec<&'a str>,
    types: Types,
}

impl<'a> Survey<'a> {
    fn of(plugin: &'a [u8]) -> Option<Self> {
        let mut validator = Validator::new_with_features(WasmFeatures::all());
        let (mut imports, mut exports) = (Vec::new(), Vec::new());
        let (mut head, mut depth, mut has_code) =
            (Head { end: 0, counts: Counts::default() }, 0, false);
        for payload in Parser::new(0).parse_all(plugin) {
            let (payload, counts) = (payload.ok()?, Counts::of(&validator));
            let valid = validator.payload(&payload).ok()?;
            match (payload, depth) {
                (Payload::Version { range, .. }, _) => {
                    head.end = if depth == 0 { range.end } else { head.end };
                    has_code |= depth > 0;
                    depth += 1;
                }
                (Payload::End(_), 1) if let ValidPayload::End(types) = valid => {
                    return Some(Self { head, imports, exports, types });
                }
                (Payload::End(_), _) => depth -= 1,
                (Payload::ComponentImportSection(_), 1) if has_code => return None,
                (Payload::ComponentImportSection(section), 1) => {
                    head = Head { end: section.range().end, counts: counts? };
                    for import in section {
                        let import = import.ok()?;
                        let kind = match import.ty {
                            ComponentTypeRef::Func(_) => Kind::Func,
                            ComponentTypeRef::Instance(_) => Kind::Instance,
                            ComponentTypeRef::Type(_) => Kind::Type,
                            _ => return None,
                        };
                        imports.push((import.name.name.to_owned(), kind, head.counts.add(kind)));
                    }
                }
                (Payload::ComponentExportSection(section), 1) => {
                    exports.extend(section.into_iter().flatten().map(|export| export.name.name));
                }
                _ => {}
            }
        }
        None
    }
}

struct Outer {
    bytes: Vec<u8>,
    counts: Counts,
}

impl Outer {
    fn instantiate(&mut self, component: &[u8], arguments: Vec<Argument>) -> u32 {
        RawSection { id: ComponentSectionId::Component.into(), data: component }
            .append_to_component(&mut self.bytes);
        let mut instances = ComponentInstanceSection::new();
        instances.instantiate(self.counts.add(Kind::Component), arguments);
        instances.append_to_component(&mut self.bytes);
        self.counts.add(Kind::Instance)
    }

    fn alias(&mut self, instance: u32, kind: Kind, name: &str) -> u32 {
        let mut aliases = ComponentAliasSection::new();
        aliases.alias(Alias::InstanceExport { instance, kind, name });
        aliases.append_to_component(&mut self.bytes);
        self.counts.add(kind)
    }
}

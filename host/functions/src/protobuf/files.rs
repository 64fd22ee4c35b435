//! Schemas: `.proto` files, and the descriptors that `protoc` makes of them.

use std::collections::HashMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::{DescriptorPool, FileDescriptor, MessageDescriptor};
use protox::file::{
    ChainFileResolver, File, FileResolver, GoogleFileResolver, IncludeFileResolver,
};
use protox::{Compiler, Error};

/// The files that registries know unasked, besides those in `google/protobuf`. Only what bears on the
/// encoding is given.
const BUILT_IN: [(&str, &str); 7] = [
    (
        "confluent/meta.proto",
        r#"package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "google/type/date.proto",
        "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    ("google/type/decimal.proto", "package google.type; message Decimal { string value = 1; }"),
    (
        "google/type/latlng.proto",
        "package google.type; message LatLng { double latitude = 1; double longitude = 2; }",
    ),
    (
        "google/type/money.proto",
        "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type;
        message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// Whether a file of this name can be imported without being given.
pub fn is_built_in(name: &str) -> bool {
    name.starts_with("google/protobuf/") || BUILT_IN.iter().any(|(own, _)| *own == name)
}

/// Definitions by the names that they are imported as. Each is text, or a descriptor in Base64.
#[derive(Default)]
pub struct Files(pub HashMap<String, String>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let Some(definition) = self.0.get(name) else {
            let built_in = BUILT_IN.iter().find(|(own, _)| *own == name);
            let (_, source) = built_in.ok_or_else(|| Error::file_not_found(name))?;
            return File::from_source(name, &format!("syntax = \"proto3\"; {source}"));
        };
        let Ok(mut descriptor) = BASE64_STANDARD.decode(definition.trim()) else {
            return File::from_source(name, definition);
        };
        // Its name is field 1, and the last one counts.
        prost_reflect::prost::encoding::string::encode(1, &name.to_owned(), &mut descriptor);
        File::decode_file_descriptor_proto(&descriptor[..]).map_err(Error::new)
    }
}

impl Files {
    /// The file that has this `definition`, and may import the others.
    pub fn compile(mut self, definition: &str) -> Result<FileDescriptor, String> {
        const NAME: &str = "(schema).proto";
        self.0.insert(NAME.into(), definition.into());
        compile(NAME, ChainFileResolver::new(), self)
    }

    /// A `.proto` file, whose imports are found from its folder or from one above that. Any other file is
    /// a set of descriptors, of which this gives the last.
    pub fn read(path: &Path) -> Result<FileDescriptor, String> {
        let unreadable = |cause| format!("cannot read {}: {cause}", path.display());
        let bytes = std::fs::read(path).map_err(unreadable)?;
        if path.extension().is_none_or(|it| it != "proto") {
            return Self::of_set(&bytes);
        }
        let (path, mut folders) =
            (std::path::absolute(path).map_err(unreadable)?, ChainFileResolver::new());
        path.ancestors().skip(1).for_each(|it| folders.add(IncludeFileResolver::new(it.into())));
        compile(&path.file_name().unwrap_or_default().to_string_lossy(), folders, Self::default())
    }

    /// The last file in what `protoc --include_imports --descriptor_set_out` writes.
    pub fn of_set(bytes: &[u8]) -> Result<FileDescriptor, String> {
        let pool = DescriptorPool::decode(bytes).map_err(|cause| {
            format!("it is no descriptor set with all its imports, nor named `.proto`: {cause}")
        })?;
        pool.files().last().ok_or("it describes no file".into())
    }
}

fn compile(
    name: &str,
    mut first: ChainFileResolver,
    files: Files,
) -> Result<FileDescriptor, String> {
    let mut all = ChainFileResolver::new();
    first.add(files);
    all.add(GoogleFileResolver::new());
    all.add(first);
    let mut compiler = Compiler::with_file_resolver(all);
    // Only this form of the error has its line.
    compiler.open_file(name).map_err(|cause| format!("{cause:?}"))?;
    compiler.descriptor_pool().get_file_by_name(name).ok_or("it is empty".into())
}

/// A file's descriptor in Base64, which a registry takes in place of its text.
pub fn definition(file: &FileDescriptor) -> String {
    BASE64_STANDARD.encode(file.file_descriptor_proto().encode_to_vec())
}

/// The message that is meant unless one is named.
pub fn first_message(file: &FileDescriptor) -> Result<MessageDescriptor, String> {
    message_at(file, &[0]).ok_or("it has no message".into())
}

/// The message of a file, or of those that came with it, that has this full name or this name alone.
pub fn message_named(file: &FileDescriptor, name: &str) -> Result<MessageDescriptor, String> {
    let pool = file.parent_pool();
    let mut namesakes = pool.all_messages().filter(|message| message.name() == name);
    match (pool.get_message_by_name(name), namesakes.next(), namesakes.next()) {
        (Some(message), ..) | (None, Some(message), None) => Ok(message),
        (None, None, _) => Err(format!("it has no message `{name}`")),
        (None, Some(a), Some(b)) => {
            Err(format!("`{name}` may be `{}` or `{}`", a.full_name(), b.full_name()))
        }
    }
}

/// The message at these places: among those of the file, among those within that one, and so on.
pub fn message_at(file: &FileDescriptor, path: &[usize]) -> Option<MessageDescriptor> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(file.messages().nth(*first)?, |outer, at| outer.child_messages().nth(*at))
}

/// What [`message_at`] finds it by.
pub fn path_of(message: &MessageDescriptor) -> Vec<usize> {
    message.path().iter().skip(1).step_by(2).map(|place| *place as usize).collect()
}

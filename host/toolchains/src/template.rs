//! The files of a new source, from `plugins/templates`.

/// The name and text of each file of a new source.
pub(crate) type Template = &'static [(&'static str, &'static str)];

/// Files of a folder in `plugins/templates`, as a [`Template`].
macro_rules! template {
    ($folder:literal: $($file:literal),*) => {
        &[$(($file, include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"), "/../../plugins/templates/", $folder, "/", $file
        )))),*]
    };
}
pub(crate) use template;

//! The columns that a name can refer to.

use sqlparser::ast::{Ident, WildcardAdditionalOptions};
use wasmhost_core::declaration::Name;
use wasmhost_core::{Diagnostic, is_near};

use super::flow::Term;
use super::time::SESSION;

#[derive(Clone)]
pub struct Column {
    /// The name or alias of what it belongs to, in lower case.
    pub owner: String,
    /// As it was written.
    pub name: Name,
    pub term: Term,
    pub reach: Reach,
}

/// How a column can be asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Any,
    /// `*` leaves it out.
    ByName,
    /// It is the second copy of a `USING` key.
    ByOwner,
}

impl Column {
    pub fn new(name: Name, term: Term) -> Self {
        Self { owner: String::new(), name, term, reach: Reach::Any }
    }

    pub fn is(&self, name: &str) -> bool {
        if name.is_ascii() && self.name.text.is_ascii() {
            return name.eq_ignore_ascii_case(&self.name.text);
        }
        self.name.key() == name.to_lowercase()
    }
}

/// The column that `path` begins with, and the fields that follow. `None` if there is none.
pub fn find<'a>(
    columns: &'a [Column],
    path: &'a [Ident],
) -> Result<Option<(&'a Column, &'a [Ident])>, Diagnostic> {
    let owned = |column: &&Column| match path {
        [owner, name, ..] => column.owner == owner.value.to_lowercase() && column.is(&name.value),
        _ => false,
    };
    let bare = |column: &&Column| column.reach != Reach::ByOwner && column.is(&path[0].value);
    let (found, used) = match columns.iter().filter(owned).collect::<Vec<_>>() {
        none if none.is_empty() => (columns.iter().filter(bare).collect(), 1),
        some => (some, 2),
    };
    match found.as_slice() {
        [] => Ok(None),
        [column] => Ok(Some((column, &path[used..]))),
        _ => Err(Diagnostic::new(format!(
            "more than one column is called `{}`",
            dotted(&path[..used])
        ))
        .help("put its source or table before it, as in `orders.id`")),
    }
}

/// Says that `path` is none of `columns`.
pub fn unknown(columns: &[Column], path: &[Ident]) -> Diagnostic {
    let spelled = |column: &Column| match path.len() {
        1 => column.name.text.clone(),
        _ => format!("{}.{}", column.owner, column.name),
    };
    let (given, valid): (_, Vec<_>) = (dotted(path), columns.iter().map(spelled).collect());
    // What would have given it may be misspelt itself, and have NULL standing in for it.
    let is_stand_in =
        |it: &Column| it.term.expr.data_type.is_null() && is_near(&given, &it.name.text);
    let is_window = ["window", SESSION].contains(&&*path[0].value.to_lowercase());
    Diagnostic::new(format!("there is no column `{given}`"))
        .suggest(&given, valid.iter().map(String::as_str))
        .echo_if(is_window || columns.iter().any(is_stand_in))
}

fn dotted(path: &[Ident]) -> String {
    path.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")
}

/// `columns` without those that `* EXCEPT (…)` names.
pub fn except(
    mut columns: Vec<Column>,
    options: &WildcardAdditionalOptions,
) -> Result<Vec<Column>, Diagnostic> {
    let lists = options.opt_except.iter();
    for name in
        lists.flat_map(|names| [&names.first_element].into_iter().chain(&names.additional_elements))
    {
        if columns.extract_if(.., |column| column.is(&name.value)).count() == 0 {
            return Err(unknown(&columns, std::slice::from_ref(name)).at(name.span));
        }
    }
    columns.iter_mut().for_each(|column| column.name.span = options.wildcard_token.0.span);
    Ok(columns)
}

/// Gives `columns` these names, if there are any.
pub fn rename<'a>(
    columns: &mut Vec<Column>,
    names: impl ExactSizeIterator<Item = &'a Ident>,
) -> Result<(), Diagnostic> {
    if names.len() > 0 {
        columns.retain(|column| column.reach == Reach::Any);
    }
    let given = names.len();
    for (place, name) in names.enumerate() {
        if given != columns.len() {
            let message = format!("{given} names are given to {} columns", columns.len());
            return Err(Diagnostic::new(message).at(name.span));
        }
        columns[place].name = name.clone().into();
    }
    Ok(())
}

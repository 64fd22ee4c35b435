//! What the names of relations and functions refer to.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use arrow::datatypes::SchemaRef;
use sqlparser::ast;
use wasmhost_core::declaration::{Declaration, Kind, Name, Span, Watermark};
use wasmhost_core::{Diagnostic, Diagnostics};
use wasmhost_functions::builtins::{self, Builtin};
use wasmhost_sandbox::Plugin;

use super::budget::Budget;
use super::routine::Routine;
use crate::Ends;
use crate::job::{FunctionBody, Job, PYTHON_PLUGIN};
use crate::plan::{Origin, PluginFunction};

pub struct Catalog<'a> {
    pub job: &'a Job,
    lacks_plugins: bool,
    /// As in [`Ends`].
    pub has_only_totals: bool,
    pub base: std::path::PathBuf,
    /// The columns and functions that were not found. NULL stands in for each, so that planning
    /// goes on to the next.
    pub unknown: RefCell<Vec<Diagnostic>>,
    pub budget: Budget,
    relations: Vec<(Name, Relation<'a>)>,
    /// A function of a plugin that has no SQL form is here too, as the reason why.
    functions: HashMap<String, Result<Callee, String>>,
    /// The job's own functions so far. One that has a mistake is `None`.
    routines: HashMap<String, Option<Routine>>,
    /// What its functions in Python have been built into, and the place of that plugin.
    python: Option<(usize, Plugin)>,
    /// The functions of plugins that have been asked for.
    pub uses: RefCell<BTreeMap<String, PluginFunction>>,
}

/// Something that a query can select from.
pub enum Relation<'a> {
    Stored(Origin, SchemaRef, &'a Declaration),
    /// It is planned anew wherever it is used.
    View(&'a ast::Query, Option<&'a Watermark>),
}

#[derive(Clone)]
pub enum Callee {
    Builtin(builtins::Kind),
    Plugin(PluginFunction),
    Routine(Routine),
}

impl Callee {
    /// The function of a plugin that a call of it runs.
    fn plugin_function(&self) -> Option<&PluginFunction> {
        match self {
            Self::Builtin(_) => None,
            Self::Plugin(function) => Some(function),
            Self::Routine(routine) => routine.built.as_ref(),
        }
    }
}

impl<'a> Catalog<'a> {
    pub fn new(job: &'a Job, ends: &Ends, plugins: &[Plugin]) -> Result<Self, Diagnostic> {
        let stored = |kind, schemas: &[Option<SchemaRef>], origin: fn(usize) -> Origin| {
            let all = job.declared(kind).zip(schemas).enumerate();
            all.filter_map(|(at, (it, of))| {
                Some((it.name.clone(), Relation::Stored(origin(at), of.clone()?, it)))
            })
            .collect::<Vec<_>>()
        };
        let mut relations = stored(Kind::Source, ends.sources, |at| Origin::Source(at.into()));
        relations.extend(stored(Kind::Table, ends.tables, |at| Origin::Table(at.into())));

        let builtins = Builtin::all().flat_map(|builtin| {
            builtin.names().map(|name| (name.into(), Ok(Callee::Builtin(builtin.kind))))
        });
        let functions = builtins.chain(plugin_functions(plugins)?).collect();
        let (lacks_plugins, (unknown, budget, uses)) =
            (ends.lacks_plugins || job.has_lost("plugin"), Default::default());
        let python = plugins.iter().cloned().enumerate().find(|(_, it)| it.name() == PYTHON_PLUGIN);
        let routines = HashMap::new();
        Ok(Self {
            job,
            lacks_plugins,
            has_only_totals: ends.has_only_totals,
            base: ends.base.into(),
            unknown,
            budget,
            relations,
            functions,
            routines,
            python,
            uses,
        })
    }

    /// Gives what the statement at `span` has been planned into, or notes its mistakes.
    pub fn report<T>(
        &self,
        planned: Result<T, Diagnostic>,
        span: Span,
        diagnostics: &mut Diagnostics,
    ) -> Option<T> {
        let unknown = self.unknown.take();
        // What else went wrong may be due to the stand-ins.
        if unknown.is_empty() {
            return diagnostics.check(planned.map_err(|diagnostic| diagnostic.at(span)));
        }
        unknown.into_iter().for_each(|diagnostic| diagnostics.push(diagnostic));
        None
    }

    /// The job's function of this number, if its name is free and it has been built.
    pub fn routine(&self, number: usize) -> Result<Routine, Diagnostic> {
        let function = &self.job.functions[number];
        let (name, key) = (&function.name, function.name.key());
        let owner = match self.functions.get(&key) {
            _ if self.routines.contains_key(&key) => Some("an earlier function of the job"),
            Some(Ok(Callee::Builtin(_))) => Some("a built-in function"),
            Some(Ok(_)) => Some("a plugin's function"),
            _ => None,
        };
        if let Some(owner) = owner {
            let diagnostic = Diagnostic::new(format!("the name `{name}` is taken by {owner}"));
            return Err(diagnostic.help("give this function another name"));
        }
        let built = match function.body {
            FunctionBody::Sql(_) => None,
            FunctionBody::Python { .. } => Some(self.python_function(name)?),
        };
        Ok(Routine { number, built })
    }

    fn python_function(&self, name: &Name) -> Result<PluginFunction, Diagnostic> {
        let unusable = || Diagnostic::new(format!("the function `{name}` cannot be used"));
        let (plugin, built) = self.python.as_ref().ok_or_else(|| unusable().echo_if(true))?;
        if let Some((_, function)) = built.function(&name.key()) {
            return Ok(PluginFunction { plugin: *plugin, function: function.clone().into() });
        }
        let reason = built.why_unusable(&name.key()).unwrap_or("Python has a use for its name");
        Err(Diagnostic::new(format!("{}: {reason}", unusable())))
    }

    /// If two functions have one name, the first keeps it.
    pub fn add_routine(&mut self, name: &Name, routine: Option<Routine>) {
        self.routines.entry(name.key()).or_insert(routine);
    }

    pub fn add_view(
        &mut self,
        name: &Name,
        query: &'a ast::Query,
        watermark: Option<&'a Watermark>,
    ) {
        self.relations.push((name.clone(), Relation::View(query, watermark)));
    }

    pub fn relation(&self, name: &Name) -> Result<&Relation<'a>, Diagnostic> {
        let found = self.relations.iter().find(|(own, _)| own.key() == name.key());
        found.map(|(_, relation)| relation).ok_or_else(|| {
            let names = self.relations.iter().map(|(name, _)| name.text.as_str());
            let diagnostic = Diagnostic::new(format!("there is no source, table or view `{name}`"));
            let is_declared =
                |it: &Declaration| it.kind != Kind::Sink && it.name.key() == name.key();
            let is_echo =
                self.job.has_lost(&name.key()) || self.job.declarations.iter().any(is_declared);
            diagnostic.at(name.span).suggest(&name.text, names).echo_if(is_echo)
        })
    }

    /// Whether it is a source of messages whose declared columns are read from their values.
    pub fn parses_messages(&self, origin: Origin) -> bool {
        let Origin::Source(source) = origin else { return false };
        self.job.declared(Kind::Source).nth(source.index()).is_some_and(|it| {
            it.abilities.has_messages && it.columns.is_some() && !it.is_changelog()
        })
    }

    pub fn function(&self, name: &Name) -> Result<Callee, Diagnostic> {
        let callee = match (self.functions.get(&name.key()), self.routines.get(&name.key())) {
            (Some(Ok(callee)), _) => Ok(callee.clone()),
            (_, Some(Some(routine))) => Ok(Callee::Routine(routine.clone())),
            (_, Some(None)) => {
                Err(Diagnostic::new(format!("`{name}` has a mistake")).echo_if(true))
            }
            (Some(Err(reason)), None) => {
                Err(Diagnostic::new(format!("`{name}` cannot be called from SQL: {reason}")))
            }
            (None, None) => Err(self.no_such_function(name)),
        };
        let callee = callee.map_err(|diagnostic| diagnostic.at(name.span))?;
        if let Some(function) = callee.plugin_function() {
            self.uses.borrow_mut().insert(name.key(), function.clone());
        }
        Ok(callee)
    }

    fn no_such_function(&self, name: &Name) -> Diagnostic {
        let key = name.key();
        if let Some(own) = self.job.functions.iter().find(|it| it.name.key() == key) {
            let problem = if own.name.span.start < name.span.start {
                "calls itself"
            } else {
                "is declared after the function that calls it"
            };
            let diagnostic = Diagnostic::new(format!("`{name}` {problem}"));
            return diagnostic.help("a function can call only earlier ones, so none is recursive");
        }
        let names = self.functions.keys().chain(self.routines.keys());
        let mut names = Vec::from_iter(names.map(String::as_str));
        names.sort_unstable();
        let is_lost = self.job.has_lost("function") && self.job.has_lost(&key);
        Diagnostic::new(format!("the function `{name}` is unknown or not supported"))
            .help("if a plugin has it, name the file with --plugin or CREATE PLUGIN")
            .suggest(&name.text, names)
            .echo_if(self.lacks_plugins || is_lost)
    }
}

fn plugin_functions(
    plugins: &[Plugin],
) -> Result<HashMap<String, Result<Callee, String>>, Diagnostic> {
    let files = plugins.iter().enumerate().filter(|(_, it)| it.name() != PYTHON_PLUGIN);
    let unusable = files.clone().flat_map(|(_, it)| it.unusable());
    let mut all: HashMap<_, _> =
        unusable.map(|f| (f.name.clone(), Err(f.reason.clone()))).collect();
    for (plugin, owner) in files {
        for signature in owner.functions() {
            let callee =
                Callee::Plugin(PluginFunction { plugin, function: signature.clone().into() });
            if let Some(Ok(Callee::Plugin(earlier))) =
                all.insert(signature.name.to_lowercase(), Ok(callee))
            {
                let (a, b, name) = (plugins[earlier.plugin].name(), owner.name(), &signature.name);
                return Err(Diagnostic::new(format!(
                    "plugins {a} and {b} both have a function `{name}`"
                )));
            }
        }
    }
    Ok(all)
}

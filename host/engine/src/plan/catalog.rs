//! What the names of relations and functions refer to.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use arrow::datatypes::SchemaRef;
use sqlparser::ast;
use wasmhost_sandbox::Plugin;

use super::Ends;
use super::budget::Budget;
use super::flow::Origin;
use crate::Mistake;
use crate::expr::PluginFunction;
use crate::job::{Declaration, Job, Kind, Name, Watermark};
use crate::spark::builtins::{self, Builtin};

pub struct Catalog<'a> {
    job: &'a Job,
    lacks_plugins: bool,
    /// The columns and functions that were not found. NULL stands in for each, so that planning
    /// goes on to the next.
    pub unknown: RefCell<Vec<Mistake>>,
    pub budget: Budget,
    relations: Vec<(Name, Relation<'a>)>,
    /// A function of a plugin that has no SQL form is here too, as the reason why.
    functions: HashMap<String, Result<Callee, String>>,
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
}

impl<'a> Catalog<'a> {
    pub fn new(job: &'a Job, ends: &Ends, plugins: &[Plugin]) -> Result<Self, Mistake> {
        let stored = |kind, schemas: &[Option<SchemaRef>], origin: fn(usize) -> Origin| {
            let all = job.declared(kind).zip(schemas).enumerate();
            all.filter_map(|(at, (it, of))| {
                Some((it.name.clone(), Relation::Stored(origin(at), of.clone()?, it)))
            })
            .collect::<Vec<_>>()
        };
        let mut relations = stored(Kind::Source, ends.sources, Origin::Source);
        relations.extend(stored(Kind::Table, ends.tables, Origin::Table));

        let builtins = Builtin::all().flat_map(|builtin| {
            builtin.names().map(|name| (name.into(), Ok(Callee::Builtin(builtin.kind))))
        });
        let functions = builtins.chain(plugin_functions(plugins)?).collect();
        let (lacks_plugins, (unknown, budget, uses)) =
            (ends.lacks_plugins || job.has_lost("plugin"), Default::default());
        Ok(Self { job, lacks_plugins, unknown, budget, relations, functions, uses })
    }

    pub fn add_view(
        &mut self,
        name: &Name,
        query: &'a ast::Query,
        watermark: Option<&'a Watermark>,
    ) {
        self.relations.push((name.clone(), Relation::View(query, watermark)));
    }

    pub fn relation(&self, name: &Name) -> Result<&Relation<'a>, Mistake> {
        let found = self.relations.iter().find(|(own, _)| own.key() == name.key());
        found.map(|(_, relation)| relation).ok_or_else(|| {
            let names = self.relations.iter().map(|(name, _)| name.text.as_str());
            let mistake = Mistake::new(format!("there is no source, table or view `{name}`"));
            let is_declared =
                |it: &Declaration| it.kind != Kind::Sink && it.name.key() == name.key();
            let is_echo =
                self.job.has_lost(&name.key()) || self.job.declarations.iter().any(is_declared);
            mistake.at(name.span).suggest(&name.text, names).echo_if(is_echo)
        })
    }

    /// Whether it is a source of messages whose declared columns are read from their values.
    pub fn parses_messages(&self, origin: Origin) -> bool {
        let Origin::Source(source) = origin else { return false };
        self.job.declared(Kind::Source).nth(source).is_some_and(|it| {
            it.connector.key() == "kafka" && it.columns.is_some() && !it.is_changelog()
        })
    }

    pub fn function(&self, name: &Name) -> Result<Callee, Mistake> {
        match self.functions.get(&name.key()) {
            Some(Ok(callee)) => {
                if let Callee::Plugin(function) = callee {
                    self.uses.borrow_mut().insert(name.key(), function.clone());
                }
                Ok(callee.clone())
            }
            Some(Err(reason)) => {
                Err(Mistake::new(format!("`{name}` cannot be called from SQL: {reason}")))
            }
            None => {
                let mut names: Vec<&str> = self.functions.keys().map(String::as_str).collect();
                names.sort_unstable();
                Err(Mistake::new(format!("the function `{name}` is unknown or not supported"))
                    .help("if a plugin has it, name the file with --plugin or CREATE PLUGIN")
                    .suggest(&name.text, names)
                    .echo_if(self.lacks_plugins))
            }
        }
        .map_err(|mistake| mistake.at(name.span))
    }
}

fn plugin_functions(
    plugins: &[Plugin],
) -> Result<HashMap<String, Result<Callee, String>>, Mistake> {
    let unusable = plugins.iter().flat_map(Plugin::unusable);
    let mut all: HashMap<_, _> =
        unusable.map(|f| (f.name.clone(), Err(f.reason.clone()))).collect();
    for (plugin, owner) in plugins.iter().enumerate() {
        for signature in owner.functions() {
            let callee =
                Callee::Plugin(PluginFunction { plugin, function: signature.clone().into() });
            if let Some(Ok(Callee::Plugin(earlier))) =
                all.insert(signature.name.to_lowercase(), Ok(callee))
            {
                let (a, b, name) = (plugins[earlier.plugin].name(), owner.name(), &signature.name);
                return Err(Mistake::new(format!(
                    "plugins {a} and {b} both have a function `{name}`"
                )));
            }
        }
    }
    Ok(all)
}

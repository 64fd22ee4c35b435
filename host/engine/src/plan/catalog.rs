//! What the names in a query can refer to, and DataFusion's view of it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{
    Column, DFSchema, DataFusionError, ScalarValue, SchemaError, TableReference,
};
use datafusion_expr::builder::LogicalTableSource;
use datafusion_expr::expr::{AggregateFunction, ScalarFunction};
use datafusion_expr::planner::{
    ContextProvider, ExprPlanner, PlannedRelation, PlannerResult, RawAggregateExpr, RawScalarExpr,
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource,
    WindowUDF,
};
use datafusion_sql::planner::SqlToRel;
use datafusion_sql::sqlparser::ast::{self, JoinOperator, TableFactor};
use wasmhost_sandbox::{Kind, Plugin};

use super::call::{Call, Callee};
use super::desugar::Desugar;
use super::scope::call_of;
use super::{Ends, Plan, lower};
use crate::Mistake;
use crate::expr::PluginFunction;
use crate::job::{Location, Name, Span};
use crate::spark::aggregates::AGGREGATES;
use crate::spark::functions::FUNCTIONS;

type Planned<T> = datafusion_common::Result<T>;

pub struct Catalog {
    relations: Vec<Relation>,
    /// A function of a plugin that has no SQL form is here too, as the reason why.
    functions: HashMap<String, Result<Callee, String>>,
    /// The functions of plugins that have been asked for.
    pub uses: RefCell<BTreeMap<String, PluginFunction>>,
}

/// Something that a query can select from.
pub struct Relation {
    pub name: Name,
    /// Its columns, spelled as they were written.
    pub schema: SchemaRef,
    pub content: Content,
}

pub enum Content {
    Source(usize),
    Table(usize),
    View(Box<LogicalPlan>),
}

impl Catalog {
    pub fn new(plan: &Plan, ends: &Ends, plugins: &[Plugin]) -> Result<Self, Mistake> {
        let relations = |names: &[Name], schemas: &[SchemaRef], content: fn(usize) -> Content| {
            let pairs = names.iter().cloned().zip(schemas.iter().cloned()).enumerate();
            pairs
                .map(|(at, (name, schema))| Relation { name, schema, content: content(at) })
                .collect::<Vec<_>>()
        };
        let mut all = relations(&plan.sources, ends.sources, Content::Source);
        all.extend(relations(&plan.tables, ends.tables, Content::Table));

        let scalars = FUNCTIONS.iter().map(|(name, function)| (*name, Callee::Builtin(*function)));
        let aggregates =
            AGGREGATES.iter().map(|(name, function)| (*name, Callee::Aggregate(*function)));
        let generators = [("explode", false), ("explode_outer", true)]
            .map(|(name, outer)| (name, Callee::Explode { outer }));
        let builtins = scalars.chain(aggregates).chain(generators);
        let mut functions: HashMap<_, _> =
            builtins.map(|(name, callee)| (name.into(), Ok(callee))).collect();
        functions.extend(plugin_functions(plugins)?);
        Ok(Self { relations: all, functions, uses: RefCell::default() })
    }

    pub fn relation(&self, name: &Name) -> Result<&Relation, Mistake> {
        self.relations.iter().find(|relation| relation.name.key() == name.key()).ok_or_else(|| {
            let names = self.relations.iter().map(|relation| relation.name.text.as_str());
            let mistake = Mistake::new(format!("there is no source, table or view `{name}`"));
            mistake.at(name.span).suggest(&name.text, names)
        })
    }

    pub fn function(&self, name: &Name) -> Result<Call, Mistake> {
        match self.functions.get(&name.key()) {
            Some(Ok(callee)) => {
                if let Callee::Plugin(function) | Callee::Scan(function) = callee {
                    self.uses.borrow_mut().insert(name.key(), function.clone());
                }
                Ok(Call { name: name.key(), span: name.span, callee: callee.clone() })
            }
            Some(Err(reason)) => {
                Err(Mistake::new(format!("`{name}` cannot be called from SQL: {reason}")))
            }
            None => {
                let mut names: Vec<&str> = self.functions.keys().map(String::as_str).collect();
                names.sort_unstable();
                Err(Mistake::new(format!("the function `{name}` is unknown or not supported"))
                    .help("if a plugin has it, name the file with --plugin or CREATE PLUGIN")
                    .suggest(&name.text, names))
            }
        }
        .map_err(|mistake| mistake.at(name.span))
    }

    /// The logical plan of a query, and the names of its columns as they were written.
    pub fn resolve(&self, mut query: ast::Query) -> Result<(LogicalPlan, Vec<String>), Mistake> {
        let mut desugar = Desugar::new(self);
        let names = desugar.query(&mut query)?;
        let mut options = ConfigOptions::default();
        options.sql_parser.collect_spans = true;
        let provider = Provider {
            catalog: self,
            calls: desugar.calls,
            options,
            expr_planners: [Arc::new(Hooks)],
            relation_planners: [Arc::new(Hooks)],
        };
        let statement = ast::Statement::Query(Box::new(query));
        Ok((SqlToRel::new(&provider).sql_statement_to_plan(statement)?, names))
    }

    pub fn add_view(
        &mut self,
        name: &Name,
        plan: LogicalPlan,
        names: Vec<String>,
    ) -> Result<(), Mistake> {
        // Lowering finds mistakes too, and a view may never be used.
        let schema = lower::lower(&plan, self, &mut Vec::new())?.schema(&names);
        self.relations.push(Relation {
            name: name.clone(),
            schema,
            content: Content::View(plan.into()),
        });
        Ok(())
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
            let callee = if signature.kind() == Kind::Scan { Callee::Scan } else { Callee::Plugin };
            let callee = callee(PluginFunction { plugin, function: signature.clone().into() });
            if let Some(Ok(Callee::Plugin(earlier) | Callee::Scan(earlier))) =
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

/// Answers DataFusion's questions about one desugared query, whose calls are named by number.
struct Provider<'a> {
    catalog: &'a Catalog,
    calls: Vec<Call>,
    options: ConfigOptions,
    expr_planners: [Arc<dyn ExprPlanner>; 1],
    relation_planners: [Arc<dyn RelationPlanner>; 1],
}

impl Provider<'_> {
    fn call(&self, number: &str, aggregate: bool) -> Option<Call> {
        let call = self.calls.get(number.parse::<usize>().ok()?)?;
        (call.callee.is_aggregate() == aggregate).then(|| call.clone())
    }
}

impl ContextProvider for Provider<'_> {
    fn get_table_source(&self, name: TableReference) -> Planned<Arc<dyn TableSource>> {
        let fields = self.catalog.relation(&Name::new(name.table()))?.schema.fields().iter();
        let fields = fields
            .map(|field| Field::new(field.name().to_lowercase(), field.data_type().clone(), true));
        Ok(Arc::new(LogicalTableSource::new(Arc::new(Schema::new(fields.collect::<Vec<_>>())))))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        Some(Arc::new(self.call(name, false)?.into()))
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        Some(Arc::new(self.call(name, true)?.into()))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.expr_planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relation_planners
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn udf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The parts of planning that DataFusion leaves to its user.
#[derive(Debug)]
struct Hooks;

/// Left to itself, DataFusion would give each call an alias, since it was made by number.
impl ExprPlanner for Hooks {
    fn plan_scalar(
        &self,
        raw: RawScalarExpr,
        _: &DFSchema,
    ) -> Planned<PlannerResult<RawScalarExpr>> {
        Ok(PlannerResult::Planned(match call_of(&raw.func) {
            Some(Call { callee: Callee::Literal(value), .. }) => {
                Expr::Literal(ScalarValue::try_from_array(value, 0)?, None)
            }
            _ => Expr::ScalarFunction(ScalarFunction::new_udf(raw.func, raw.args)),
        }))
    }

    fn plan_aggregate(&self, raw: RawAggregateExpr) -> Planned<PlannerResult<RawAggregateExpr>> {
        let function =
            AggregateFunction::new_udf(raw.func, raw.args, false, None, Vec::new(), None);
        Ok(PlannerResult::Planned(Expr::AggregateFunction(function)))
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        path: &[String],
    ) -> Planned<PlannerResult<Vec<Expr>>> {
        let whole = Expr::Column(Column::new(qualifier.cloned(), field.name()));
        let part = |whole, name: &String| {
            ScalarUDF::from(Call::field(name, Span::empty())).call(vec![whole])
        };
        Ok(PlannerResult::Planned(path.iter().fold(whole, part)))
    }
}

/// Plans `rows CROSS APPLY generator`, which is what `LATERAL VIEW` was turned into, as all
/// columns of the rows and one more.
impl RelationPlanner for Hooks {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Planned<RelationPlanning> {
        let TableFactor::NestedJoin { table_with_joins: nested, .. } = &relation else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        let [
            ast::Join {
                join_operator: JoinOperator::CrossApply,
                relation: TableFactor::TableFunction { expr, alias: Some(alias) },
                ..
            },
        ] = nested.joins.as_slice()
        else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        let rows = context.plan(nested.relation.clone())?;
        let item = context.sql_to_expr(expr.clone(), rows.schema())?;
        let qualifier = TableReference::bare(alias.name.value.as_str());
        let item = item.alias_qualified(Some(qualifier), &alias.columns[0].name.value);
        let columns = rows.schema().columns().into_iter().map(Expr::Column).chain([item]);
        let plan = LogicalPlanBuilder::from(rows).project(columns)?.build()?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, None).into()))
    }
}

impl From<DataFusionError> for Mistake {
    fn from(error: DataFusionError) -> Self {
        let error = error.iter().next().unwrap_or(&error);
        let diagnostic = error.diagnostic();
        let (mistake, span) = match error.find_root() {
            DataFusionError::External(cause)
                if let Some(ours) = cause.downcast_ref::<Mistake>() =>
            {
                (ours.clone(), None)
            }
            DataFusionError::SchemaError(cause, _) => match cause.as_ref() {
                SchemaError::FieldNotFound { field, valid_fields } => {
                    let spelled = |valid: &Column| match field.relation {
                        Some(_) => valid.flat_name(),
                        None => valid.name.clone(),
                    };
                    let valid: Vec<String> = valid_fields.iter().map(spelled).collect();
                    let mistake = Mistake::new(format!("there is no column `{field}`"));
                    (
                        mistake.suggest(&field.flat_name(), valid.iter().map(String::as_str)),
                        field.spans().first(),
                    )
                }
                SchemaError::AmbiguousReference { field } => {
                    let mistake = Mistake::new(format!("more than one column is called `{field}`"));
                    (mistake.help("put its source or table before it, as in `orders.id`"), None)
                }
                _ => (Mistake::new(cause.to_string()), None),
            },
            _ if let Some(diagnostic) = diagnostic => (Mistake::new(&diagnostic.message), None),
            DataFusionError::NotImplemented(what) => {
                (Mistake::new(format!("not supported: {what}")), None)
            }
            // This one quotes the query as it was rewritten.
            other if other.message().starts_with("HAVING clause references") => {
                (Mistake::new("HAVING needs GROUP BY or an aggregate"), None)
            }
            other => (Mistake::new(other.message()), None),
        };
        let at = |place: datafusion_common::Location| Location::new(place.line, place.column);
        match span.or(diagnostic.and_then(|diagnostic| diagnostic.span)) {
            Some(span) => mistake.at(Span::new(at(span.start), at(span.end))),
            None => mistake,
        }
    }
}

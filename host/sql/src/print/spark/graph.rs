//! The edges of a graph, as nested SELECTs.

use arrow::datatypes::DataType;
use wasmhost_core::types;
use wasmhost_functions::expr::{Form, Logical, Slot};

use super::branches::{Branch, Start};
use super::expression::Stage;
use super::needs::{Needs, output};
use super::printer::{Printer, known, not_on_spark};
use super::select::Select;
use super::syntax::{name, string};
use crate::bind::Planned;
use crate::plan::{
    Edge, Graph, JoinKind, LookupJoin, Operation, Origin, Step, Target, WatermarkAssigner,
};

impl Printer<'_> {
    /// It gives the columns of the output, and then the record.
    pub fn query(&mut self) -> Planned<String> {
        let graph = &self.query.graph;
        let mut select = self.input(graph, Target::Output)?;
        let mut items = select.names(output(graph))?;
        items.extend(select.record.clone());
        Ok(select.text(&items.join(", ")))
    }

    /// The rows of all edges that end at `target`.
    pub fn input(&mut self, graph: &Graph, target: Target) -> Planned<Select> {
        self.branch(graph, Branch::to(target, graph))
    }

    fn branch(&mut self, graph: &Graph, Branch { start, steps }: Branch) -> Planned<Select> {
        let mut select = match start {
            Start::Of(Edge { from: Origin::Operator(id), .. }) => self.operator(graph, *id)?,
            Start::Of(edge) => self.stored(edge),
            Start::Union(branches) => {
                let each = branches.into_iter().map(|branch| self.branch(graph, branch));
                let each = each.collect::<Planned<_>>()?;
                self.union(each)?
            }
        };
        self.steps(&steps, &mut select).map(|()| select)
    }

    /// The source or the table at the start of `edge`.
    fn stored(&mut self, edge: &Edge) -> Select {
        let all = edge.columns.iter().copied().zip(&edge.fields);
        let needed = all.filter(|(slot, _)| self.needs.contains(*slot));
        let columns = Vec::from_iter(needed.map(|(slot, field)| (slot, name(field.name()))));
        let (view, record) = match edge.from {
            Origin::Source(source) => {
                self.sources.extend((!self.sources.contains(&source)).then_some(source));
                (format!("wasmhost_source_{}", source.index()), Some("wasmhost_record".into()))
            }
            Origin::Table(table) => (format!("wasmhost_table_{}", table.index()), None),
            Origin::Unit | Origin::Operator(_) => Default::default(),
        };
        self.project(columns, record, |items| format!("SELECT {items} FROM {view}"))
    }

    /// Gives each of `columns` and the `record` a name, in the `query` that is made of such items.
    pub fn project(
        &mut self,
        columns: Vec<(Slot, String)>,
        record: Option<String>,
        query: impl FnOnce(&str) -> String,
    ) -> Select {
        let mut items = Vec::new();
        let mut named = |sql: String| {
            let name = self.fresh_name();
            items.push(format!("{sql} AS {name}"));
            name
        };
        let columns = columns.into_iter().map(|(slot, sql)| (slot, named(sql))).collect();
        let record = record.map(named);
        let mut select = Select::of(&query(&items.join(", ")));
        (select.columns, select.record) = (columns, record);
        select
    }

    fn steps(&mut self, steps: &[&Step], select: &mut Select) -> Planned<()> {
        for Step { operation, .. } in steps {
            match operation {
                Operation::Compute(slot, expr) if self.needs.contains(*slot) => {
                    self.compute(*slot, known(&expr.logical)?, select)?;
                }
                Operation::Filter(filter) if !filter.is_pinned => {
                    let condition = known(&filter.condition.logical)?;
                    let condition = self.expression(condition, select, Stage::Rows)?;
                    select.filter(condition);
                }
                Operation::Compute(..) | Operation::Filter(_) => {}
                Operation::Explode { array, item, outer, .. } => {
                    let generator = known(self.needs.definition(*array).unwrap_or(&None))?;
                    self.explode(generator, *item, *outer, select)?;
                }
                Operation::Join(join) => self.look_up(join, select)?,
                Operation::Watermark(assigner) => self.watermark(assigner, select)?,
                Operation::Union(_) => return Err(not_on_spark("this UNION")),
            }
        }
        Ok(())
    }

    fn compute(&mut self, slot: Slot, expr: &Logical, select: &mut Select) -> Planned<()> {
        if let Form::Column(same) = expr.form
            && let Some(name) = select.columns.get(&same)
        {
            select.columns.insert(slot, name.clone());
            return Ok(());
        }
        let sql = self.expression(expr, select, Stage::Rows)?;
        self.fill(slot, sql, select);
        Ok(())
    }

    fn fill(&mut self, slot: Slot, sql: String, select: &mut Select) {
        let name = self.fresh_name();
        select.add(&name, sql);
        select.columns.insert(slot, name);
    }

    fn explode(
        &mut self,
        generator: &Logical,
        item: Slot,
        outer: bool,
        select: &mut Select,
    ) -> Planned<()> {
        // Spark is given the windows that a pane stands for.
        let generator = if generator.form == Form::Implicit("pane") {
            &generator.arguments[0]
        } else {
            generator
        };
        let call = self.expression(generator, select, Stage::Rows)?;
        if matches!(&generator.form, Form::Function(name) if name.ends_with("window")) {
            // Spark takes a window for a value, and only one in a SELECT.
            self.fill(item, call, select);
            select.nest("");
        } else if let Some(DataType::Struct(fields)) = types::item(&generator.data_type) {
            let names = Vec::from_iter(fields.iter().map(|_| self.fresh_name()));
            let (outer, view) = (if outer { "OUTER " } else { "" }, self.fresh_name());
            select.lateral_view(&format!("{outer}{call} {view} AS {}", names.join(", ")));
            let parts = fields.iter().zip(names).map(|(it, own)| string(it.name()) + ", " + &own);
            self.fill(item, format!("named_struct({})", Vec::from_iter(parts).join(", ")), select);
        }
        Ok(())
    }

    fn watermark(&mut self, assigner: &WatermarkAssigner, select: &mut Select) -> Planned<()> {
        let time = select.names([assigner.input])?.concat();
        if let Some(used) = self.query.watermarks.iter().find(|it| it.assigner == assigner.number) {
            select.nest("");
            // Spark moves no filter past one that may vary, so records that are dropped still move
            // the watermark.
            select.nest(&format!(
                " WATERMARK {time} DELAY OF INTERVAL {} MICROSECONDS WHERE spark_partition_id() >= 0",
                used.delay
            ));
        }
        select.columns.insert(assigner.output, time);
        Ok(())
    }

    /// It has the columns that all `branches` have.
    fn union(&mut self, mut branches: Vec<Select>) -> Planned<Select> {
        let mut slots = Vec::from_iter(branches[0].columns.keys().copied());
        slots.retain(|slot| branches.iter().all(|it| it.columns.contains_key(slot)));
        let mut rest = String::new();
        for branch in &mut branches[1..] {
            let mut items = branch.names(slots.clone())?;
            items.extend(branch.record.clone());
            rest += &format!(" UNION ALL {}", branch.text(&items.join(", ")));
        }
        let first = &mut branches[0];
        let columns = slots.iter().copied().zip(first.names(slots.clone())?).collect();
        Ok(self.project(columns, first.record.clone(), |items| first.text(items) + &rest))
    }

    fn look_up(&mut self, join: &LookupJoin, select: &mut Select) -> Planned<()> {
        let side = &self.plan.lookups[join.lookup];
        // A side has slots of its own, since the queries that join it alike share it.
        let brought = &side.graph.output[side.indexed()..];
        let needs = Needs::of(&side.graph, brought.iter().copied());
        let outer = std::mem::replace(&mut self.needs, needs);
        let mut table = self.input(&side.graph, Target::Output)?;
        self.needs = outer;
        let columns = table.names(brought.iter().copied())?;
        table.columns = join.columns.iter().copied().zip(columns).collect();
        if join.kind == JoinKind::Full {
            return Err(not_on_spark("this subquery"));
        }
        self.join(select, join.kind, table, known(&join.on)?)
    }
}

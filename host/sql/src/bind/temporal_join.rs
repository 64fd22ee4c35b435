//! `JOIN source FOR SYSTEM_TIME AS OF time`.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Join, TableFactor, Value};
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::Name;
use wasmhost_core::output::CHANGE_TYPE;
use wasmhost_functions::expr::Slot;
use wasmhost_functions::syntax::dialect::AS_OF;

use super::binder::{Binder, operator, value};
use super::catalog::Relation;
use super::flow::{Flow, Term};
use super::from::aliased;
use super::join::{keeps_right, kind_of, slots_of};
use super::matching::comparable_keys;
use super::query::Planner;
use super::scope::{Column, Reach};
use super::time::Timed;
use super::{Planned, refuse, simple};
use crate::plan::{Change, Operator, Origin, TemporalJoin};

/// What follows the `FOR SYSTEM_TIME AS OF` of a relation, if it has one.
pub fn as_of(relation: &TableFactor) -> Option<&ast::Expr> {
    let TableFactor::Table { args: Some(arguments), .. } = relation else { return None };
    match arguments.args.as_slice() {
        [mark, FunctionArg::Unnamed(FunctionArgExpr::Expr(time))]
            if mark.to_string().trim_matches('`') == AS_OF =>
        {
            Some(time)
        }
        _ => None,
    }
}

/// A source whose rows are the versions of its keys.
struct Versions {
    flow: Flow,
    key: Vec<Name>,
    time: Name,
}

impl Planner<'_> {
    pub fn temporal_join(&mut self, mut left: Flow, join: &Join, time: &ast::Expr) -> Planned {
        let (kind, constraint) = kind_of(&join.join_operator)?;
        refuse(&[(keeps_right(&join.join_operator), "a right or full temporal join")])?;
        let Versions { flow: mut right, key, time: since } = self.versions(&join.relation)?;
        self.set_apart([&mut left, &mut right])?;
        let time = Binder::new(self, &left.columns, "AS OF").term(time)?;
        let own = left.timed.remove(&time.fingerprint).ok_or_else(|| {
            Diagnostic::new("AS OF needs a column that has a WATERMARK, of rows that never change")
        })?;
        let term =
            |name: &str| right.columns.iter().find(|it| it.is(name)).map(|it| it.term.clone());
        let key = Vec::from_iter(key.iter().filter_map(|it| Some(term(&it.text)?.fingerprint)));
        let since = term(&since.text).and_then(|it| right.timed.get(&it.fingerprint).cloned());
        let since = since.ok_or_else(|| Diagnostic::new("its WATERMARK has no column"))?;
        let is_delete = self.deletes(&mut right)?;

        let mut matching = self.matching(constraint, &[], [&mut left, &mut right])?;
        let (mut missing, mut keys) = (key, Vec::new());
        for pair in std::mem::take(&mut matching.keys) {
            match missing.extract_if(.., |it| *it == pair[1].fingerprint).count() {
                0 => matching.others.push(operator("=", pair.into())?),
                _ => keys.push(comparable_keys(pair)?),
            }
        }
        if !missing.is_empty() {
            return Err(Diagnostic::new("a temporal join needs `=` on the whole PRIMARY KEY"));
        }
        matching.keys = keys;

        self.require_punctual(&mut left, &own);
        // A version that comes late is still the right one for the rows after it.
        self.require_punctual(&mut right, &Timed { lag: i64::MAX, ..since.clone() });
        let times = [left.slot_of(own.time.clone()), right.slot_of(since.time)];
        let brought = slots_of(&right.columns);
        let pairing = self.pairing([&mut left, &mut right], brought, kind, matching)?;
        let delay = own.lag.saturating_add(1);
        left.timed = [(time.fingerprint, own)].into();
        let join = TemporalJoin { pairing, times, is_delete, delay };
        left.pass_through(Operator::TemporalJoin(join.into()), Some(right), Change::Append);
        Ok(left)
    }

    fn versions(&mut self, relation: &TableFactor) -> Planned<Versions> {
        let unfit =
            || Diagnostic::new("FOR SYSTEM_TIME needs a source with a PRIMARY KEY and a WATERMARK");
        let TableFactor::Table { name, alias, .. } = relation else { return Err(unfit()) };
        let name = simple(name)?;
        let Relation::Stored(origin @ Origin::Source(_), schema, declared) =
            self.catalog.relation(&name)?
        else {
            return Err(unfit());
        };
        let watermark = declared.watermark.as_ref().filter(|_| !declared.primary_key.is_empty());
        let time = watermark.ok_or_else(unfit)?.column.clone();
        let flow = self.stored(*origin, schema, declared, &name, true)?;
        let flow = aliased(flow, name.key(), alias.as_ref())?;
        Ok(Versions { flow, key: declared.primary_key.clone(), time })
    }

    /// Drops the old images of updates, and gives the slot that tells deletes, if it has any.
    fn deletes(&mut self, versions: &mut Flow) -> Planned<Option<Slot>> {
        let is_kind = |it: &mut Column| it.reach == Reach::ByName && it.is(CHANGE_TYPE);
        let Some(kind) = versions.columns.extract_if(.., is_kind).next() else { return Ok(None) };
        let test = |symbol, text: &str| -> Planned<Term> {
            operator(
                symbol,
                vec![kind.term.clone(), value(&Value::SingleQuotedString(text.into()))?],
            )
        };
        versions.guard(test("<>", "update_preimage")?.expr, "take each new version");
        Ok(Some(versions.slot_of(test("=", "delete")?.expr)))
    }
}

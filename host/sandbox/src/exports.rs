//! Reads a component's exports as functions over Arrow types.

use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, Type};

use crate::columns::FastPath;
use crate::companions::Companions;
use crate::interface::{self, is_plumbing};
use crate::looped::Loop;
use crate::shape::{Shape, snake_case};
use crate::signature::{Entry, PlainExports};
use crate::{Function, Parameter, State, Unusable};

#[derive(Default)]
pub(crate) struct Exports {
    pub(crate) functions: Vec<Function>,
    pub(crate) unusable: Vec<Unusable>,
    pub(crate) loops: Vec<Loop>,
}

/// An exported function of WIT.
struct Export {
    name: String,
    ty: ComponentFunc,
    index: ComponentExportIndex,
    looped: Option<Loop>,
}

impl Exports {
    /// Those at the top level and inside interfaces, in the order of their declaration.
    pub(crate) fn of(component: &Component, fast_path: Option<&FastPath>) -> Self {
        let (mut exports, root) = (Self::default(), interface::root(component));
        for name in names(component, root.as_ref()).iter().filter(|name| !is_plumbing(name)) {
            let Some((ComponentItem::ComponentInstance(_), index)) =
                component.get_export(root.as_ref(), name)
            else {
                exports.add_scalars(Export::find(component, root.as_ref(), None, name), fast_path);
                continue;
            };
            let find = |member: String| Export::find(component, Some(&index), Some(name), &member);
            let mut members = names(component, Some(&index)).into_iter().filter_map(find).collect();
            // `top-k` is what matters of `local:plugin/top-k@1.0.0`.
            let name = name.rsplit('/').next().and_then(|name| name.split('@').next());
            let name = snake_case(name.unwrap_or_default());
            if let Some(function) = take_stateful(&name, &mut members, &mut exports.loops) {
                let companions = take_companions(&name, &mut members, &mut exports.loops);
                exports.add(name, function.and_then(|function| companions?.join(function)));
            }
            exports.add_scalars(members, fast_path);
        }
        exports
    }

    fn add_scalars(&mut self, all: impl IntoIterator<Item = Export>, fast: Option<&FastPath>) {
        for export in all {
            let name = snake_case(&export.name);
            let number = fast.and_then(|fast| fast.number_of(&export.name));
            let function = export.into_scalar(&name, number, &mut self.loops);
            self.add(name, function);
        }
    }

    pub(crate) fn add(&mut self, name: String, function: Result<Function, String>) {
        let is_taken = self.functions.iter().any(|function| function.name == name);
        match if is_taken { Err("an earlier export has the same name".into()) } else { function } {
            Ok(function) => self.functions.push(function),
            Err(reason) => self.unusable.push(Unusable { name, reason }),
        }
    }
}

/// Those of the exports of an `instance`, or of the component itself.
fn names(component: &Component, instance: Option<&ComponentExportIndex>) -> Vec<String> {
    let engine = component.engine();
    match instance.map(|index| component.get_export(None, index)) {
        None => component.component_type().exports(engine).map(|(name, _)| name.into()).collect(),
        Some(Some((ComponentItem::ComponentInstance(instance), _))) => {
            instance.exports(engine).map(|(name, _)| name.into()).collect()
        }
        Some(_) => Vec::new(),
    }
}

/// Adds the loops of `parts` to `loops`, if each has one, and gives the number of the first.
fn number_loops(parts: impl IntoIterator<Item = Export>, loops: &mut Vec<Loop>) -> Option<u32> {
    let first = loops.len().try_into().ok()?;
    loops.extend(parts.into_iter().map(|part| part.looped).collect::<Option<Vec<_>>>()?);
    Some(first)
}

/// Takes out of an interface the members that make it an aggregate or a scan, if it is one.
fn take_stateful(
    name: &str,
    members: &mut Vec<Export>,
    loops: &mut Vec<Loop>,
) -> Option<Result<Function, String>> {
    let has = |name: &str| members.iter().any(|member| member.name == name);
    if has("step") && (has("merge") || has("finish")) {
        let parts = ["step", "merge", "finish"]
            .map(|part| members.extract_if(.., |member| member.name == part).next());
        return Some(aggregate(name, parts, loops));
    }
    let takes_state =
        |member: &Export| matches!(member.ty.params().next(), Some((_, Type::Option(_))));
    let member = members.extract_if(.., |it| it.name == "scan" && takes_state(it)).next()?;
    Some(scan(name, member, loops))
}

/// Takes out the members that go with the aggregate or the scan `name`.
fn take_companions(
    name: &str,
    members: &mut Vec<Export>,
    loops: &mut Vec<Loop>,
) -> Result<Companions, String> {
    let mut take = |wanted: &str| {
        let member = members.extract_if(.., |member| member.name == wanted).next();
        let function = member.map(|member| member.into_scalar(name, None, loops));
        function.transpose().map_err(|why| format!("`{wanted}`: {why}"))
    };
    let (migrate, on_timer) = (take("migrate")?, take("on-timer")?);
    // By itself, `timer` may well be a scalar function.
    let timer = if on_timer.is_some() { take("timer")? } else { None };
    Ok(Companions { migrate, timer, on_timer })
}

fn aggregate(
    name: &str,
    parts: [Option<Export>; 3],
    loops: &mut Vec<Loop>,
) -> Result<Function, String> {
    let rule = "an aggregate needs step(option<S>, …) -> S, merge(S, S) -> S and finish(S) -> R";
    let [Some(step), Some(merge), Some(finish)] = parts else { return Err(rule.into()) };
    let plain = PlainExports { closing: Some([merge.index, finish.index]), ..step.alone() };
    let functions = [step.function(name)?, merge.function(name)?, finish.function(name)?];
    let looped = number_loops([step, merge, finish], loops);
    let ([mut step, merge, finish], entry) =
        (functions, Entry::Plain(PlainExports { looped, ..plain }));
    let shape = take_state(&mut step).ok_or(rule)?;
    let takes_states = |function: &Function, count| {
        function.parameters.iter().map(|it| &it.shape).eq(std::iter::repeat_n(&shape, count))
    };
    let gives_states = step.result == shape && merge.result == shape;
    if !(gives_states && takes_states(&merge, 2) && takes_states(&finish, 1)) {
        return Err(rule.into());
    }
    let state = Some(State::new(shape, true));
    Ok(Function { state, returns: finish.returns, result: finish.result, entry, ..step })
}

fn scan(name: &str, export: Export, loops: &mut Vec<Loop>) -> Result<Function, String> {
    let (mut scan, plain) = (export.function(name)?, export.alone());
    scan.entry = Entry::Plain(PlainExports { looped: number_loops([export], loops), ..plain });
    if let (Some(shape), Shape::Tuple(results)) = (take_state(&mut scan), &scan.result)
        && let [Shape::Option(next), result] = &results[..]
        && **next == shape
    {
        let state = Some(State::new(shape, false));
        return Ok(Function { state, returns: result.data_type(), result: result.clone(), ..scan });
    }
    Err("a scan needs scan(option<S>, …) -> tuple<option<S>, R>".into())
}

/// Removes a first parameter `option<S>`, and gives `S`.
fn take_state(function: &mut Function) -> Option<Shape> {
    let Shape::Option(state) = function.parameters.first()?.shape.clone() else { return None };
    function.parameters.remove(0);
    Some(*state)
}

impl Export {
    fn find(
        component: &Component,
        owner: Option<&ComponentExportIndex>,
        interface: Option<&str>,
        name: &str,
    ) -> Option<Self> {
        let (ComponentItem::ComponentFunc(ty), index) = component.get_export(owner, name)? else {
            return None;
        };
        Some(Self {
            looped: Loop::find(component, interface, name, &ty),
            name: name.into(),
            ty,
            index,
        })
    }

    /// As a scalar function that is called `name`.
    fn function(&self, name: &str) -> Result<Function, String> {
        if self.name.starts_with('[') {
            return Err("it belongs to a resource".into());
        }
        if self.ty.async_() {
            return Err("it is async".into());
        }
        let parameters = self.ty.params().map(|(name, ty)| parameter(name, &ty));
        let parameters = parameters.collect::<Result<_, _>>()?;
        let value = match self.ty.results().next() {
            Some(Type::Result(result)) => result.ok(),
            other => other,
        };
        let result = Shape::of(&value.ok_or("it returns no value")?)
            .map_err(|kind| format!("its result uses {kind}, which has no SQL form"))?;
        Ok(Function {
            name: name.to_owned(),
            parameters,
            returns: result.data_type(),
            state: None,
            result,
            entry: Entry::Plain(self.alone()),
        })
    }

    /// The same with its loop, and the `number` that `columns` may know it by.
    fn into_scalar(
        self,
        name: &str,
        number: Option<u32>,
        loops: &mut Vec<Loop>,
    ) -> Result<Function, String> {
        let (function, plain) = (self.function(name)?, self.alone());
        let looped = number_loops([self], loops);
        Ok(Function { entry: Entry::Plain(PlainExports { number, looped, ..plain }), ..function })
    }

    fn alone(&self) -> PlainExports {
        PlainExports { export: self.index, closing: None, number: None, looped: None }
    }
}

fn parameter(wit_name: &str, ty: &Type) -> Result<Parameter, String> {
    let name = snake_case(wit_name);
    let shape = Shape::of(ty)
        .map_err(|kind| format!("parameter `{name}` uses {kind}, which has no SQL form"))?;
    Ok(Parameter::new(name, shape))
}

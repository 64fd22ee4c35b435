//! Runs chunks on a guest, and replaces the guest when it faults.

use std::fmt;

use arrow::array::AsArray;
use bytesize::ByteSize;
use wasmtime::component::{ComponentExportIndex, Val};

use crate::batch::Routine;
use crate::batching::Pace;
use crate::chunk::Chunk;
use crate::columns::Setback;
use crate::guest::Guest;
use crate::plugin::Loaded;
use crate::signature::{Entry, PlainExports};
use crate::{Answers, Argument, CallError, Failure, Fault, Function, Plugin, chunk, values};

/// One worker's copy of a plugin.
pub struct Instance {
    plugin: Plugin,
    /// Absent before the first call and after a fault.
    guest: Option<Guest>,
    /// One for each function.
    paces: Vec<Pace>,
}

impl Instance {
    pub(crate) fn new(plugin: Plugin) -> Self {
        Self { paces: vec![Pace::default(); plugin.functions().len()], plugin, guest: None }
    }

    /// The plugin that it is a copy of.
    pub fn plugin(&self) -> &Plugin {
        &self.plugin
    }

    /// Applies the `function`th of [`Plugin::functions`], a scalar one, to a chunk of `rows` rows.
    ///
    /// It blocks, so it must not be called from async code.
    pub fn call(
        &mut self,
        function: usize,
        arguments: &[Argument],
        rows: usize,
    ) -> Result<Answers, CallError> {
        Ok(self.call_each(function, &[arguments], rows)?.swap_remove(0))
    }

    /// As [`call`](Self::call), once for each of `calls`. On the fast path, those that differ only
    /// in their constants share one copy of their columns, and the guest's parsing of them.
    pub fn call_each(
        &mut self,
        function: usize,
        calls: &[&[Argument]],
        rows: usize,
    ) -> Result<Vec<Answers>, CallError> {
        self.with_call(function, |call| {
            let function = call.function;
            if function.state.is_some() {
                return Err(CallError::Mismatch(format!("{} needs a state", function.name)));
            }
            chunk::answer(function, calls, rows, |chunk| match call.by_columns(chunk)? {
                Some(answers) => Ok(answers),
                None => (0..chunk.variants)
                    .map(|variant| call.variant(&chunk.variant(variant), chunk.rows))
                    .collect(),
            })
        })
    }

    pub(crate) fn with_call<T>(
        &mut self,
        place: usize,
        work: impl FnOnce(&mut Call) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let function = self.plugin.functions().get(place).ok_or_else(|| {
            CallError::Mismatch(format!("{} has no function {place}", self.plugin.name()))
        })?;
        let _ticking = self.plugin.0.blueprint.ticker.run();
        let (guest, pace) = (&mut self.guest, &mut self.paces[place]);
        let outcome = work(&mut Call { plugin: &self.plugin.0, function, guest, pace });
        self.plugin.0.blueprint.settings.note_call(self.plugin.name());
        outcome
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Instance").field(&self.plugin).finish()
    }
}

/// One function's work on one chunk.
pub(crate) struct Call<'a> {
    pub(crate) plugin: &'a Loaded,
    pub(crate) function: &'a Function,
    guest: &'a mut Option<Guest>,
    pub(crate) pace: &'a mut Pace,
}

impl Call<'_> {
    /// `None` if there is no fast path, or the chunk has to be replayed.
    fn by_columns(&mut self, chunk: Chunk) -> Result<Option<Vec<Answers>>, CallError> {
        let (plugin, function) = (self.plugin, self.function);
        let (Some(fast_path), Entry::Plain(PlainExports { number: Some(number), .. }), 1..) =
            (&plugin.fast_path, function.entry, chunk.rows)
        else {
            return Ok(None);
        };
        let outcome = self.attempt(|guest| fast_path.call(guest, number, function, chunk))?;
        // A fault needs no warning: it comes back as some record's reason, or does not matter.
        if let Err(Setback::Malformed(rule)) = &outcome {
            plugin.blueprint.log.warn(format_args!(
                "{} returned malformed columns ({rule}); calling it record by record instead",
                function.name
            ));
        }
        Ok(outcome.ok())
    }

    fn variant(&mut self, arguments: &[Argument], rows: usize) -> Result<Answers, CallError> {
        let Function { parameters, result, entry, .. } = self.function;
        if let Some(number) = entry.routine() {
            let parameters = parameters.iter().map(|it| &it.shape).collect();
            let routine = Routine { number, parameters, result: Some(result) };
            if let Some(answers) = self.apply(&routine, arguments, rows, self.room(rows))? {
                return Ok(answers);
            }
        }
        self.plainly(&self.plain_exports()?.export, arguments, rows)
    }

    pub(crate) fn plain_exports(&self) -> Result<PlainExports, CallError> {
        match self.function.entry {
            Entry::Plain(plain) => Ok(plain),
            Entry::Routine(_) => Err(CallError::Mismatch("it has no plain export".into())),
        }
    }

    fn plainly(
        &mut self,
        export: &ComponentExportIndex,
        arguments: &[Argument],
        rows: usize,
    ) -> Result<Answers, CallError> {
        self.each_record(export, rows, |call, row, record| {
            match (&mut record[..], arguments) {
                // The commonest record is one string, whose buffer can serve again.
                ([Val::String(text)], [only]) => {
                    only.array().as_string::<i32>().value(only.index(row)).clone_into(text);
                }
                _ => {
                    record.clear();
                    record.extend(call.arguments(arguments, row));
                }
            }
            true
        })
    }

    /// Calls `export` for each row for which `fill` replaces the last row's arguments and says so.
    pub(crate) fn each_record(
        &mut self,
        export: &ComponentExportIndex,
        rows: usize,
        fill: impl Fn(&Self, usize, &mut Vec<Val>) -> bool,
    ) -> Result<Answers, CallError> {
        let (mut room, mut record) = (self.room(rows), Vec::new());
        let (mut results, mut failures) = (vec![None; rows], Vec::new());
        for (row, result) in results.iter_mut().enumerate() {
            if fill(self, row, &mut record) {
                let value = self.one_record(export, &record)?.and_then(|value| {
                    values::check_result(&value)?;
                    room.take(values::size_bytes(&value))?;
                    Ok(value)
                });
                *result = value.map_err(|failure| failures.push((row, failure))).ok();
            }
        }
        let mut results = results.iter().map(Option::as_ref);
        Ok(Answers { values: values::to_array(&self.function.returns, &mut results)?, failures })
    }

    pub(crate) fn arguments(
        &self,
        arguments: &[Argument],
        row: usize,
    ) -> impl Iterator<Item = Val> {
        self.function.parameters.iter().zip(arguments).map(move |(parameter, argument)| {
            values::from_array(&parameter.shape, argument.array(), argument.index(row))
        })
    }

    pub(crate) fn warn(&self, complaint: fmt::Arguments) {
        self.plugin.blueprint.log.warn(complaint);
    }

    pub(crate) fn warn_of_second_try(&self, fault: &Fault) {
        let name = &self.function.name;
        self.warn(format_args!("{name} needed a fresh instance, since it {fault}"));
    }

    pub(crate) fn room(&self, rows: usize) -> Room {
        let limits = self.plugin.blueprint.limits;
        let reserve_bytes = limits.result_bytes();
        Room { share_bytes: reserve_bytes / rows.max(1), reserve_bytes, limit: limits.memory }
    }

    #[inline(always)]
    pub(crate) fn one_record(
        &mut self,
        export: &ComponentExportIndex,
        record: &[Val],
    ) -> Result<Result<Val, Failure>, CallError> {
        let call = |guest: &mut Guest| guest.call(export, record);
        let settings = &self.plugin.blueprint.settings;
        let returned = match self.attempt(call)? {
            Ok(returned) => Ok(returned),
            // A leak or a collector may be to blame, so the record gets a fresh guest to itself.
            Err(fault) => self.attempt(call)?.inspect(|_| self.warn_of_second_try(&fault)),
        };
        let refused = |reason| Failure::refused(reason, settings);
        Ok(returned
            .map_err(Failure::from)
            .and_then(|value| values::outcome(value).map_err(refused)))
    }

    /// Runs `work` on the guest, starting one if need be, and discards the guest if it fails.
    #[inline(always)]
    pub(crate) fn attempt<T, E>(
        &mut self,
        work: impl FnOnce(&mut Guest) -> Result<T, E>,
    ) -> Result<Result<T, E>, CallError> {
        let guest = match &mut *self.guest {
            Some(guest) => guest,
            none => none.insert(Guest::start(&self.plugin.blueprint).map_err(CallError::Start)?.0),
        };
        let outcome = work(guest);
        if outcome.is_err() {
            *self.guest = None;
        }
        Ok(outcome)
    }
}

/// Bounds the results that a chunk piles up in the host.
///
/// Every row is sure of an equal share, so that a greedy neighbour cannot fail an ordinary row.
/// Larger results draw on a reserve.
pub(crate) struct Room {
    share_bytes: usize,
    reserve_bytes: usize,
    limit: ByteSize,
}

impl Room {
    pub(crate) fn take(&mut self, bytes: usize) -> Result<(), Fault> {
        self.take_for(1, bytes)
    }

    pub(crate) fn take_for(&mut self, rows: usize, bytes: usize) -> Result<(), Fault> {
        let left = self.reserve_bytes.checked_sub(bytes.saturating_sub(rows * self.share_bytes));
        self.reserve_bytes = left.ok_or(Fault::Memory(self.limit))?;
        Ok(())
    }

    /// For results that replace as much.
    pub(crate) fn add(&mut self, bytes: usize) {
        self.reserve_bytes += bytes;
    }
}

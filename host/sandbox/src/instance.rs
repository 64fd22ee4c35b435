//! Runs chunks on a guest, and replaces the guest when it faults.

use std::fmt;
use std::sync::Arc;

use arrow::array::AsArray;
use wasmtime::component::{ComponentExportIndex, Val};

use crate::batch::Routine;
use crate::batching::BatchSize;
use crate::chunk::Chunk;
use crate::columns::Fallback;
use crate::crew::Crew;
use crate::guest::Guest;
use crate::network::{Interruption, Mode};
use crate::plugin::Loaded;
use crate::room::Room;
use crate::signature::{Entry, PlainExports};
use crate::{Answers, Argument, CallError, Failure, Fault, Function, Plugin, chunk, values};

/// One worker's copy of a plugin.
pub struct Instance {
    plugin: Plugin,
    seat: Seat,
    /// If the plugin calls services, its calls take these seats instead.
    crew: Option<Arc<Crew>>,
}

/// The place of one guest.
pub(crate) struct Seat {
    /// Absent before the first call and after a fault.
    guest: Option<Guest>,
    /// One for each function.
    batch_sizes: Vec<BatchSize>,
}

impl Instance {
    pub(crate) fn new(plugin: Plugin) -> Self {
        Self { seat: Seat::new(&plugin), plugin, crew: None }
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
        let (Some(crew), 2..) = (self.crew()?, rows) else {
            return self.with_call(function, |call| call.each(calls, rows));
        };
        let called = function_at(&self.plugin, function)?;
        let each = calls.iter().map(|arguments| {
            chunk::check_signature(called, arguments, rows)?;
            crew.call(&self.plugin, function, arguments, rows)
        });
        each.collect()
    }

    pub(crate) fn with_call<T>(
        &mut self,
        place: usize,
        work: impl FnOnce(&mut Call) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        match self.crew()? {
            Some(crew) => crew.with_seat(|seat| seat.call(&self.plugin, place, work)),
            None => self.seat.call(&self.plugin, place, work),
        }
    }

    fn crew(&mut self) -> Result<Option<Arc<Crew>>, CallError> {
        if self.crew.is_none() && self.plugin.is_online() {
            self.crew = Some(self.plugin.crew()?);
        }
        Ok(self.crew.clone())
    }
}

impl Seat {
    pub(crate) fn new(plugin: &Plugin) -> Self {
        let batch_size =
            if plugin.grants().hosts.is_some() { BatchSize::SINGLE } else { BatchSize::FIRST };
        Self { guest: None, batch_sizes: vec![batch_size; plugin.functions().len()] }
    }

    pub(crate) fn call<T>(
        &mut self,
        plugin: &Plugin,
        place: usize,
        work: impl FnOnce(&mut Call) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let function = function_at(plugin, place)?;
        let _ticking = plugin.0.blueprint.ticker.run();
        let (guest, batch_size) = (&mut self.guest, &mut self.batch_sizes[place]);
        let outcome =
            work(&mut Call { plugin: &plugin.0, mode: plugin.1, function, guest, batch_size });
        plugin.0.blueprint.settings.note_call(plugin.name());
        outcome
    }
}

fn function_at(plugin: &Plugin, place: usize) -> Result<&Function, CallError> {
    let missing = || CallError::Mismatch(format!("{} has no function {place}", plugin.name()));
    plugin.functions().get(place).ok_or_else(missing)
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Instance").field(&self.plugin).finish()
    }
}

/// One function's work on one chunk.
pub(crate) struct Call<'a> {
    pub(crate) plugin: &'a Loaded,
    mode: Mode,
    pub(crate) function: &'a Function,
    guest: &'a mut Option<Guest>,
    pub(crate) batch_size: &'a mut BatchSize,
}

impl Call<'_> {
    /// As [`Instance::call_each`].
    pub(crate) fn each(
        &mut self,
        calls: &[&[Argument]],
        rows: usize,
    ) -> Result<Vec<Answers>, CallError> {
        let function = self.function;
        if function.state.is_some() {
            return Err(CallError::Mismatch(format!("{} needs a state", function.name)));
        }
        chunk::answer(function, calls, rows, |chunk| match self.by_columns(chunk)? {
            Some(answers) => Ok(answers),
            None => (0..chunk.variants)
                .map(|variant| self.variant(&chunk.variant(variant), chunk.rows))
                .collect(),
        })
    }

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
        if let Err(Fallback::Malformed(rule)) = &outcome {
            plugin.blueprint.log.warn(format_args!(
                "{} returned malformed columns ({rule}); calling it record by record instead",
                function.name
            ));
        }
        Ok(outcome.ok())
    }

    fn variant(&mut self, arguments: &[Argument], rows: usize) -> Result<Answers, CallError> {
        if let Some(routine) = Routine::of(self.function)
            && let Some(answers) = self.apply(&routine, arguments, rows, self.room(rows))?
        {
            return Ok(answers);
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
                    values::check_result(self.function, &value)?;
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
        Room::new(self.plugin.blueprint.limits, rows)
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
            settled @ (Ok(_) | Err(Fault::Interrupted)) => settled,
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
    pub(crate) fn attempt<T, E: From<Fault>>(
        &mut self,
        work: impl FnOnce(&mut Guest) -> Result<T, E>,
    ) -> Result<Result<T, E>, CallError> {
        let guest = match &mut *self.guest {
            Some(guest) => guest,
            none => {
                let (guest, _) = Guest::start(&self.plugin.blueprint).map_err(CallError::Start)?;
                none.insert(guest.connect(self.mode))
            }
        };
        let outcome = work(guest);
        if let Some(interruption) = guest.interruption().cloned() {
            *self.guest = None;
            return match interruption {
                Interruption::Offline => Ok(Err(Fault::Interrupted.into())),
                Interruption::Stopped => Err(CallError::Stopped),
                Interruption::Outage(message) => Err(CallError::Outage(message)),
            };
        }
        if outcome.is_err() {
            *self.guest = None;
        }
        Ok(outcome)
    }
}

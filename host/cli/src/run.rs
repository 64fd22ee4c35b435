//! `wasmhost run`: puts a job together from its file or its flags, and runs it.

use std::fs::File;
use std::io::stdin;
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::path::Path;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use wasmhost_connectors::{Connectors, STANDARD_INPUT, is_keyed};
use wasmhost_engine::job::{Job, Kind};
use wasmhost_engine::plan::{Ends, Plan};
use wasmhost_engine::run::{Connections, Control, Settings};
use wasmhost_engine::{Error, Mistake, Mistakes, Result};

use crate::arguments::Run;
use crate::report::{self, Exit, JobText};
use crate::{inline, plugins};

/// Where checkpoints go by default, beside the job.
const CHECKPOINTS: &str = ".wasmhost";

pub fn run(arguments: &Run, text: &mut JobText) -> Result<Exit> {
    let control = Control::default();
    stop_on_signals(&control)?;
    let (plan, connections, settings) = assemble(arguments, text)?;
    let checkpoint = settings.checkpoint.as_deref();
    match wasmhost_engine::run::run(&plan, connections, &settings, &control) {
        // `| head` has seen enough, and nothing else depends on this job.
        Err(Error::OutputClosed) if checkpoint.is_none() => Ok(Exit::Done),
        outcome => Ok(report::success(&outcome?, checkpoint, control.is_stopping())),
    }
}

/// Checks everything that can be checked without changing anything. Fills in `text` on the way.
fn assemble(arguments: &Run, text: &mut JobText) -> Result<(Plan, Connections, Settings)> {
    *text = match &arguments.job {
        Some(path) => read(path)?,
        None => JobText { name: "--sql".into(), text: arguments.sql.clone().unwrap_or_default() },
    };
    let base = arguments.job.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
    let mut job = parse(text)?;
    if arguments.job.is_none() {
        job.declarations.splice(..0, inline::declarations(arguments));
    }

    let own_name = arguments
        .job
        .as_deref()
        .and_then(Path::file_stem)
        .map(|stem| stem.to_string_lossy().into_owned());
    let own_name = own_name.unwrap_or_else(|| inline::name(arguments));
    let (mut connectors, mut mistakes) =
        (Connectors::new(base, arguments.name.as_ref().unwrap_or(&own_name)), Mistakes::default());
    let sources: Vec<_> = job
        .declared(Kind::Source)
        .filter_map(|source| connectors.source(source, &mut mistakes))
        .collect();
    let tables: Vec<_> = job
        .declared(Kind::Table)
        .filter_map(|table| connectors.table(table, &mut mistakes))
        .collect();
    mistakes.finish()?;
    let source_columns: Vec<_> = sources.iter().map(|source| source.schema()).collect();
    let table_columns: Vec<_> = tables.iter().map(|table| table.schema()).collect();

    let plugins = plugins::load(arguments, &job, base)?;
    if arguments.job.is_none() && arguments.sql.is_none() {
        text.text = inline::default_query(arguments, &plugins, &source_columns[0])?;
        job.statements = parse(text)?.statements;
    }
    inline::redirect(&mut job, arguments);
    let ends = Ends { sources: &source_columns, tables: &table_columns, is_keyed };
    let mut plan = Plan::new(&job, &ends, plugins)?;
    plan.outputs.iter_mut().for_each(inline::choose_format);

    let mut mistakes = Mistakes::default();
    let sinks: Vec<_> =
        plan.outputs.iter().filter_map(|output| connectors.sink(output, &mut mistakes)).collect();
    let needs_one = sinks.iter().any(|sink| sink.is_durable());
    let checkpoint = arguments
        .checkpoint
        .clone()
        .or_else(|| needs_one.then(|| base.join(CHECKPOINTS).join(own_name)));
    mistakes.check(checkpoint.iter().try_for_each(|folder| connectors.check_unread(folder)));
    mistakes.finish()?;

    let only_stdin =
        job.declared(Kind::Source).all(|source| source.connector.key() == STANDARD_INPUT);
    let settings = Settings {
        checkpoint,
        start_over: arguments.start_over,
        // A redirected file is all there already, so only its final totals are of interest.
        once: arguments.once || only_stdin && stdin_is_a_file(),
        trigger: arguments.trigger,
        max_rejected: arguments.max_rejected,
        threads: arguments
            .threads
            .or(std::thread::available_parallelism().ok())
            .unwrap_or(NonZeroUsize::MIN),
    };
    Ok((plan, Connections { sources, tables, sinks }, settings))
}

fn read(path: &Path) -> Result<JobText, Mistake> {
    let name = path.display().to_string();
    let bytes = std::fs::read(path)
        .map_err(|cause| Mistake::new(format!("cannot read job {name}: {cause}")))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(JobText { name, text: text.into_owned() }),
        _ => Err(Mistake::new(format!("job {name} is not text in UTF-8"))
            .help("save it with that encoding")),
    }
}

fn parse(job: &JobText) -> Result<Job> {
    Job::parse(&job.text, &|name| std::env::var(name).ok())
}

fn stdin_is_a_file() -> bool {
    let metadata =
        stdin().as_fd().try_clone_to_owned().and_then(|input| File::from(input).metadata());
    metadata.is_ok_and(|metadata| metadata.is_file())
}

/// The first signal lets the batch under way commit. A second one ends the process at once, which
/// is as safe as any crash.
fn stop_on_signals(control: &Control) -> Result<()> {
    let failed = |cause| Error::Failed(format!("cannot listen for signals: {cause}"));
    let (mut signals, control) =
        (Signals::new([SIGINT, SIGTERM]).map_err(failed)?, control.clone());
    let listen = move || {
        for signal in signals.forever() {
            if control.is_stopping() {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            control.stop();
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(listen).map(drop).map_err(failed)
}

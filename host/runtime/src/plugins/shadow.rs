//! Repeats a sample of the live calls on the running version and on a new one, and counts where they
//! differ. It has a thread of its own, and no worker waits for it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use arrow::array::ArrayRef;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use wasmhost_core::control::Control;
use wasmhost_core::packed::Packed;
use wasmhost_core::versions::Shadow;
use wasmhost_core::{Error, Result, lock};
use wasmhost_sandbox::{Answers, Failure, Instance, Plugin};

use super::granted::with_current_files;
use super::sample::Sample;
use super::{PluginSlot, STACK_BYTES, call_error};

/// Samples that find this many waiting are passed over.
const MAX_WAITING: usize = 8;
/// The rows of a sample that are not reached in this time are passed over too.
const TIME_FOR_A_SAMPLE: Duration = Duration::from_millis(50);
/// The thread rests so many times as long as it has worked, and so takes a twentieth of one core.
const REST_PER_WORK: u32 = 19;
/// After so long without a sample, the job is woken to store the counts.
const LULL: Duration = Duration::from_millis(200);
/// A job that ends waits this long for the samples that are left, unless it has had enough compared.
const LAST_WAIT: Duration = Duration::from_secs(10);
const ENOUGH_CALLS: u64 = 10_000;
/// Of each value in the example.
const SHOWN_CHARS: usize = 100;

/// Where workers leave samples, each with the name of its function.
pub struct Inbox(SyncSender<(String, Arc<Sample>)>);

/// A shadow that is running. It ends when this is dropped.
pub struct ShadowRun {
    slot: Arc<PluginSlot>,
    plugin: Plugin,
    counts: Arc<Mutex<Shadow>>,
    /// Is stopped to end the thread's rests.
    resting: Control,
    /// Is disconnected when the thread has ended.
    ended: Receiver<()>,
}

struct Comparer {
    /// Of the running version, and of the shadow.
    instances: [Instance; 2],
    counts: Arc<Mutex<Shadow>>,
}

/// One version's outcome for each of some rows.
struct Outcomes {
    values: ArrayRef,
    packed: Packed,
    failures: BTreeMap<usize, Failure>,
    seconds: f64,
}

impl Inbox {
    pub fn offer(&self, function: &str, sample: &Arc<Sample>) {
        _ = self.0.try_send((function.into(), sample.clone()));
    }
}

impl ShadowRun {
    /// Runs `new` in the shadow of the version in `slot`, and adds to `counts`.
    pub fn start(
        slot: &Arc<PluginSlot>,
        new: Plugin,
        counts: Shadow,
        job: &Control,
    ) -> Result<Self> {
        let (inbox, samples) = sync_channel(MAX_WAITING);
        let (ending, ended) = sync_channel(0);
        let (counts, resting) = (Arc::new(Mutex::new(counts)), Control::default());
        let plugin = with_current_files(&new).unwrap_or(new);
        let instances = [&slot.running(), &plugin].map(|it| it.offline().instance());
        let comparer = Comparer { instances, counts: counts.clone() };
        let (its_resting, job) = (resting.clone(), job.clone());
        let thread = thread::Builder::new().name("shadow".into()).stack_size(STACK_BYTES);
        let spawned = thread.spawn(move || {
            comparer.run(&samples, &its_resting, &job);
            drop(ending);
        });
        spawned.map_err(|cause| Error::caused("cannot start a thread", cause))?;
        *lock(&slot.shadow) = Some(Inbox(inbox));
        Ok(Self { slot: slot.clone(), plugin, counts, resting, ended })
    }

    /// Goes on with the files that the running version has now.
    pub fn follow_files(self, job: &Control) -> Result<Self> {
        let (slot, plugin, counts) = (self.slot.clone(), self.plugin.clone(), self.counts());
        drop(self);
        Self::start(&slot, plugin, counts, job)
    }

    pub fn counts(&self) -> Shadow {
        lock(&self.counts).clone()
    }

    /// Lets it compare the samples that it has, if they could tell much.
    pub fn finish(&self) {
        self.close();
        if self.counts().compared < ENOUGH_CALLS {
            _ = self.ended.recv_timeout(LAST_WAIT);
        }
    }

    fn close(&self) {
        *lock(&self.slot.shadow) = None;
        self.resting.stop();
    }
}

impl Drop for ShadowRun {
    fn drop(&mut self) {
        self.close();
    }
}

impl Comparer {
    fn run(mut self, samples: &Receiver<(String, Arc<Sample>)>, resting: &Control, job: &Control) {
        let mut next = samples.recv().ok();
        while let Some((function, sample)) = next {
            let began = Instant::now();
            if let Err(cause) = self.compare(&function, &sample) {
                tracing::debug!("the shadow of `{function}` passes over some calls: {cause}");
            }
            drop(sample);
            let rest = began.elapsed() * REST_PER_WORK;
            if rest > LULL {
                job.wake();
            }
            resting.pause(rest);
            next = match samples.recv_timeout(LULL) {
                Err(RecvTimeoutError::Timeout) => {
                    job.wake();
                    samples.recv().ok()
                }
                received => received.ok(),
            };
        }
    }

    /// It starts small, since any row may hang.
    fn compare(&mut self, function: &str, sample: &Sample) -> Result<()> {
        let (mut done, mut began) = (0, None::<Instant>);
        while done < sample.all_rows() && began.is_none_or(|it| it.elapsed() < TIME_FOR_A_SAMPLE) {
            let rows = done..sample.all_rows().min(done + done.max(1));
            done = rows.end;
            self.compare_rows(function, sample, rows)?;
            // The first row may have had to start the instances.
            began.get_or_insert_with(Instant::now);
        }
        Ok(())
    }

    fn compare_rows(&mut self, function: &str, sample: &Sample, rows: Range<usize>) -> Result<()> {
        let [old, new] = self.instances.each_mut().map(|instance| -> Result<_> {
            let began = Instant::now();
            let answers = sample.repeat_rows(rows.clone(), instance);
            let seconds = began.elapsed().as_secs_f64();
            let Answers { values, failures } = answers.map_err(call_error)?;
            let packed = Packed::new(std::slice::from_ref(&values), values.len())?;
            Ok(Outcomes { values, packed, failures: failures.into_iter().collect(), seconds })
        });
        let (old, new) = (old?, new?);
        let mut counts = lock(&self.counts);
        counts.running_seconds += old.seconds;
        counts.seconds += new.seconds;
        for at in (0..rows.len()).filter(|at| !old.needs_service(*at) && !new.needs_service(*at)) {
            counts.compared += 1;
            if old.value(at) == new.value(at) {
                continue;
            }
            counts.different += 1;
            counts.rejected += u64::from(new.value(at).is_none());
            if counts.example.is_none() {
                let arguments = sample.arguments.iter().map(|it| it.row(rows.start + at));
                let arguments = Vec::from_iter(arguments.map(|it| shown(it.array(), 0))).join(", ");
                let [old, new] = [&old, &new].map(|outcomes| outcomes.shown(at));
                counts.example =
                    Some(format!("{function}({arguments}) {old}, and in the shadow it {new}"));
            }
        }
        Ok(())
    }
}

impl Outcomes {
    fn needs_service(&self, row: usize) -> bool {
        self.failures.get(&row) == Some(&Failure::Offline)
    }

    /// `None` if the row was rejected, for whatever reason.
    fn value(&self, row: usize) -> Option<&[u8]> {
        (!self.failures.contains_key(&row)).then(|| self.packed.get(row))
    }

    fn shown(&self, row: usize) -> String {
        match self.failures.get(&row) {
            Some(failure) => format!("fails ({:.SHOWN_CHARS$})", failure.to_string()),
            None => format!("gives {}", shown(&self.values, row)),
        }
    }
}

fn shown(values: &ArrayRef, row: usize) -> String {
    let options = FormatOptions::new().with_null("NULL");
    let text =
        ArrayFormatter::try_new(values, &options).and_then(|it| it.value(row).try_to_string());
    format!("{:.SHOWN_CHARS$}", text.unwrap_or("…".into()))
}

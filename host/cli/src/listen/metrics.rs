//! A job's readings as Prometheus takes them.

use std::time::UNIX_EPOCH;

use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};
use wasmhost_engine::connector::Backlog;
use wasmhost_engine::monitor::{Readings, Usage};

pub fn render(readings: &Readings) -> Result<String> {
    let metrics = Metrics(Registry::new_custom(Some("wasmhost".into()), None)?);
    metrics.add_records(readings)?;
    metrics.add_progress(readings)?;
    metrics.add_plugins(readings)?;
    TextEncoder.encode_to_string(&metrics.0.gather())
}

struct Metrics(Registry);

impl Metrics {
    fn add_records(&self, readings: &Readings) -> Result<()> {
        let Readings { sources, tables, sinks, refused_files, .. } = readings;
        let each = sources.iter().map(|it| ([&*it.name], it.records as f64));
        self.add("records_in_total", "Records read and committed.", ["source"], each)?;
        let each = sinks.iter().map(|(name, rows)| ([&**name], *rows as f64));
        self.add("records_out_total", "Rows written.", ["sink"], each)?;
        let each = sources.iter().map(|it| ([&*it.name], it.rejected as f64));
        let each = each.chain(tables.iter().map(|it| ([&*it.name], it.rejected as f64)));
        self.add("records_rejected_total", "Records and rows rejected.", ["source"], each)?;
        let each = tables.iter().map(|it| ([&*it.name], it.unmatched as f64));
        self.add("rows_unmatched_total", "Rows that found no match in a table.", ["table"], each)?;
        self.add_one("files_refused_total", "Files that could not be used.", *refused_files as f64)
    }

    fn add_progress(&self, readings: &Readings) -> Result<()> {
        let Readings { sources, batches, batch_time, watermarks, .. } = readings;
        let is_healthy = readings.trouble().is_none();
        self.add_one("healthy", "1 while /healthz says ok.", is_healthy.into())?;
        let each = sources.iter().filter_map(|it| match it.backlog? {
            Backlog::Bytes(bytes) => Some(([&*it.name], bytes as f64)),
            Backlog::Records(_) => None,
        });
        self.add("lag_bytes", "Bytes of files that wait to be read.", ["source"], each)?;
        let each = sources.iter().filter_map(|it| match it.backlog? {
            Backlog::Records(records) => Some(([&*it.name], records as f64)),
            Backlog::Bytes(_) => None,
        });
        self.add("lag_records", "Offsets of topics that wait to be read.", ["source"], each)?;

        self.add_one("batches_total", "Batches committed and published.", *batches as f64)?;
        self.add_one("batch_seconds_total", "Time in batches.", batch_time.as_secs_f64())?;
        if let Some((took, ended)) = readings.last_batch {
            let ended = ended.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
            self.add_one("last_batch_seconds", "Time in the last batch.", took.as_secs_f64())?;
            self.add_one("last_batch_timestamp_seconds", "When the last batch ended.", ended)?;
        }
        let each =
            watermarks.iter().filter_map(|(query, at)| Some(([&**query], (*at)? as f64 / 1e6)));
        self.add("watermark_timestamp_seconds", "Where event time stands.", ["query"], each)?;
        let each =
            [(["disk"], readings.stored_bytes as f64), (["memory"], readings.held_bytes as f64)];
        self.add(
            "state_bytes",
            "The checkpoint's database on disk, and what the last batch buffered in memory.",
            ["place"],
            each,
        )
    }

    fn add_plugins(&self, Readings { plugins, .. }: &Readings) -> Result<()> {
        let each = plugins.iter().map(|it| ([&*it.name], it.usage.time.as_secs_f64()));
        self.add("plugin_seconds_total", "Time in a plugin, over all workers.", ["plugin"], each)?;
        let each = plugins.iter().map(|it| ([&*it.name], it.usage.errors as f64));
        self.add("plugin_errors_total", "Calls that refused their record.", ["plugin"], each)?;
        let each = plugins.iter().flat_map(|it| {
            let faults = Usage::FAULTS.into_iter().zip(it.usage.faults);
            faults.map(|(kind, count)| ([&*it.name, kind], count as f64))
        });
        self.add("plugin_faults_total", "Calls that ended an instance.", ["plugin", "kind"], each)?;
        let each = plugins
            .iter()
            .filter_map(|it| Some(([&*it.name, &*it.history.versions.last()?.sha256], 1.0)));
        self.add("plugin_info", "The version that is running.", ["plugin", "sha256"], each)
    }

    fn add_one(&self, name: &str, help: &str, value: f64) -> Result<()> {
        self.add(name, help, [], [([], value)])
    }

    /// It is a counter if its name ends in `_total`, and otherwise a gauge.
    fn add<'a, const LABELS: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; LABELS],
        samples: impl IntoIterator<Item = ([&'a str; LABELS], f64)>,
    ) -> Result<()> {
        let (options, samples) = (Opts::new(name, help), samples.into_iter());
        if name.ends_with("_total") {
            let counters = CounterVec::new(options, &labels)?;
            samples.for_each(|(of, value)| counters.with_label_values(&of).inc_by(value));
            self.0.register(Box::new(counters))
        } else {
            let gauges = GaugeVec::new(options, &labels)?;
            samples.for_each(|(of, value)| gauges.with_label_values(&of).set(value));
            self.0.register(Box::new(gauges))
        }
    }
}

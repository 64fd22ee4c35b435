//! Registers a sink that sends rows to a channel, and runs a job that writes to it.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use wasmhost_engine::arrow::array::{AsArray, RecordBatch};
use wasmhost_engine::connector::{
    Abilities, CommitId, Connector, Context, Encoder, Failures, Opening, OptionReader, Output,
    Payload, Refused, Sink, SinkStatus, Staged, erase,
};
use wasmhost_engine::{Engine, Error, Job, Result};

/// `USING channel`. It sends rows before their batch commits, so it delivers at least once.
#[derive(Clone)]
struct Channel(Sender<RecordBatch>);

impl Connector for Channel {
    fn name(&self) -> &'static str {
        "channel"
    }

    fn abilities(&self) -> Abilities {
        Abilities { sink: true, ..Abilities::default() }
    }

    fn sink(&self, _: &Output, _: &mut OptionReader, _: &mut Context) -> Option<Box<dyn Sink>> {
        Some(erase(self.clone()))
    }
}

/// What workers hand to the sink. One that writes bytes would encode them here, in parallel.
struct Rows(RecordBatch);

impl Payload for Rows {
    fn size(&self) -> usize {
        self.0.get_array_memory_size()
    }
}

impl Encoder<Rows> for Channel {
    fn encode(&self, rows: &RecordBatch, _: &mut Failures) -> Result<Vec<Rows>> {
        Ok(vec![Rows(rows.clone())])
    }
}

impl Sink<Rows> for Channel {
    fn encoder(&self) -> Arc<dyn Encoder<Rows>> {
        Arc::new(self.clone())
    }

    fn write(&mut self, _: &CommitId, Rows(rows): Rows) -> Result<()> {
        self.0.send(rows).map_err(|_| Error::OutputClosed)
    }

    // The rest is the two-phase commit, in which only an exactly-once sink has work to do.

    fn peek(&self) -> Result<SinkStatus> {
        Ok(SinkStatus::Unmarked)
    }

    fn open(&mut self, _: &Opening) -> Result<SinkStatus> {
        Ok(SinkStatus::Unmarked)
    }

    fn discard(&mut self) -> Result<()> {
        Ok(())
    }

    fn stage(&mut self, _: &CommitId) -> Result<Option<Staged>> {
        Ok(None)
    }

    fn publish(&mut self, _: &CommitId, _: &Staged) -> Result<Option<Refused>> {
        Ok(None)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let orders = "city,amount\nOslo,3\nLima,40\nPune,50\n";
    std::fs::write(folder.path().join("orders.csv"), orders)?;

    let (sender, receiver) = mpsc::channel();
    let mut engine = Engine::default();
    engine.registry.add_connector(Channel(sender));

    let mut job = Job::new(
        "large-orders",
        "CREATE SOURCE orders (city STRING, amount INT) USING csv OPTIONS (path = 'orders.csv');
         CREATE SINK large USING channel;
         INSERT INTO large SELECT upper(city) AS city FROM orders WHERE amount > 10",
    );
    job.base = folder.path().into();
    job.options.once = true;
    engine.prepare(&job)?.start()?.wait()?;

    let batches = Vec::from_iter(receiver.try_iter());
    let cities = batches.iter().flat_map(|rows| rows["city"].as_string::<i32>()).flatten();
    let cities = Vec::from_iter(cities);
    println!("{cities:?}");
    assert_eq!(cities, ["LIMA", "PUNE"]);
    Ok(())
}

#[test]
fn the_channel_gets_the_rows_of_the_job() -> Result<(), Box<dyn std::error::Error>> {
    main()
}

//! Three jobs give the rows of the native engine: on two workers, and when one of those is killed
//! in the middle of a batch.

use std::collections::BTreeMap;
use std::fs;

use rdkafka::Message;
use serde_json::{Value, json};

use super::standalone::Cluster;
use super::{PATIENCE, PYTHON};
use crate::harness::{DONE, Running, SOME_REJECTED, Scratch, finish, repository, sorted};
use crate::kafka::node::{SHARED, fresh_name, text};

/// The same job in two folders.
struct Trial {
    native: Scratch,
    spark: Scratch,
}

impl Trial {
    /// `feed` gives both the input of a round, and `rows` reads what one has written. The job is
    /// left running.
    fn run(
        &self,
        cluster: &mut Cluster,
        feed: impl Fn(usize),
        rows: impl Fn(&Scratch) -> Vec<Value>,
    ) -> Running {
        let Self { native, spark } = self;
        let agree = || {
            let outcome = native.once();
            assert_eq!(outcome.status.code(), Some(SOME_REJECTED), "{}", outcome.stderr);
            let (expected, rejected) = (rows(native), reasons(native));
            assert!(!expected.is_empty());
            spark.wait_up_to(PATIENCE, "the same rows", || {
                std::thread::sleep(PATIENCE / 600);
                reasons(spark) == rejected && rows(spark) == expected
            });
        };
        feed(0);
        let job = spark.start_command(spark.job_on(&cluster.url, &[]));
        agree();

        feed(1);
        // Tasks stage what they reject, and the driver takes it only when the batch is done.
        let is_under_way =
            |file: &std::path::PathBuf| !file.ancestors().nth(3).unwrap().ends_with("0");
        spark.wait_up_to(PATIENCE, "a task", || {
            spark.visible("ckpt/staged").iter().any(is_under_way)
        });
        cluster.kill_a_worker();
        agree();
        feed(2);
        agree();
        spark.wait_for_log("Lost executor");
        job
    }

    fn put(&self, name: &str, content: &str) {
        self.native.put(name, content);
        self.spark.put(name, content);
    }
}

fn reasons(scratch: &Scratch) -> Vec<Value> {
    sorted(scratch.column("ckpt/rejected", "reason"))
}

fn example(path: &str) -> String {
    fs::read_to_string(repository("examples").join(path)).unwrap()
}

#[test]
fn the_orders_example_survives_a_worker_and_then_its_driver() {
    let trial = Trial { native: Scratch::new(), spark: Scratch::new() };
    for scratch in [&trial.native, &trial.spark] {
        scratch.copy(&repository("examples/orders/input"), "input");
        scratch.put("job.sql", example("orders/job.sql"));
    }
    let header = example("orders/input/orders/date=2024-06-01/orders.csv");
    let (header, customer) =
        (header.lines().next().unwrap(), trial.native.read("input/customers.csv"));
    let customer = customer.lines().nth(1).unwrap().split(',').next().unwrap();
    let feed = |round: usize| {
        for file in 0..4 {
            let order = |n: usize| {
                let details = if n == 7 { "{" } else { r#""{""colour"": ""teal""}""# };
                format!("{round}{file}{n:05},{customer},vase,{details}\n")
            };
            let orders = String::from_iter((0..5000).map(order));
            let name = format!("input/orders/date=2024-07-0{}/{round}.csv", file + 1);
            trial.put(&name, &format!("{header}\n{orders}"));
        }
    };
    let rows = |scratch: &Scratch| {
        let files = scratch.visible("output").into_iter().flat_map(|file| {
            let folder = file.parent().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
            Vec::from_iter(scratch.read(&file).lines().map(|row| json!([folder, row])))
        });
        sorted(files.collect())
    };
    let mut cluster = Cluster::start(&PYTHON);
    drop(trial.run(&mut cluster, feed, rows));

    // As if the driver had been killed between publishing a batch and Spark's commit of it.
    let Trial { native, spark } = &trial;
    let lock = fs::File::open(spark.path("ckpt/lock")).unwrap();
    lock.lock().and_then(|()| lock.unlock()).unwrap();
    for query in fs::read_dir(spark.path("ckpt/queries")).unwrap() {
        let [offsets, commits] =
            ["offsets", "commits"].map(|log| query.as_ref().unwrap().path().join(log));
        let last = fs::read_dir(offsets).unwrap().flatten();
        let last =
            last.filter_map(|it| it.file_name().to_str()?.parse::<u32>().ok()).max().unwrap();
        _ = fs::remove_file(commits.join(last.to_string()));
        _ = fs::remove_file(commits.join(format!(".{last}.crc")));
    }
    feed(3);
    native.once();
    finish(&mut spark.job_on(&cluster.url, &["--once"]), b"").exits(SOME_REJECTED);
    assert!(rows(spark) == rows(native));
    assert_eq!(reasons(spark), reasons(native));
}

#[test]
fn the_kafka_sum_survives_a_worker_and_its_password_is_on_no_command_line() {
    let input = SHARED.topic(4);
    let login = format!(
        "'{}', kafka.security.protocol = 'sasl_ssl', kafka.ssl.ca.location = '{}',
         kafka.sasl.mechanism = 'SCRAM-SHA-512', kafka.sasl.username = 'ada',
         kafka.sasl.password = 'analytical'",
        SHARED.secure_address,
        SHARED.certificate().display()
    );
    let [native, spark] = [SHARED.topic(2), SHARED.topic(2)].map(|output| {
        let job = example("kafka/5-totals.sql")
            .replace("'${KAFKA:-localhost:9092}'", &login)
            .replace("'fruit'", &format!("'{input}'"))
            .replace("'latest'", "'earliest'")
            .replace(
                "'totals'",
                &format!(
                    "'{output}', delivery = 'at-least-once', kafka.client.id = '{}'",
                    fresh_name()
                ),
            );
        let scratch = Scratch::with_job(&job);
        scratch.put("topic", output);
        scratch
    });
    let feed = |round: usize| {
        for partition in 0..4 {
            let line = |n: usize| match n {
                3 => "{\"NAME\":".into(),
                4 => r#"{"NAME":"fruit1","NUM":"a few"}"#.into(),
                _ => format!(r#"{{"NAME":"fruit{}","NUM":"{}"}}"#, n % 11, n + round),
            };
            SHARED.produce(&input, partition, &Vec::from_iter((0..5000).map(line)));
        }
    };
    let latest = |scratch: &Scratch| {
        let messages = SHARED.committed(&scratch.read("topic"));
        let pairs =
            messages.iter().map(|it| (text(it.key()), (it.partition(), text(it.payload()))));
        Vec::from_iter(BTreeMap::from_iter(pairs).into_iter().map(|pair| json!(pair)))
    };
    let (trial, mut cluster) = (Trial { native, spark }, Cluster::start(&PYTHON));
    let job = trial.run(&mut cluster, feed, latest);

    // The tests' broker has the password among its own arguments only while it is formatted.
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|it| it.path().join("cmdline"));
    let ours =
        processes.filter_map(|it| fs::read_to_string(it).ok()).filter(|it| it.contains("spark"));
    let mut seen: String = ours.collect();
    assert!(seen.contains("CoarseGrainedExecutorBackend"));
    assert_eq!(job.stop(), Some(DONE));
    for file in crate::harness::files(&trial.spark.path("ckpt"), |_| true) {
        seen += &String::from_utf8_lossy(&fs::read(file).unwrap());
    }
    assert!(!(seen + &trial.spark.read("log")).contains("analytical"));
}

#[test]
fn a_windowed_job_survives_a_worker() {
    let job = "
        CREATE PLUGIN 'jsonparse.wasm';
        CREATE SOURCE log USING text OPTIONS (path = 'in');
        CREATE SINK o USING json OPTIONS (path = 'out');
        CREATE VIEW hits WATERMARK FOR at AS at - INTERVAL 10 MINUTES AS
        SELECT CAST(jsonparse(value, 'at') AS TIMESTAMP) AS at, jsonparse(value, 'page') AS page FROM log;
        INSERT INTO o SELECT window.start, page, count(*) AS hits FROM hits
        WHERE page <> 'skipped' GROUP BY window(at, '5 minutes'), page";
    let trial = Trial { native: Scratch::with_job(job), spark: Scratch::with_job(job) };
    let feed = |round: usize| {
        let line = |n: usize| match n % 5000 {
            9 => "not JSON\n".into(),
            // Though it is dropped, it moves the watermark.
            10 => format!("{{\"at\":\"2024-03-01 0{}:09:00\",\"page\":\"skipped\"}}\n", round + 1),
            _ => format!(
                "{{\"at\":\"2024-03-01 0{round}:{:02}:30\",\"page\":\"p{}\"}}\n",
                n % 60,
                n % 7
            ),
        };
        // One file, since Spark's watermark does not wait for the others of a burst.
        trial.put(&format!("in/{round}.txt"), &String::from_iter((0..50_000).map(line)));
    };
    let mut cluster = Cluster::start(&PYTHON);
    let job = trial.run(&mut cluster, feed, |scratch| sorted(scratch.rows("out")));
    assert_eq!(job.stop(), Some(DONE));
}

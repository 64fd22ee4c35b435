//! On Spark 4.1, with a worker killed: Avro from Kafka, through a Python plugin, to Delta in S3.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::standalone::Cluster;
use super::{PATIENCE, python, set_up};
use crate::harness::{
    BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, finish, lines, object_stores, sorted,
};
use crate::kafka::node::SHARED;
use crate::objects::server::{MINIO, Prefix};
use crate::server::Server;

static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| python("4.1"));

const JOB: &str = "
    CREATE PLUGIN 'cities.py' GRANT (files = 'data');
    CREATE SOURCE orders (id INT, shop INT, at TIMESTAMP, items ARRAY<STRING>)
      USING kafka OPTIONS ($KAFKA, subscribe = '$TOPIC');
    CREATE SINK o USING delta OPTIONS (path = '${LAKE}/orders', partitionBy = 'city');
    INSERT INTO o SELECT id, at, items, city(shop) AS city FROM orders";

/// It reads what that has written.
const NEXT_JOB: &str = "
    CREATE SOURCE orders (id BIGINT, city STRING) USING delta OPTIONS (path = '${LAKE}/orders');
    CREATE TABLE lands (city STRING, land STRING) USING csv OPTIONS (path = '${LAKE}/lands');
    CREATE SINK files USING json OPTIONS (path = '${LAKE}/files');
    CREATE SINK topic USING kafka OPTIONS ($KAFKA, topic = '$TOPIC-out', delivery = 'at-least-once');
    CREATE SINK proto USING kafka OPTIONS ($PROTO, topic = '$TOPIC-proto', delivery = 'at-least-once');
    CREATE VIEW v AS SELECT id, land FROM orders JOIN lands USING (city) WHERE id % 1000 = 1;
    INSERT INTO files SELECT * FROM v;
    INSERT INTO proto SELECT * FROM v;
    INSERT INTO topic SELECT id, repeat(land, if(id = 1, 200000, 1)) AS land FROM v";

const PLUGIN: &str = "
CITIES = open('/data/cities.txt').read().split()

def city(shop: int) -> str:
    return CITIES[shop]
";

/// A job's folder, and its prefix in the store.
struct Side(Scratch, Prefix);

impl Side {
    fn command(&self, words: &[&str]) -> Command {
        let (mut command, url) = (self.0.with_toolchains(BINARY), self.1.url());
        command.envs(object_stores(&MINIO.address)).env("LAKE", &url);
        set_up(&mut command, &PYTHON).args(words.iter().map(|it| it.replace("${LAKE}", &url)));
        command
    }

    fn rows(&self, flags: &[&str]) -> Vec<Value> {
        let read = finish(self.command(&["run", "--once", "--from"]).args(flags), b"");
        sorted(lines(&read.stdout))
    }

    fn rejected(&self, checkpoint: &str) -> Vec<Value> {
        let lines = self.1.get_all(&self.1.visible(&format!("{checkpoint}/rejected")));
        sorted(
            crate::harness::lines(str::from_utf8(&lines).unwrap())
                .iter()
                .map(|it| it["reason"].clone())
                .collect(),
        )
    }
}

#[test]
fn avro_goes_through_python_to_delta_as_it_does_natively_though_a_worker_is_killed() {
    let (registry, topic) = (Server::start("kafka/registry"), SHARED.topic(4));
    let url = format!("http://{}/apis/ccompat/v6", registry.address);
    let kafka = format!("{}, format = 'avro', schemaRegistryUrl = '{url}'", SHARED.option());
    let proto = kafka.replace("'avro'", "'protobuf'");
    let text = |job: &str| {
        job.replace("$KAFKA", &kafka).replace("$PROTO", &proto).replace("$TOPIC", &topic)
    };
    let [native, spark] = [(); 2].map(|()| {
        let scratch = Scratch::with_job(&text(JOB));
        scratch.put("cities.py", PLUGIN);
        scratch.put("data/cities.txt", "Oslo Bergen Lund");
        Side(scratch, Prefix::fresh())
    });
    // The second round has a newer schema.
    let feed = |round: i32, more: &str| {
        let job = format!(
            "CREATE SINK o USING kafka OPTIONS ($KAFKA, topic = '$TOPIC', delivery = 'at-least-once');
             INSERT INTO o SELECT id, if(id % 2000 = 7, 9, id % 3) AS shop, timestamp_seconds(id) AS at,
               array('a', string(id)) AS items {more} FROM (SELECT int(value) AS id FROM input)"
        );
        let ids = String::from_iter((round * 4000..(round + 1) * 4000).map(|id| format!("{id}\n")));
        Scratch::new().run(&["--sql", &text(&job)], &ids).exits(DONE);
        SHARED.produce(&topic, 0, &["not Avro"]);
    };
    let table = |side: &Side| side.rows(&[&format!("{}/orders", side.1.url())]);
    let agree = || {
        finish(&mut native.command(&["run", "job.sql", "--once", "--checkpoint", "ckpt"]), b"")
            .exits(SOME_REJECTED);
        let (rows, reasons) = (table(&native), sorted(native.0.column("ckpt/rejected", "reason")));
        spark.0.wait_up_to(PATIENCE, "the rejections", || {
            std::thread::sleep(PATIENCE / 300);
            spark.rejected("ckpt").len() >= reasons.len() && table(&spark).len() >= rows.len()
        });
        assert!(!rows.is_empty() && table(&spark) == rows);
        assert_eq!(spark.rejected("ckpt"), reasons);
    };

    let mut cluster = Cluster::start(&PYTHON);
    let on_spark = |job, checkpoint| {
        spark.command(&["run", job, "--master", &cluster.url, "--checkpoint", checkpoint])
    };
    feed(0, "");
    let [first, mut second, mut next] =
        [("job.sql", "${LAKE}/ckpt"), ("job.sql", "${LAKE}/ckpt"), ("next.sql", "${LAKE}/next")]
            .map(|it| on_spark(it.0, it.1));
    let job = spark.0.start_command(first);
    agree();
    feed(1, ", 'new' AS note");
    // Tasks stage what they reject, and the driver takes it only when the batch is done.
    spark.0.wait_up_to(PATIENCE, "a task", || {
        spark.1.list("ckpt/staged").iter().any(|(_, size)| *size > 0)
    });
    cluster.kill_a_worker();
    finish(&mut second, b"").exits(UNUSABLE).says("is in use by another process");
    agree();
    assert_eq!(job.stop(), Some(DONE));
    let log = spark.0.read("log");
    assert!(log.contains("Lost executor") && !log.contains("dummysecret"), "{log}");

    spark.0.put("next.sql", text(NEXT_JOB));
    spark.1.put("lands/1.csv", "city,land\nOslo,Norway\nBergen,Norway\n");
    finish(next.arg("--once"), b"").exits(SOME_REJECTED).says("/next/rejected");
    let ids = (1..8000).step_by(1000).filter(|id| id % 3 < 2);
    let expected = Vec::from_iter(ids.map(|id| json!({"id": id, "land": "Norway"})));
    let files = spark.1.get_all(&spark.1.visible("files"));
    assert_eq!(sorted(lines(str::from_utf8(&files).unwrap())), sorted(expected.clone()));
    let messages = |options: &str| {
        let read =
            text(&format!("CREATE SOURCE s USING kafka OPTIONS ({options}); SELECT * FROM s"));
        sorted(Scratch::new().run(&["--once", "--sql", &read], "").exits(DONE).rows())
    };
    assert_eq!(messages("$KAFKA, subscribe = '$TOPIC-out'"), sorted(expected[1..].into()));
    assert_eq!(messages("$PROTO, subscribe = '$TOPIC-proto'"), sorted(expected));
    assert_eq!(
        spark.rejected("next"),
        ["its message is over kafka.message.max.bytes, which is 1000000"]
    );
}

"""Rebuilds from and to Delta, PostgreSQL and Kafka, as other people's clients see them."""

import json
import signal

import pyarrow
import test_postgres
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from delta_case import DeltaCase
from deltalake import DeltaTable, write_deltalake
from harness import UNUSABLE, numbered
from kafka_case import KafkaCase, RegistryCase

COLUMNS = "id INT, day STRING, qty INT"
RECORDS = [
    {"id": 1, "day": "mon", "qty": 1},
    {"id": 2, "day": "tue", "qty": 2},
    {"id": 3, "qty": 4},
]
TENFOLD = "SELECT id, day, qty * 10 AS qty FROM s"


def rebuild(case, *flags, **expected):
    case.call("rebuild", "job.sql", "--checkpoint", "ckpt", "--sink", "o", *flags, **expected)


class Delta(DeltaCase):
    def quantities(self):
        return sorted(row["qty"] for row in self.rows())

    def test_partitions_or_all_rows_are_replaced_in_one_commit_through_crashes(self):
        self.feed(*RECORDS)
        for key in ["", "id, day"]:
            self.writing(COLUMNS, "partitionBy = 'day'", key=key)
            self.once("--start-over=replace")
            self.assertEqual(self.quantities(), [1, 2, 4])
            self.writing(COLUMNS, "partitionBy = 'day'", TENFOLD, key)
            version = DeltaTable(self.table).version()
            rebuild(self, "--where", "day = 'mon' OR day IS NULL")
            self.assertEqual(
                (self.quantities(), DeltaTable(self.table).version()), ([2, 10, 40], version + 1)
            )
            self.writing(COLUMNS, "partitionBy = 'day'", TENFOLD + " WHERE id < 3", key)
            for point, rows in [
                ("staged", [2, 10, 40]),
                ("committed", [10, 20]),
                ("marked", [10, 20]),
            ]:
                rebuild(self, code=-signal.SIGKILL, WASMHOST_CRASH_AT=point)
                self.once()
                self.assertEqual(self.quantities(), rows)
            self.once("--start-over", code=UNUSABLE, says="has 2 files")

    def test_a_changed_aggregate_gains_its_column(self):
        self.feed(*RECORDS[:2])
        self.writing(COLUMNS, query="SELECT day, sum(qty) AS qty FROM s GROUP BY day")
        self.once()
        self.writing(
            COLUMNS, query="SELECT day, sum(qty) AS qty, count(*) AS n FROM s GROUP BY day"
        )
        rebuild(self)
        self.feed(RECORDS[0])
        self.once()
        self.same(self.rows(), [{"day": "mon", "qty": 2, "n": 2}, {"day": "tue", "qty": 2, "n": 1}])

    def test_a_table_is_read_again_from_where_the_job_began_to_where_it_is(self):
        def append(*numbers):
            write_deltalake(
                self.table, pyarrow.Table.from_pylist(numbered(*numbers)), mode="append"
            )

        def total():
            return json.loads((self.dir / "out/part-00000.json").read_text())["n"]

        append(0, 3)
        sink = "CREATE SINK o USING json OPTIONS (path = 'out'); INSERT INTO o"
        self.reading("startingVersion = 'latest'", query=f"{sink} SELECT count(*) AS n FROM s")
        self.once()
        append(3, 200_000)
        append(200_000, 200_010)
        self.job((self.dir / "job.sql").read_text() + "; SELECT count(DISTINCT id) FROM s")
        self.once("--max-state", "1MiB", code=-signal.SIGKILL, WASMHOST_CRASH_AT="committed")
        read = json.loads(self.call("status", "ckpt", "--json"))["sources"]["s"]["records"]
        rebuild(self)
        self.assertTrue(0 < total() == read < 199_997, (total(), read))
        self.once()
        rebuild(self)
        self.assertEqual(total(), 200_007)

        DeltaTable(self.table).optimize.compact()
        self.once()
        DeltaTable(self.table).vacuum(0, dry_run=False, enforce_retention_duration=False)
        rebuild(self, "--dry-run", code=UNUSABLE, says="a file of version 1 ")
        rebuild(self, "--allow-missing")
        self.assertEqual(total(), 200_010)


class Postgres(test_postgres.PostgresCase):
    def quantities(self):
        return [qty for (qty,) in self.sql("SELECT qty FROM t ORDER BY qty")]

    def test_some_or_all_rows_are_replaced_in_one_transaction_through_crashes(self):
        self.feed(*RECORDS)
        for key, condition in [("", "day = 'mon' OR day IS NULL"), ("id", "id % 2 = 1")]:
            self.sql("DROP TABLE IF EXISTS t")
            self.writing(COLUMNS, key=key)
            self.once("--start-over")
            self.writing(COLUMNS, TENFOLD, key)
            rebuild(self, "--where", condition, says="2 rows of sink `o`")
            self.assertEqual(self.quantities(), [2, 10, 40])
            self.writing(COLUMNS, TENFOLD + " WHERE id < 3", key)
            for point, rows in [
                ("staged", [2, 10, 40]),
                ("sent", [10, 20]),
                ("published", [10, 20]),
            ]:
                rebuild(self, code=-signal.SIGKILL, WASMHOST_CRASH_AT=point)
                self.once()
                self.assertEqual(self.quantities(), rows)
        rebuild(self, "--where", "day = 'mon'", code=UNUSABLE, says="no part of the key")
        self.once("--start-over", code=UNUSABLE, says="has 2 rows")
        self.writing(COLUMNS, "SELECT * FROM s WHERE false", "id")
        self.once("--start-over=replace")
        self.assertEqual(self.quantities(), [])

    def test_a_table_that_another_sink_writes_to_is_refused(self):
        self.feed(*RECORDS)
        self.writing(COLUMNS)
        self.once()
        self.call("run", "job.sql", "--once", "--name", "other")
        rebuild(self, code=UNUSABLE, says="`other/o` writes to")


class Kafka(KafkaCase):
    def declare(self, query, options=""):
        self.job(f"""
            CREATE SOURCE s ({COLUMNS}) USING kafka OPTIONS ({self.kafka}, subscribe = '{self.source}', format = 'json', {options});
            CREATE SINK o USING kafka OPTIONS ({self.kafka}, topic = '{self.sink}', format = 'json');
            INSERT INTO o {query}""")

    def send(self, *records):
        self.produce(*map(json.dumps, records))

    def table(self):
        last = {message.key(): message.value() for message in self.consume()}
        return [json.loads(value) for value in last.values() if value]

    def test_a_keyed_topic_gets_the_last_row_of_each_key_and_tombstones(self):
        self.send({"day": "sun", "qty": 99})
        self.declare(
            "SELECT day, sum(qty) AS qty FROM s GROUP BY day", "startingOffsets = 'latest'"
        )
        self.once()
        self.send(*RECORDS[:2], RECORDS[0])
        self.once()
        self.send(RECORDS[0])
        self.declare("SELECT day, count(*) AS n FROM s WHERE day <> 'tue' GROUP BY day")
        rebuild(self, code=-signal.SIGKILL, WASMHOST_CRASH_AT="committed")
        job = self.start()
        self.wait_until_read(4)
        rebuild(self, says="1 key of sink `o`")
        job.terminate()
        self.assertEqual((job.wait(), self.table()), (0, [{"day": "mon", "n": 3}]))
        self.assertIn("starting position in Kafka was edited", self.log())

    def test_a_topic_without_keys_is_refused_and_so_are_offsets_that_are_gone(self):
        self.send(*RECORDS)
        self.declare("SELECT DISTINCT day FROM s")
        self.once()
        rebuild(self, code=UNUSABLE, says="cannot take messages back")
        self.once("--start-over", code=UNUSABLE, says="--start-over=append")
        admin = AdminClient(self.settings)
        for deletion in admin.delete_records([TopicPartition(self.source, 0, 2)]).values():
            deletion.result()
        rebuild(self, "--keep-output", code=UNUSABLE, says="offsets 0 to 1 of partition 0")
        rebuild(self, "--keep-output", "--allow-missing", says="read 1 record again")
        self.assertEqual(len(self.consume()), 3)

    def test_a_run_ends_at_an_offset_or_at_a_time_written_as_a_date(self):
        producer = Producer(self.settings)
        for day in range(5):
            at = 1709251200000 + day * 86_400_000
            producer.produce(self.source, json.dumps({"id": day}), partition=0, timestamp=at)
        producer.flush(60)
        for options, expected in [
            (f"""endingOffsets = '{{"{self.source}": {{"0": 2}}}}'""", numbered(2)),
            (
                "startingTimestamp = '2024-03-02', endingTimestamp = '2024-03-04T01:00:00+01:00'",
                numbered(1, 3),
            ),
            ("startingTimestamp = 1709510400000, endingTimestamp = '2100-01-01'", numbered(3, 5)),
        ]:
            self.job(f"""CREATE SOURCE s (id INT) USING kafka
                OPTIONS ({self.kafka}, subscribe = '{self.source}', format = 'json', {options}); SELECT * FROM s""")
            self.assertEqual(self.once("--start-over"), expected)
        self.call("run", "job.sql", code=UNUSABLE, says="pass --once")


class Describe(RegistryCase):
    def test_a_topic_is_described_by_its_messages_or_its_schema_and_no_secret_is_printed(self):
        self.produce(*map(json.dumps, RECORDS))
        url = f"kafka://{self.broker}/"
        declaration = self.call(
            "describe", url + self.source, "--option", "kafka.sasl.password=hunter2"
        )
        self.assertIn("password = '${KAFKA_SASL_PASSWORD}'", declaration)
        sink = f"{self.kafka}, topic = '{self.sink}', format = 'avro', schemaRegistryUrl = '{self.url}'"
        self.job(
            f"{declaration} CREATE SINK o USING kafka OPTIONS ({sink}); INSERT INTO o SELECT * FROM {self.source}"
        )
        self.once(KAFKA_SASL_PASSWORD="hunter2")
        self.assertNotIn("BIGINT", self.call("describe", url + self.sink))
        options = ["--option", "format=avro", "--option", f"schemaRegistryUrl={self.url}"]
        self.job(self.call("describe", url + self.sink, *options) + f"SELECT * FROM {self.sink}")
        self.assertEqual(self.once("--start-over"), RECORDS)

"""What `deltalake` writes, as we read it."""

import json
import shutil

import pyarrow as pa
from delta_case import DeltaCase
from deltalake import DeltaTable, write_deltalake
from harness import FAILED, SOME_REJECTED, UNUSABLE, numbered


class Following(DeltaCase):
    def append(self, *numbers, **options):
        write_deltalake(self.table, pa.table({"id": range(*numbers)}), mode="append", **options)

    def test_a_source_takes_the_rows_that_are_there_and_then_each_new_version(self):
        self.append(3)
        DeltaTable(self.table).delete("id = 2")
        self.reading()
        self.assertEqual(self.once(), numbered(2))
        job = self.start()
        for first in range(3, 43):
            self.append(first, first + 1)
        DeltaTable(self.table).optimize.compact()
        self.append(43, 44)
        self.wait(lambda: '{"id":43}' in self.log())
        self.stop(job)
        printed = [json.loads(line) for line in self.log().splitlines() if line.startswith("{")]
        self.assertEqual(printed, numbered(3, 44))
        self.assertIn("the next version is 44", self.call("status", "ckpt"))

    def test_starting_version(self):
        for first in range(40):
            self.append(first, first + 1)
        for version, expected in [("2", numbered(2, 40)), ("latest", [])]:
            self.reading(f"startingVersion = '{version}'")
            self.assertEqual(self.once("--start-over"), expected)
        self.append(40, 41)
        self.assertEqual(self.once(), [{"id": 40}])
        self.reading("startingVersion = 99")
        self.once("--start-over", code=UNUSABLE, says="ends with version 40")

    def test_a_version_that_changes_rows_stops_the_job_until_it_is_skipped(self):
        self.append(2)
        self.reading()
        self.once()
        self.append(2, 3)
        DeltaTable(self.table).delete("id = 2")
        DeltaTable(self.table).update({"id": "9"}, predicate="id = 0")
        self.append(3, 4)
        self.assertEqual(self.once(code=FAILED, says="version 2 of t changes or"), [{"id": 2}])
        self.reading("ignoreDeletes = true")
        self.assertEqual(self.once(code=FAILED, says="version 3 of t changes or"), [])
        self.reading("skipChangeCommits = true")
        self.assertEqual(self.once(), [{"id": 3}])

    def test_its_change_feed_is_refused_by_name_on_spark(self):
        self.append(2, configuration={"delta.enableChangeDataFeed": "true"})
        self.reading("readChangeFeed = true")
        self.once("--master", "local", code=UNUSABLE, says="`readChangeFeed = 'true'` is not")

    def test_the_change_data_feed(self):
        self.append(2, configuration={"delta.enableChangeDataFeed": "true"})
        query = "SELECT id, _change_type, _commit_version FROM s WHERE _commit_timestamp < now()"
        self.reading("readChangeFeed = true", query=query)
        rows = self.once()
        DeltaTable(self.table).update({"id": "9"}, predicate="id = 0")
        DeltaTable(self.table).delete()
        kinds = ["insert", "insert", "update_preimage", "update_postimage", "delete", "delete"]
        expected = zip([0, 1, 0, 9, 9, 1], kinds, [0, 0, 1, 1, 2, 2], strict=True)
        self.assertCountEqual([tuple(row.values()) for row in rows + self.once()], expected)

    def test_what_is_lost_or_replaced_is_named(self):
        self.append(1)
        self.reading()
        self.once()
        self.append(1, 2)
        self.append(2, 3)
        (self.table / self.actions("add", 1)[0]["path"]).unlink()
        self.once(code=FAILED, says="VACUUM may have removed it")
        DeltaTable(self.table).create_checkpoint()
        for commit in sorted(self.table.glob("_delta_log/*.json"))[:2]:
            commit.unlink()
        self.once(code=FAILED, says="version 1 of t is no longer in its log")
        shutil.rmtree(self.table)
        self.once(code=UNUSABLE, says="there is no Delta table at t")
        self.append(1)
        self.once(code=UNUSABLE, says="is not the table that the job has read")

    def test_a_log_cannot_lead_out_of_its_table(self):
        self.append(1)
        path, commit = self.actions("add")[0]["path"], next(self.table.glob("_delta_log/*.json"))
        original = commit.read_text()
        shutil.copy(self.table / path, self.dir / "outside")
        self.reading()
        for outside in ["../outside", "%2E%2E/outside", f"file://{self.dir}/outside"]:
            commit.write_text(original.replace(path, outside))
            self.once(code=UNUSABLE, says="outside its folder")

    def test_a_kill_in_the_middle_of_a_version_loses_and_repeats_nothing(self):
        for first in 0, 100_000:
            self.append(first, first + 100_000)
        (self.dir / "job.sql").write_text("""
            CREATE SOURCE s USING delta OPTIONS (path = 't');
            SELECT count(*) AS n, sum(id) AS sum FROM (SELECT id FROM s GROUP BY id HAVING count(*) = 1)
        """)
        # So little memory for state ends each batch early.
        small = ["--max-state", "1MiB"]
        for _ in range(3):
            self.once(*small, code=-9, WASMHOST_CRASH_AT="committed:2")
        read = json.loads(self.call("status", "ckpt", "--json"))["sources"]["s"]["records"]
        self.assertTrue(0 < read < 200_000, read)
        self.assertEqual(self.once(), [{"n": 200_000, "sum": sum(range(200_000))}])


class Columns(DeltaCase):
    def setUp(self):
        super().setUp()
        rows = pa.table({"id": [1, 1000], "k": ["a b", None], "v": ["x", "y"]})
        write_deltalake(self.table, rows, partition_by="k")

    def test_declared_columns_may_be_of_partitions_alone_or_newer_than_a_file(self):
        newer = pa.table({"id": [2], "k": ["c"], "new": [5]})
        write_deltalake(self.table, newer, mode="append", schema_mode="merge")
        self.reading(columns="K STRING, new INT")
        self.same(self.once(), [{"K": "a b"}, {}, {"K": "c", "new": 5}])

    def test_a_column_that_the_table_lacks_or_has_otherwise_is_refused(self):
        for columns, words in [
            ("idd INT", "did you mean `id`"),
            ("v DATE", "cannot be read as DATE"),
        ]:
            self.reading(columns=columns)
            self.call("check", "job.sql", code=UNUSABLE, says=words)

    def test_a_rejected_row_is_retried_with_its_partition(self):
        self.reading(columns="id INT, k STRING", query="SELECT k, 1 / (id - 1) AS x FROM s")
        self.once(code=SOME_REJECTED)
        self.reading(columns="id INT, k STRING")
        printed = self.call("retry", "job.sql", "--checkpoint", "ckpt")
        self.assertEqual(json.loads(printed), {"id": 1, "k": "a b"})

    def test_a_table_is_joined_as_of_its_latest_version(self):
        (self.dir / "job.sql").write_text("""
            CREATE SOURCE s (id BIGINT) USING json OPTIONS (path = 'in');
            CREATE TABLE t USING delta OPTIONS (path = 't');
            SELECT v FROM s JOIN t USING (id)""")
        job = self.start()
        for value in "x", "z":
            DeltaTable(self.table).update({"v": f"'{value}'"}, predicate="id = 1")
            self.feed({"id": 1})
            self.wait(lambda value=value: f'{{"v":"{value}"}}' in self.log())
        self.stop(job)

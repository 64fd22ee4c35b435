"""What we write, as `deltalake` reads it."""

import json
import random
import shutil
import threading
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
from delta_case import DeltaCase
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError
from harness import FAILED, SOME_REJECTED, UNUSABLE, numbered


class Appending(DeltaCase):
    def test_every_type_comes_back(self):
        self.writing(
            "a TINYINT, b SMALLINT, c INT, d BIGINT, e FLOAT, f DOUBLE, g DECIMAL(38,2), h STRING, "
            "i BINARY, j BOOLEAN, k DATE, l TIMESTAMP, m TIMESTAMP_NTZ, n ARRAY<STRUCT<x: INT>>, "
            "o MAP<STRING, INT>, p STRUCT<y: STRING>"
        )
        plain = {"a": 1, "b": 2, "c": 3, "d": 2**62, "e": 0.5, "f": 0.1, "h": "é", "j": True}
        plain |= {"n": [{"x": 1}, None], "p": {"y": "z"}}
        time, large = datetime(2024, 2, 29, 1, 2, 3, 456789), "9" * 36 + ".25"
        texts = {"g": large, "i": "AP8=", "k": "2024-02-29", "l": str(time), "m": str(time)}
        self.feed(plain | texts | {"o": {"k": 1}}, {})
        self.once()
        typed = {"g": Decimal(large), "i": b"\0\xff", "k": date(2024, 2, 29), "m": time}
        row = plain | typed | {"l": time.replace(tzinfo=UTC), "o": [("k", 1)]}
        self.assertEqual(self.rows(), [row, dict.fromkeys(row)])
        self.assertEqual(self.rows(filters=[("l", ">=", row["l"])]), [row])

    def test_statistics_bound_the_values_and_leave_out_what_they_cannot(self):
        self.writing("id INT, x DOUBLE, a ARRAY<INT>, s STRUCT<t: STRING>, day DATE")
        first = {"id": 7, "x": 1, "s": {"t": "z" * 99}, "day": "+12000-01-01"}
        self.feed(first, {"id": 3, "x": "NaN", "s": {"t": "a"}, "day": "2024-01-01"}, {})
        self.once()
        statistics = json.loads(self.actions("add")[0]["stats"])
        self.assertEqual(statistics["numRecords"], 3)
        self.assertEqual(statistics["nullCount"], {"id": 1, "x": 1, "s": {"t": 1}, "day": 1})
        self.assertEqual(statistics["minValues"], {"id": 3, "s": {"t": "a"}})
        self.assertEqual(statistics["maxValues"]["id"], 7)
        self.assertGreater(statistics["maxValues"]["s"]["t"], "z" * 99)

    def test_partition_values_stay_text(self):
        self.writing("id INT, k STRING, at TIMESTAMP", "partitionBy = 'k, at'")
        keys = ["../up", "a b%20#?=+", "é\n", None]
        self.feed(*({"id": 1, "k": key, "at": "2024-01-01T10:00:00.5Z"} for key in keys))
        self.once()
        at = datetime(2024, 1, 1, 10, 0, 0, 500_000, UTC)
        self.same(self.rows(), [{"id": 1, "k": key, "at": at} for key in keys])
        ours = self.call("run", "--from", "t", "--once").splitlines()
        self.assertCountEqual([json.loads(line).get("k") for line in ours], keys)

    def test_small_files_are_compacted_and_the_log_gets_checkpoints(self):
        self.writing("id INT", "partitionBy = 'k'", "SELECT id, id % 2 AS k FROM s")
        for first in range(0, 50, 2):
            self.feed(*numbered(first, first + 2))
            self.once()
        self.assertCountEqual([row["id"] for row in self.rows()], range(50))
        self.assertLess(len(DeltaTable(self.table).file_uris()), 20)
        self.assertGreaterEqual(len(list(self.table.glob("_delta_log/*.checkpoint.parquet"))), 2)
        # The mark outlives the commits that a checkpoint of the log stands for.
        DeltaTable(self.table).create_checkpoint()
        for commit in sorted(self.table.glob("_delta_log/*.json"))[:-1]:
            commit.unlink()
        self.feed({"id": 50})
        self.once()
        self.assertEqual(len(self.rows()), 51)

    def test_a_lost_or_copied_checkpoint_is_refused_and_another_job_is_not(self):
        self.writing("id INT")
        self.feed({"id": 0})
        self.once()
        shutil.copytree(self.dir / "ckpt", self.dir / "copy")
        self.feed({"id": 1})
        self.once()
        again = ["run", "job.sql", "--once", "--checkpoint"]
        self.call(*again, "copy", code=UNUSABLE, says="copied or restored")
        self.call(*again, "new", code=UNUSABLE, says="knows nothing of")
        self.call(*again, "other", "--name", "other")
        self.same(self.rows(), numbered(2) * 2)

    def test_a_file_that_was_vacuumed_before_its_commit_is_not_added(self):
        self.writing("id INT")
        self.feed({"id": 0})
        self.crash("committed")
        next(self.table.glob("*.parquet")).unlink()
        self.once(code=FAILED, says="is gone before it was in the log")
        self.assertEqual(self.rows(), [])

    def test_to_takes_a_table_or_its_extension(self):
        write_deltalake(self.table, pa.table({"id": [0]}))
        self.feed({"id": 1})
        query = "SELECT CAST(get_json_object(value, '$.id') AS BIGINT) AS id FROM input"
        self.call("run", "--from", "in", "--sql", query, "--to", "t", "--once")
        self.call("run", "--from", "t", "--to", "copy.delta", "--once")
        self.table = self.dir / "copy.delta"
        self.same(self.rows(), numbered(2))


class Fitting(DeltaCase):
    def test_columns_go_by_name_and_are_widened_or_null(self):
        theirs = {"Id": 0, "s": {"a": 1, "b": 2}, "k": "x", "other": 1.5}
        write_deltalake(self.table, pa.Table.from_pylist([theirs]), partition_by="k")
        self.writing("k STRING, s STRUCT<B: INT>, id INT")
        self.feed({"id": 1, "s": {"B": 3}, "k": "y"})
        self.once()
        self.same(
            self.rows(), [theirs, {"Id": 1, "s": {"a": None, "b": 3}, "k": "y", "other": None}]
        )

    def test_merge_schema_adds_columns_and_fields(self):
        write_deltalake(self.table, pa.table({"id": [0], "s": [[{"a": 1}]]}))
        columns = "id BIGINT, s ARRAY<STRUCT<a: BIGINT, b: STRING>>, new STRING"
        row = {"id": 1, "s": [{"a": 2, "b": "x"}], "new": "y"}
        self.feed(row)
        self.writing(columns)
        self.once(code=UNUSABLE, says="set mergeSchema = true")
        self.writing(columns, "mergeSchema = true")
        self.once()
        self.same(self.rows(), [{"id": 0, "s": [{"a": 1, "b": None}], "new": None}, row])

    def test_a_null_is_rejected_alone_where_the_table_allows_none(self):
        DeltaTable.create(self.table, pa.schema([pa.field("id", pa.int64(), nullable=False)]))
        self.writing("id BIGINT")
        self.feed({"id": 0}, {}, {"id": 1})
        self.once(code=SOME_REJECTED, says="NOT NULL")
        self.same(self.rows(), numbered(2))

    def test_what_a_table_cannot_take_is_named_before_anything_is_written(self):
        for properties, job, words in [
            ({}, {"columns": "id STRING"}, "`id` is BIGINT, and the query's is STRING"),
            ({}, {"columns": "id INT, k INT", "options": "partitionBy = 'k'"}, "partitioned by ''"),
            ({"delta.appendOnly": "true"}, {"columns": "id INT", "key": "id"}, "`appendOnly`"),
            ({"delta.enableChangeDataFeed": "true"}, {"columns": "id INT"}, "writer version is 4"),
            (
                {"delta.setTransactionRetentionDuration": "interval 7 days"},
                {"columns": "id INT"},
                "expire",
            ),
            ({}, {"columns": "at TIMESTAMP_NTZ", "options": "mergeSchema = true"}, "timestampNtz"),
        ]:
            shutil.rmtree(self.table, ignore_errors=True)
            write_deltalake(self.table, pa.table({"id": [0], "k": [0]}), configuration=properties)
            self.writing(**job)
            self.call("check", "job.sql", code=UNUSABLE, says=words)
            self.once(code=UNUSABLE, says=words)
            self.assertEqual(DeltaTable(self.table).version(), 0)

    def test_a_folder_of_other_files_does_not_become_a_table(self):
        self.table.mkdir()
        (self.table / "old.parquet").touch()
        self.writing("id INT")
        self.once(code=UNUSABLE, says="`old.parquet`")

    def test_a_table_that_is_made_anew_under_a_job_is_left_alone(self):
        self.writing("id BIGINT", "rollInterval = '0s'")
        self.feed({"id": 0})
        job = self.start()
        self.wait((self.table / f"_delta_log/{1:020}.json").exists)
        self.wait_until_read(1)
        shutil.rmtree(self.table)
        write_deltalake(self.table, pa.table({"id": [7]}))
        self.feed({"id": 1})
        self.assertEqual((job.wait(), self.rows()), (FAILED, [{"id": 7}]))
        self.assertIn("made anew", self.log())

    def test_a_null_that_waited_does_not_break_a_new_rule(self):
        self.writing("id BIGINT")
        self.feed({})
        self.crash("committed")
        strict = pa.schema([pa.field("id", pa.int64(), nullable=False)])
        write_deltalake(
            self.table, pa.table({"id": [7]}, strict), mode="overwrite", schema_mode="overwrite"
        )
        self.once(code=FAILED, says="has become NOT NULL")
        self.assertEqual(self.rows(), [{"id": 7}])

    def test_a_table_that_cannot_be_created_leaves_no_folder(self):
        self.writing("id INT", query="SELECT sum(id) FROM s")
        self.once(code=UNUSABLE, says="rename it with AS")
        self.assertFalse(self.table.exists())


class Replacing(DeltaCase):
    def test_a_complete_table_is_overwritten_even_with_no_rows(self):
        query = "SELECT k, sum(n) AS n FROM s GROUP BY k HAVING sum(n) > 0"
        self.writing("k STRING, n INT", "partitionBy = 'k'", query)
        for changes, expected in [("aab", {"a": 2, "b": 1}), ("B", {"a": 2}), ("AA", {})]:
            self.feed(*({"k": k.lower(), "n": 1 if k.islower() else -1} for k in changes))
            self.once()
            self.same(self.rows(), [{"k": k, "n": n} for k, n in expected.items()])

    def test_a_key_is_found_however_it_is_stored(self):
        self.writing("k STRING, x DOUBLE, n INT", "partitionBy = 'k'", key="k, x")
        for n, x in enumerate([0.0, -0.0]):
            self.feed({"k": "__HIVE_DEFAULT_PARTITION__", "x": x, "n": n})
            self.once()
        self.assertEqual(
            [(it["k"], it["n"]) for it in self.rows()], [("__HIVE_DEFAULT_PARTITION__", 1)]
        )

    def test_groups_are_their_own_key(self):
        query = "SELECT k, sum(n) AS n FROM s GROUP BY k HAVING sum(n) > 0"
        self.writing("k STRING, n INT", "outputMode = 'update'", query)
        for rows in [("a", 1), (None, 1), ("b", 1)], [("a", -1), (None, 1)]:
            self.feed(*({"k": k, "n": n} for k, n in rows))
            self.once()
        self.same(self.rows(), [{"k": None, "n": 2}, {"k": "b", "n": 1}])
        self.writing(
            "k STRING, n INT", "outputMode = 'update'", query.replace("k,", "k || '' AS j,")
        )
        self.call("check", "job.sql", "--checkpoint", "new", code=UNUSABLE, says="PRIMARY KEY")

    def test_an_upsert_rewrites_only_the_files_that_hold_its_keys(self):
        for ids in [0, 10], [20, 40], [30, 50]:
            write_deltalake(self.table, pa.table({"id": ids, "v": [0, 0]}), mode="append")
        # Its statistics rule it out, so it is not even read.
        (self.table / self.actions("add", 0)[0]["path"]).rename(self.dir / "away")
        self.writing("id BIGINT, v BIGINT", key="id")
        self.feed({"id": -5, "v": 1}, {"id": 30, "v": 1}, {"id": 30, "v": 2})
        self.once()
        removed = [file["path"] for file in self.actions("remove")]
        self.assertEqual(removed, [self.actions("add", 2)[0]["path"]])
        (self.dir / "away").rename(self.table / self.actions("add", 0)[0]["path"])
        expected = {-5: 1, 0: 0, 10: 0, 20: 0, 30: 2, 40: 0, 50: 0}
        self.same(self.rows(), [{"id": id, "v": v} for id, v in expected.items()])

    def test_random_changes_and_crashes_leave_a_copy_of_the_database(self):
        (self.dir / "job.sql").write_text("""
            CREATE SOURCE s (a STRING, b INT, part STRING, v INT, PRIMARY KEY (a, b))
              USING json OPTIONS (path = 'in', format = 'debezium-json');
            CREATE SINK o (PRIMARY KEY (a, b)) USING delta OPTIONS (path = 't', partitionBy = 'part');
            INSERT INTO o SELECT * FROM s""")
        rand, database = random.Random(1), {}
        for point in ["written", "staged", "committed", "marked", "published", "recorded"] * 4:
            events = []
            for _ in range(rand.randint(1, 8)):
                key = rand.choice("ab") * 80 + rand.choice("xy"), rand.randrange(8)
                if key in database and rand.random() < 0.4:
                    events.append({"op": "d", "before": database.pop(key)})
                    continue
                values = *key, rand.choice(["p", "q", None]), rand.randrange(10**6)
                database[key] = dict(zip(["a", "b", "part", "v"], values, strict=True))
                events.append({"op": "u", "after": database[key]})
            self.feed(*events)
            self.crash(point)
            self.once()
            self.same(self.rows(), database.values())

    def test_upserts_survive_a_writer_that_appends_and_compacts(self):
        write_deltalake(self.table, pa.table({"id": [-1], "v": [0]}))
        self.writing("id BIGINT, v BIGINT", "rollInterval = '0s'", key="id")
        theirs = [{"id": -k, "v": 0} for k in range(1, 40)]

        def meddle():
            for row in theirs[1:]:
                while True:
                    try:
                        if row["id"] % 5 == 0:
                            DeltaTable(self.table).optimize.compact()
                        write_deltalake(self.table, pa.Table.from_pylist([row]), mode="append")
                        break
                    except CommitFailedError:
                        continue

        job, other, turn = self.start(), threading.Thread(target=meddle), 0
        other.start()
        while other.is_alive():
            turn += 1
            self.feed(*({"id": k, "v": turn} for k in range(5)))
            self.wait_until_read(5 * turn)
        self.stop(job)
        self.same(self.rows(), theirs + [{"id": k, "v": turn} for k in range(5)])


class Rolling(DeltaCase):
    def test_rows_that_were_held_at_a_kill_are_published_once_in_each_mode(self):
        for options, query, key, expected in [
            ("", "SELECT id FROM s", "", [{"id": k} for k in (0, 1, 1, 2)]),
            ("", "SELECT id FROM s", "id", numbered(3)),
            ("", "SELECT count(*) AS id FROM s", "", [{"id": 4}]),
        ]:
            self.setUp()
            self.writing("id BIGINT", options, query, key)
            job = self.start()
            for count, number in enumerate([0, 1, 1, 2], 1):
                self.feed({"id": number})
                self.wait_until_read(count)
            self.assertEqual(len(self.rows()), 1)
            job.kill()
            job.wait()
            self.crash("staged")
            self.once()
            self.same(self.rows(), expected)
            self.assertEqual(DeltaTable(self.table).version(), 2)

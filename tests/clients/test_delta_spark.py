"""Real Spark with Delta reads what we write, and we read what it writes."""

import json
import os

from delta_case import DeltaCase
from harness import SOME_REJECTED, UNUSABLE
from pyspark.sql import SparkSession

SETTINGS = {
    "spark.jars.packages": "io.delta:delta-spark_4.1_2.13:4.4.1",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.session.timeZone": "Asia/Kolkata",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
}


class WithSpark(DeltaCase):
    @classmethod
    def setUpClass(cls):
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        cls.spark = SparkSession.builder.master("local[2]").config(map=SETTINGS).getOrCreate()
        cls.addClassCleanup(cls.spark.stop)

    def sql(self, *statements):
        """In them, `@` stands for the table."""
        for statement in statements:
            rows = self.spark.sql(statement.replace("@", f"delta.`{self.table}`")).collect()
        return [row.asDict(recursive=True) for row in rows]

    def create(self, columns, **properties):
        listed = ", ".join(f"'delta.{name}' = '{value}'" for name, value in properties.items())
        self.sql(
            f"CREATE TABLE @ {columns.replace(') P', ') USING delta P')} TBLPROPERTIES ({listed})"
        )

    def test_spark_reads_our_types_partitions_statistics_and_checkpoints(self):
        columns = "id INT, x DOUBLE, at TIMESTAMP, k STRING, m MAP<STRING, ARRAY<DECIMAL(5,2)>>"
        self.writing(columns, "partitionBy = 'k, at'")
        shared = {"at": "1970-01-01T00:00:01.5Z", "k": "a/b %é", "m": {"p": [1.25]}}
        for id in range(12):
            self.feed(shared | {"id": id, "x": 1}, shared | {"id": id, "x": "NaN"})
            self.once()
        query = (
            "SELECT id, unix_millis(at) AS at, k, string(m.p[0]) AS p FROM @ WHERE x > 2 AND id > 9"
        )
        self.same(
            self.sql(query), [{"id": id, "at": 1500, "k": "a/b %é", "p": "1.25"} for id in (10, 11)]
        )
        self.sql("DELETE FROM @ WHERE id < 11", "OPTIMIZE @")
        self.feed({"id": 12})
        self.once()
        self.assertCountEqual([row["id"] for row in self.sql("SELECT id FROM @")], [11, 11, 12])

    def test_deletion_vectors_and_column_mapping(self):
        for mode in "name", "id":
            self.setUp()
            columns = (
                "(id INT, `old name` ARRAY<STRUCT<a: INT>>, gone INT, k INT) PARTITIONED BY (k)"
            )
            self.create(columns, **{"columnMapping.mode": mode, "enableDeletionVectors": "true"})
            self.sql(
                "INSERT INTO @ SELECT id, array(struct(id)), 1, id % 2 FROM range(20000)",
                "DELETE FROM @ WHERE id > 2 AND id < 19999",
                "ALTER TABLE @ RENAME COLUMN `old name` TO list",
                "ALTER TABLE @ RENAME COLUMN list.element.a TO b",
                "ALTER TABLE @ RENAME COLUMN k TO part",
                "ALTER TABLE @ DROP COLUMN gone",
                "ALTER TABLE @ ADD COLUMN gone INT",
            )
            self.assertTrue(list(self.table.glob("deletion_vector*")))
            rows = [{"id": id, "list": [{"b": id}], "part": id % 2} for id in (0, 1, 2, 19999)]
            self.same(map(json.loads, self.call("run", "--from", "t", "--once").splitlines()), rows)

            self.writing(
                "id INT, list ARRAY<STRUCT<b: INT>>, part INT, new INT",
                "mergeSchema = true",
                key="id",
            )
            changed = {"id": 1, "list": [{"b": -1}], "part": 7, "new": 5}
            self.feed(changed)
            self.once()
            expected = [changed if row["id"] == 1 else row | {"new": None} for row in rows]
            self.same(self.sql("SELECT * EXCEPT (gone) FROM @"), expected)

    def test_our_change_feed_is_sparks(self):
        features = {"enableChangeDataFeed": "true", "enableDeletionVectors": "true"}
        self.create(
            "(id INT, v INT, k INT) PARTITIONED BY (k)", enableInCommitTimestamps="true", **features
        )
        self.sql(
            "INSERT INTO @ SELECT id, 0, id % 2 FROM range(0, 8, 1, 1)",
            "DELETE FROM @ WHERE id = 2",
            "DELETE FROM @ WHERE id = 4",
            "UPDATE @ SET v = 1 WHERE id = 3",
            "DELETE FROM @ WHERE k = 0",
            "RESTORE @ TO VERSION AS OF 2",
        )
        query = "SELECT * EXCEPT (_commit_timestamp), unix_millis(_commit_timestamp) AS at FROM s"
        self.reading("readChangeFeed = true, startingVersion = 0", query=query)
        feed = self.spark.read.format("delta").options(readChangeFeed=True, startingVersion=0)
        feed.load(str(self.table)).createOrReplaceTempView("s")
        self.same(self.once(), self.sql(query))

    def test_a_table_of_sparks_keeps_its_rules(self):
        columns = "(id INT NOT NULL, name VARCHAR(2), k INT) PARTITIONED BY (k)"
        self.create(columns, enableRowTracking="true", checkpointPolicy="v2", checkpointInterval=2)
        self.writing("id INT, name STRING")
        for id in range(3):
            self.feed({"id": id, "name": "éé"}, {"id": id, "name": "abc"}, {})
            self.once(code=SOME_REJECTED)
        rows = self.sql("SELECT id, _metadata.row_id FROM @")
        self.same(rows, [{"id": id, "row_id": id} for id in range(3)])
        self.sql("ALTER TABLE @ ADD CONSTRAINT small CHECK (id < 9)")
        self.once(code=UNUSABLE, says="checkConstraints")
        self.sql("ALTER TABLE @ ADD COLUMN v VARIANT")
        self.call("run", "--from", "t", "--once", code=UNUSABLE, says="has the type VARIANT")

"""Writes the Parquet files beside it again. Needs pyspark, duckdb and pyarrow."""

import os
import shutil
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

HERE = Path(__file__).parent

OLD_DAYS = """
SELECT d, CAST(d AS TIMESTAMP) + INTERVAL 13 HOURS AS t, CAST(d AS TIMESTAMP_NTZ) AS n
FROM VALUES DATE'0001-01-01', DATE'1000-03-01', DATE'1582-10-04', DATE'1582-10-15', DATE'1900-01-02'
AS days(d)
"""
INTERVALS = """
SELECT INTERVAL '-1 02:03:04.5' DAY TO SECOND AS a, INTERVAL '26:03' HOUR TO MINUTE AS b,
       array(INTERVAL '1-2' YEAR TO MONTH) AS c, map(1, struct(INTERVAL '14' MONTH AS m)) AS d
"""
VARIANT = """SELECT 1 AS id, parse_json('{"a": 1}') AS v"""
LEGACY = {"parquet.datetimeRebaseModeInWrite": "LEGACY", "parquet.int96RebaseModeInWrite": "LEGACY"}
SPARK = {
    "corrected": (OLD_DAYS, {}),
    "legacy": (OLD_DAYS, LEGACY),
    "legacy-int96-only": (OLD_DAYS, {"parquet.int96RebaseModeInWrite": "LEGACY"}),
    "legacy-micros": (OLD_DAYS, LEGACY | {"parquet.outputTimestampType": "TIMESTAMP_MICROS"}),
    "legacy-oslo": (OLD_DAYS, LEGACY | {"session.timeZone": "Europe/Oslo"}),
    "intervals": (INTERVALS, {}),
    "variant": (VARIANT, {"parquet.variant.annotateLogicalType.enabled": "false"}),
}


def record_spark() -> None:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", False).getOrCreate()
    for name, (query, settings) in SPARK.items():
        session = spark.newSession()
        for key, value in ({"session.timeZone": "UTC"} | settings).items():
            session.conf.set(f"spark.sql.{key}", value)
        with tempfile.TemporaryDirectory() as folder:
            session.sql(query).coalesce(1).write.parquet(folder, mode="overwrite")
            shutil.copy(next(Path(folder).glob("*.parquet")), HERE / f"spark-{name}.parquet")


def record_duckdb() -> None:
    duckdb.sql("""
        SELECT INTERVAL '14 months 3 days 600 hours 4.5 seconds' AS i, TIME '24:00:00' AS t,
               [UUID '00112233-4455-6677-8899-aabbccddeeff'] AS u
    """).write_parquet(str(HERE / "duckdb.parquet"))
    variant = duckdb.sql("SELECT 1 AS id, {'a': 1}::VARIANT AS v")
    variant.write_parquet(str(HERE / "duckdb-variant.parquet"))


def record_pyarrow() -> None:
    durations = {
        "s": pa.array([90], pa.duration("s")),
        "ns": pa.array([[-1]], pa.large_list(pa.duration("ns"))),
    }
    pq.write_table(pa.table(durations), HERE / "pyarrow-durations.parquet")
    times = pa.table({"t": pa.array([1000, -1, 1_500_000_010], pa.timestamp("ns"))})
    pq.write_table(times, HERE / "pyarrow-nanos.parquet")
    pq.write_table(times, HERE / "pyarrow-int96.parquet", use_deprecated_int96_timestamps=True)


if __name__ == "__main__":
    record_duckdb()
    record_pyarrow()
    record_spark()

"""Starts Spark, set up so that SQL means what it does in wasmhost."""

import os
import shlex
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pyspark
from pyspark.sql import SparkSession

from wasmhost.job import s3
from wasmhost.job.events import Unusable
from wasmhost.job.spec import End, Spec

MEANING = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    # Otherwise '${NAME}' in a query would read the environment.
    "spark.sql.variable.substitute": "false",
    # Otherwise a row with too many or too few fields would pass.
    "spark.sql.csv.parser.columnPruning.enabled": "false",
    "spark.sql.csv.filterPushdown.enabled": "false",
    # Otherwise a value that may fail would be computed ahead of the `wasmhost_try` around it.
    "spark.sql.subexpressionElimination.enabled": "false",
    # No edit to a query with a state is let through, and a key that may be NULL is stored as any other.
    "spark.sql.streaming.stateStore.stateSchemaCheck": "false",
    # Of the attempts at a task, the last must be the one that counts.
    "spark.speculation": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}
PARTITIONS = "spark.sql.shuffle.partitions"
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
# By the version of Spark that each runs on.
DELTA_PACKAGES = {"4.1": "io.delta:delta-spark_4.1_2.13:4.4.1"}


def packages(spec: Spec) -> list[str]:
    """The connectors that the job needs, and that Spark does not come with."""
    connectors, version = {end["connector"] for end in _ends(spec)}, pyspark.__version__
    own = {"kafka": "spark-sql-kafka-0-10", "avro": "spark-avro"}
    needed = [f"org.apache.spark:{own[it]}_2.13:{version}" for it in own if it in connectors]
    if "delta" in connectors:
        if not (package := DELTA_PACKAGES.get(version.rsplit(".", 1)[0])):
            raise Unusable(
                f"Delta's connector does not run on Spark {version}",
                f"use Spark {max(DELTA_PACKAGES)}, and its pyspark",
            )
        needed.append(package)
    if _uses_s3(spec):
        jars = Path(os.getenv("SPARK_HOME") or pyspark.__path__[0], "jars")
        hadoop = max(jars.glob("hadoop-client-api-*.jar")).stem.rsplit("-", 1)[1]
        needed.append(f"org.apache.hadoop:hadoop-aws:{hadoop}")
    return needed


def start(spec: Spec, packages: list[str]) -> SparkSession:
    _check_reach(spec["master"])
    defaults = {
        # It would listen on every address, and show the job to anyone.
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    if spec["cores"]:
        defaults["spark.cores.max"] = str(spec["cores"])
    if packages:
        defaults["spark.jars.packages"] = ",".join(packages)
    if any(end["connector"] == "delta" for end in _ends(spec)):
        defaults |= DELTA
    # The user's own come last, and so win.
    flags = shlex.join(word for pair in defaults.items() for word in ("--conf", "=".join(pair)))
    given = os.environ.get("PYSPARK_SUBMIT_ARGS", "").removesuffix("pyspark-shell")
    os.environ["PYSPARK_SUBMIT_ARGS"] = f"{flags} {given} pyspark-shell"
    os.environ["PYSPARK_PYTHON"] = os.environ.get("PYSPARK_PYTHON") or sys.executable
    builder = SparkSession.builder.master(spec["master"]).appName(f"wasmhost {spec['name']}")
    spark = builder.config(map=MEANING).getOrCreate()
    # Only now, since all that is set before the start is on a command line.
    for name, value in s3.for_hadoop().items() if _uses_s3(spec) else []:
        spark.sparkContext._jsc.hadoopConfiguration().set(name, value)
        spark._jsparkSession.sharedState().hadoopConf().set(name, value)
    return spark


def _ends(spec: Spec) -> list[End]:
    return [*spec["sources"], *spec["tables"], *(query["sink"] for query in spec["queries"])]


def _uses_s3(spec: Spec) -> bool:
    return any(
        s3.is_url(it or "") for it in [spec["checkpoint"], *(e["path"] for e in _ends(spec))]
    )


def fit_partitions(spark: SparkSession) -> None:
    """Each of Spark's usual 200 stores its state in every batch, which takes seconds on few cores.

    Call it late, when the executors have come.
    """
    if not spark.sparkContext.getConf().contains(PARTITIONS):
        spark.conf.set(PARTITIONS, max(4, 2 * spark.sparkContext.defaultParallelism))


def _check_reach(master: str) -> None:
    """Spark itself would take a minute to give up, and not say why."""
    if not master.startswith("spark://"):
        return
    for address in master.removeprefix("spark://").split(","):
        try:
            place = urlsplit(f"//{address}")
            socket.create_connection((place.hostname, place.port or 7077), timeout=10).close()
            return
        except (OSError, ValueError) as error:
            cause = error
    raise ConnectionError(f"cannot reach Spark's master at {master}: {cause}")

"""Starts Spark, set up so that SQL means what it does in wasmhost."""

import os
import shlex
import socket
import sys
from urllib.parse import urlsplit

import pyspark
from pyspark.sql import SparkSession

from wasmhost.job.spec import Spec

MEANING = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    # Otherwise '${NAME}' in a query would read the environment.
    "spark.sql.variable.substitute": "false",
    # Otherwise a row with too many or too few fields would pass.
    "spark.sql.csv.parser.columnPruning.enabled": "false",
    "spark.sql.csv.filterPushdown.enabled": "false",
    # Of the attempts at a task, the last must be the one that counts.
    "spark.speculation": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}
PARTITIONS = "spark.sql.shuffle.partitions"


def start(spec: Spec) -> SparkSession:
    _check_reach(spec["master"])
    defaults = {
        # It would listen on every address, and show the job to anyone.
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    if spec["cores"]:
        defaults["spark.cores.max"] = str(spec["cores"])
    ends = [*spec["sources"], *(query["sink"] for query in spec["queries"])]
    if any(end["connector"] == "kafka" for end in ends):
        connector = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}"
        defaults["spark.jars.packages"] = connector
    # The user's own come last, and so win.
    flags = shlex.join(word for pair in defaults.items() for word in ("--conf", "=".join(pair)))
    given = os.environ.get("PYSPARK_SUBMIT_ARGS", "").removesuffix("pyspark-shell")
    os.environ["PYSPARK_SUBMIT_ARGS"] = f"{flags} {given} pyspark-shell"
    os.environ["PYSPARK_PYTHON"] = os.environ.get("PYSPARK_PYTHON") or sys.executable
    builder = SparkSession.builder.master(spec["master"]).appName(f"wasmhost {spec['name']}")
    return builder.config(map=MEANING).getOrCreate()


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

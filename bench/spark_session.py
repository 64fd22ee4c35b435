"""Spark as every benchmark runs it: on all cores of this machine, and quiet."""

import os
import sys

from pyspark.sql import SparkSession


def start(settings: dict[str, str] | None = None) -> SparkSession:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    usual = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        # With its default of 200, Spark would spend most of its time on state stores.
        "spark.sql.shuffle.partitions": str(os.cpu_count()),
    }
    spark = (
        SparkSession.builder.master("local[*]").config(map=usual | (settings or {})).getOrCreate()
    )
    spark.sparkContext.setLogLevel("ERROR")
    return spark

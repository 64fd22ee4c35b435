"""The query of window.sql or stream_join.sql on Spark Structured Streaming: JOB.sql.

It prints the seconds that its batches took, which leaves out Spark's start-up.
"""

import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession

SOURCES = {"shown": "ad BIGINT, page STRING, at TIMESTAMP", "clicked": "ad BIGINT, at TIMESTAMP"}


def main(job: Path) -> None:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = (
        SparkSession.builder.master("local[*]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.session.timeZone", "UTC")
        # With its default of 200, Spark would spend most of its time on state stores.
        .config("spark.sql.shuffle.partitions", os.cpu_count() or 1)
        .config("spark.driver.memory", "12g")
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("ERROR")
    for name, columns in SOURCES.items():
        rows = spark.readStream.schema(columns).csv(f"{os.environ['DATA']}/{name}", header=True)
        rows.withWatermark("at", "1 minute").createOrReplaceTempView(name)
    select = "SELECT" + job.read_text().split("SELECT")[1]
    writer = spark.sql(select).writeStream.format("json").option("checkpointLocation", "ckpt")
    query = writer.trigger(availableNow=True).start(os.environ["OUT"])
    query.awaitTermination()
    print(sum(batch["durationMs"]["addBatch"] for batch in query.recentProgress) / 1000)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""kafka.sql on Spark Structured Streaming, with its built-in JSON function: [--once | --real-time].

With --once it prints the seconds that its batches took, which leaves out Spark's start-up.
"""

import os
import sys

from spark_session import start


def main() -> None:
    spark = start({"spark.jars.packages": "org.apache.spark:spark-sql-kafka-0-10_2.13:4.3.0"})
    servers = {"kafka.bootstrap.servers": os.environ["KAFKA"]}
    source = {"subscribe": os.environ["FROM"], "startingOffsets": "earliest"}
    lines = spark.readStream.format("kafka").options(**servers, **source).load()
    rows = lines.selectExpr(
        "get_json_object(CAST(value AS STRING), '$.NAME') AS key",
        "get_json_object(CAST(value AS STRING), '$.NUM') AS value",
    )
    sink = {"topic": os.environ["TO"], "checkpointLocation": "ckpt"}
    writer = rows.writeStream.format("kafka").options(**servers, **sink)
    if "--once" in sys.argv:
        writer = writer.trigger(availableNow=True)
    elif "--real-time" in sys.argv:
        writer = writer.outputMode("update").trigger(realTime="5 minutes")
    query = writer.start()
    query.awaitTermination()
    print(sum(batch["durationMs"]["addBatch"] for batch in query.recentProgress) / 1000)


if __name__ == "__main__":
    main()

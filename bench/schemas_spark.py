"""The job of schemas.py on Spark Structured Streaming.

It prints the seconds that its batch took, which leaves out Spark's start-up. A first, smaller query
has warmed the JVM.
"""

import os

from pyspark.sql import SparkSession
from spark_session import start


def add_up(spark: SparkSession, topic: str, out: str) -> float:
    source = {"kafka.bootstrap.servers": os.environ["KAFKA"], "startingOffsets": "earliest"}
    messages = spark.readStream.format("kafka").options(subscribe=topic, **source).load()
    clicks = messages.selectExpr(f"from_avro(substring(value, 6), '{os.environ['SCHEMA']}') AS it")
    totals = clicks.select("it.*").groupBy("shop").sum("cents").toDF("shop", "cents")
    writer = totals.writeStream.outputMode("complete").option("checkpointLocation", topic)
    writer = writer.foreachBatch(lambda rows, _: rows.write.json(out, mode="overwrite"))
    query = writer.trigger(availableNow=True).start()
    query.awaitTermination()
    return float(sum(batch["durationMs"]["addBatch"] for batch in query.recentProgress) / 1000)


def main() -> None:
    packages = [f"org.apache.spark:spark-{it}_2.13:4.3.0" for it in ["avro", "sql-kafka-0-10"]]
    spark = start({"spark.jars.packages": ",".join(packages)})
    add_up(spark, os.environ["WARM_UP"], "warm-up")
    print(add_up(spark, os.environ["DATA"], os.environ["OUT"]))


if __name__ == "__main__":
    main()

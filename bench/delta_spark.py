"""delta.sql on Spark Structured Streaming.

It prints the seconds that its batch took, which leaves out Spark's start-up. A first, smaller query
has loaded Delta and warmed the JVM.
"""

import os

from pyspark.sql import SparkSession
from spark_session import start

PACKAGES = [
    "io.delta:delta-spark_4.1_2.13:4.4.1",
    "org.apache.spark:spark-sql-kafka-0-10_2.13:4.1.4",
    "org.apache.hadoop:hadoop-aws:3.4.2",
]
COLUMNS = "id BIGINT, shop STRING, page STRING, amount DOUBLE, at TIMESTAMP"


def copy(spark: SparkSession, topic: str, table: str) -> float:
    source = {"kafka.bootstrap.servers": os.environ["KAFKA"], "startingOffsets": "earliest"}
    messages = spark.readStream.format("kafka").options(subscribe=topic, **source).load()
    rows = messages.selectExpr(f"from_json(string(value), '{COLUMNS}') AS row").select("row.*")
    writer = rows.writeStream.format("delta").option("checkpointLocation", topic)
    query = writer.trigger(availableNow=True).start(table)
    query.awaitTermination()
    return float(sum(batch["durationMs"]["addBatch"] for batch in query.recentProgress) / 1000)


def main() -> None:
    store = {
        "endpoint": os.environ["AWS_ENDPOINT_URL"],
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "access.key": os.environ["AWS_ACCESS_KEY_ID"],
        "secret.key": os.environ["AWS_SECRET_ACCESS_KEY"],
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    settings = {
        "spark.jars.packages": ",".join(PACKAGES),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": str(os.cpu_count()),
    }
    spark = start(settings | {f"spark.hadoop.fs.s3a.{key}": it for key, it in store.items()})
    copy(spark, os.environ["WARM_UP"], os.environ["TO"] + "-warm-up")
    print(copy(spark, os.environ["FROM"], os.environ["TO"]))


if __name__ == "__main__":
    main()

"""The query of window.sql or stream_join.sql on Spark Structured Streaming: JOB.sql.

It prints the seconds that its batches took, which leaves out Spark's start-up.
"""

import os
import sys
from pathlib import Path

from spark_session import start

SOURCES = {"shown": "ad BIGINT, page STRING, at TIMESTAMP", "clicked": "ad BIGINT, at TIMESTAMP"}


def main(job: Path) -> None:
    spark = start({"spark.driver.memory": "12g"})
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

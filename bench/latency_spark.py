"""latency.sql on Spark Structured Streaming, with its built-in JSON function."""

import os

from spark_session import start

if __name__ == "__main__":
    lines = start().readStream.text(f"{os.environ['DATA']}/lines")
    names = lines.selectExpr("get_json_object(value, '$.NAME') AS name")
    names.writeStream.format("json").start(
        os.environ["OUT"], checkpointLocation="ckpt"
    ).awaitTermination()

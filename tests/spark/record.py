"""Asks real Spark each case in this folder, and writes its answers beside the questions.

To add a case, add a line that has only `sql`, and run `./dev spark`.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

HERE = Path(__file__).parent
CORRECTIONS = HERE / "../../host/functions/src/aggregates/corrections.jsonl"
Answer = dict[str, object]


def session(*packages: str) -> SparkSession:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.jars.packages", ",".join(packages))
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.shuffle.partitions", "1")
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("OFF")
    for name, columns in json.loads((HERE / "tables.json").read_text()).items():
        path = next(HERE.glob(f"{name}.*"))
        reader = spark.read.format(path.suffix[1:]).schema(columns).option("header", "true")
        reader.load(str(path)).cache().createOrReplaceTempView(name)
    return spark


def expression(spark: SparkSession, sql: str) -> Answer:
    """The row as Spark writes it, or whether it refuses the query or fails on the value."""
    try:
        frame = spark.sql(f"SELECT {sql} AS v FROM sample")
    except PySparkException as error:
        return {"refused": error.getCondition() or type(error).__name__}
    except Py4JJavaError as error:
        return {"refused": error.java_exception.getClass().getSimpleName()}
    try:
        return {"row": frame.selectExpr("to_json(struct(v))").collect()[0][0]}
    except PySparkException as error:
        return {"rejected": error.getCondition() or type(error).__name__}
    except Py4JJavaError as error:
        return {"rejected": error.java_exception.getClass().getSimpleName()}


def serialized(spark: SparkSession, sql: str) -> Answer:
    """The same, where the word DESCRIPTORS stands for shop.proto."""
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports"]
    compiled = subprocess.check_output([*protoc, "-o/dev/stdout", "shop.proto"], cwd=HERE)
    return expression(spark, sql.replace("DESCRIPTORS", f"X'{compiled.hex()}'"))


def query(spark: SparkSession, sql: str) -> Answer:
    texts = [row[0] for row in spark.sql(sql).selectExpr("to_json(struct(*))").collect()]
    is_ordered = "ORDER BY" in sql.replace("GROUP (ORDER BY", "")
    return {"rows": [json.loads(text) for text in (texts if is_ordered else sorted(texts))]}


def record(spark: SparkSession, name: str, ask: Callable[[SparkSession, str], Answer]) -> None:
    path = HERE / name
    questions = [json.loads(line)["sql"] for line in path.read_text("utf-8").split("\n") if line]
    answers = [{"sql": sql} | ask(spark, sql) for sql in questions]
    path.write_text("".join(json.dumps(a, ensure_ascii=False) + "\n" for a in answers), "utf-8")


def record_corrections(spark: SparkSession) -> None:
    """The constants of HyperLogLog++, which `approx_count_distinct` needs to give Spark's answers."""
    helper = spark._jvm.org.apache.spark.sql.catalyst.util.HyperLogLogPlusPlusHelper
    tables = zip(helper.THRESHOLDS(), helper.RAW_ESTIMATE_DATA(), helper.BIAS_DATA(), strict=True)
    lines = [{"threshold": t, "estimates": list(e), "biases": list(b)} for t, e, b in tables]
    CORRECTIONS.write_text(
        "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    )


def main() -> None:
    spark = session(*(f"org.apache.spark:spark-{it}_2.13:4.3.0" for it in ["avro", "protobuf"]))
    record(spark, "serialized.jsonl", serialized)
    record(spark, "expressions.jsonl", expression)
    record(spark, "queries.jsonl", query)
    record_corrections(spark)


if __name__ == "__main__":
    main()

"""Asks real Spark each case in this folder, and writes its answers beside the questions.

To add a case, add a line that has only `sql`, and run `./dev spark`.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

HERE = Path(__file__).parent
Answer = dict[str, object]


def session() -> SparkSession:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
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
    except AnalysisException as error:
        return {"refused": error.getCondition()}
    try:
        return {"row": frame.selectExpr("to_json(struct(v))").collect()[0][0]}
    except PySparkException as error:
        return {"rejected": error.getCondition()}


def query(spark: SparkSession, sql: str) -> Answer:
    rows = spark.sql(sql).selectExpr("to_json(struct(*))").collect()
    return {"rows": [json.loads(text) for text in sorted(row[0] for row in rows)]}


def record(spark: SparkSession, name: str, ask: Callable[[SparkSession, str], Answer]) -> None:
    path = HERE / name
    questions = [json.loads(line)["sql"] for line in path.read_text("utf-8").split("\n") if line]
    answers = [{"sql": sql} | ask(spark, sql) for sql in questions]
    path.write_text("".join(json.dumps(a, ensure_ascii=False) + "\n" for a in answers), "utf-8")


def main() -> None:
    spark = session()
    record(spark, "expressions.jsonl", expression)
    record(spark, "queries.jsonl", query)


if __name__ == "__main__":
    main()

"""Runs the SQL that wasmhost has printed for Spark, one statement on each line, as batches.

For each it prints the rows as JSON, with the views and the columns that the line names.
"""

import json
import sys

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from record import session
from wasmhost.job.queries import define_views
from wasmhost.job.rejections import define_try
from wasmhost.job.session import MEANING

RECORD = "named_struct('source', '', 'position', '', 'record', X'') AS wasmhost_record"


def answer(spark: SparkSession, line: str) -> object:
    # No record is to be rejected, and one that would be shows as a NULL.
    sql, views, names = json.loads(line.replace("wasmhost_keep(", "true OR 0 = hash("))
    try:
        define_views(spark, views)
        rows = spark.sql(sql).toDF(*names, "wasmhost_record").drop("wasmhost_record")
        return [json.loads(row[0]) for row in rows.selectExpr("to_json(struct(*))").collect()]
    except PySparkException as error:
        return [{"error": str(error)[:500]}]


def main() -> None:
    spark = session()
    define_try(spark)
    for name in filter(spark.conf.isModifiable, MEANING):
        spark.conf.set(name, MEANING[name])
    # Compiling each statement would take longer than running it.
    spark.conf.set("spark.sql.codegen.wholeStage", "false")
    spark.conf.set("spark.sql.codegen.factoryMode", "NO_CODEGEN")
    for view, name in {"source_0": "sample", "source_1": "sales", "table_0": "shops"}.items():
        spark.table(name).selectExpr("*", RECORD).createTempView(f"wasmhost_{view}")
    for line in sys.stdin:
        print(json.dumps(answer(spark, line)))


if __name__ == "__main__":
    main()

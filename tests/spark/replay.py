"""Runs the SQL that wasmhost has printed for Spark, one statement on each line, as batches.

For each it prints the rows as JSON, with the columns that the line names.
"""

import json
import sys

from record import session

RECORD = "named_struct('source', '', 'position', '', 'record', X'') AS wasmhost_record"


def main() -> None:
    spark = session()
    # Compiling each statement would take longer than running it.
    spark.conf.set("spark.sql.codegen.wholeStage", "false")
    spark.conf.set("spark.sql.codegen.factoryMode", "NO_CODEGEN")
    for view, name in {"source_0": "sample", "source_1": "sales", "table_0": "shops"}.items():
        spark.table(name).selectExpr("*", RECORD).createTempView(f"wasmhost_{view}")
    spark.sql(
        "CREATE TEMPORARY FUNCTION wasmhost_keep(site STRING,"
        " record STRUCT<source STRING, position STRING, record BINARY>, reason STRING)"
        " RETURN reason IS NULL"
    )
    for line in sys.stdin:
        sql, names = json.loads(line)
        rows = spark.sql(sql).toDF(*names, "wasmhost_record").drop("wasmhost_record")
        texts = rows.selectExpr("to_json(struct(*))").collect()
        print(json.dumps([json.loads(row[0]) for row in texts]))


if __name__ == "__main__":
    main()

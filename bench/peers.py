"""The jobs of the race on files, as each peer is given them: peers.py PEER JOB.

Like the job files, it reads the folder $DATA and writes to the folder $OUT. DuckDB and Polars run
plain batches, with no checkpoint, sync or sandbox.
"""

import os
import sys

DATA, OUT = os.environ["DATA"], os.environ["OUT"]
ORDER = ["customer_id", "pid", "pname", "date"]


def with_duckdb(job: str) -> None:
    import duckdb

    join = f"""
        SELECT {", ".join(ORDER)}, customer_name, customer_location
        FROM read_csv('{DATA}/orders/*/*.csv', all_varchar = true) o
        JOIN read_csv('{DATA}/customers.csv', all_varchar = true) c USING (customer_id)"""
    queries = {
        "sum": f"""
            SELECT NAME AS name, sum(CAST(NUM AS DOUBLE)) AS total
            FROM read_ndjson('{DATA}/lines/*', columns = {{NAME: 'VARCHAR', NUM: 'VARCHAR'}})
            GROUP BY ALL""",
        "nested": f"""
            SELECT item.NAME AS name, sum(sale.NUM) AS total
            FROM read_ndjson('{DATA}/lines/*',
                             columns = {{item: 'STRUCT(NAME VARCHAR)', sale: 'STRUCT(NUM DOUBLE)'}})
            GROUP BY ALL""",
    }
    duckdb.sql(f"COPY ({queries.get(job, join)}) TO '{OUT}' (FORMAT json, PER_THREAD_OUTPUT)")


def with_polars(job: str) -> None:
    import polars as pl

    if job == "sum":
        lines = pl.scan_ndjson(f"{DATA}/lines/*", schema={"NAME": pl.String, "NUM": pl.String})
        rows = lines.group_by(name="NAME").agg(total=pl.col("NUM").cast(pl.Float64).sum())
    elif job == "nested":
        schema = {"item": pl.Struct({"NAME": pl.String}), "sale": pl.Struct({"NUM": pl.Float64})}
        name, number = pl.col("item").struct["NAME"], pl.col("sale").struct["NUM"]
        lines = pl.scan_ndjson(f"{DATA}/lines/*", schema=schema)
        rows = lines.group_by(name=name).agg(total=number.sum())
    else:
        orders, customers = (
            pl.scan_csv(f"{DATA}/{files}", infer_schema=False)
            for files in ("orders/*/*.csv", "customers.csv")
        )
        rows = orders.select(ORDER).join(customers, on="customer_id")
    rows.sink_ndjson(f"{OUT}/rows.json", mkdir=True)


def with_spark(job: str) -> None:
    """Structured Streaming, with a checkpoint and its own JSON parser or for `python` a UDF."""
    import jsonparse
    from pyspark.sql.functions import udf
    from spark_session import start

    spark = start()
    if job == "join":
        orders = spark.readStream.schema(", ".join(f"{name} STRING" for name in ORDER))
        customers = spark.read.csv(f"{DATA}/customers.csv", header=True)
        rows = orders.csv(f"{DATA}/orders", header=True).join(customers, "customer_id")
        writer = rows.writeStream.format("json").partitionBy("date").option("path", OUT)
    else:
        spark.readStream.text(f"{DATA}/lines").createTempView("lines")
        field = "get_json_object(value, '$.{}')"
        if job == "python":
            spark.sparkContext.addPyFile(jsonparse.__file__)
            spark.udf.register("jsonparse", udf(jsonparse.jsonparse, "STRING", useArrow=True))
            field = "jsonparse(value, '{}')"
        name, number = field.format("NAME"), field.format("NUM")
        rows = spark.sql(
            f"SELECT {name} AS name, sum(double({number})) AS total FROM lines GROUP BY 1"
        )
        writer = rows.writeStream.outputMode("complete").foreachBatch(
            lambda table, _: table.write.mode("overwrite").json(OUT)
        )
    writer.option("checkpointLocation", "ckpt").trigger(
        availableNow=True
    ).start().awaitTermination()


if __name__ == "__main__":
    {"duckdb": with_duckdb, "polars": with_polars, "spark": with_spark}[sys.argv[1]](sys.argv[2])

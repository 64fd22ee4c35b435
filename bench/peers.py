"""The two workloads as plain batches, with no checkpoint, sync or sandbox: peers.py PEER WORKLOAD.

Like the job files, it reads the folder $DATA and writes to the folder $OUT.
"""

import os
import sys

DATA, OUT = os.environ["DATA"], os.environ["OUT"]


def with_duckdb(workload: str) -> None:
    import duckdb

    queries = {
        "join": f"""
            FROM read_csv('{DATA}/orders/*/*.csv', all_varchar = true) o
            JOIN read_csv('{DATA}/customers.csv', all_varchar = true) c USING (customer_id)""",
        "sum": f"""
            SELECT NAME AS name, sum(CAST(NUM AS DOUBLE)) AS total
            FROM read_ndjson('{DATA}/lines/*', columns = {{NAME: 'VARCHAR', NUM: 'VARCHAR'}})
            GROUP BY ALL""",
    }
    duckdb.sql(f"COPY ({queries[workload]}) TO '{OUT}' (FORMAT json, PER_THREAD_OUTPUT)")


def with_polars(workload: str) -> None:
    import polars as pl

    if workload == "join":
        orders, customers = (
            pl.scan_csv(f"{DATA}/{files}", infer_schema=False)
            for files in ("orders/*/*.csv", "customers.csv")
        )
        rows = orders.join(customers, on="customer_id")
    else:
        lines = pl.scan_ndjson(f"{DATA}/lines/*", schema={"NAME": pl.String, "NUM": pl.String})
        rows = lines.group_by(name="NAME").agg(total=pl.col("NUM").cast(pl.Float64).sum())
    rows.sink_ndjson(f"{OUT}/rows.json", mkdir=True)


if __name__ == "__main__":
    {"duckdb": with_duckdb, "polars": with_polars}[sys.argv[1]](sys.argv[2])

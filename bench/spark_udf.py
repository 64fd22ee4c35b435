"""Inside Spark, jsonparse.wasm against the same function as a Python UDF."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import wasmhost
from harness import HERE, arguments, row, table
from jsonparse import jsonparse
from pyspark.sql.functions import udf
from spark_session import start
from workloads import WORKLOADS


def main() -> None:
    options = arguments(__doc__)
    spark = start()
    spark.sparkContext.addPyFile(str(HERE / "jsonparse.py"))
    wasmhost.spark.register(spark, "jsonparse.wasm")
    spark.udf.register("pickled", udf(jsonparse, "STRING", useArrow=False))
    spark.udf.register("by_arrow", udf(jsonparse, "STRING", useArrow=True))
    entrants = {
        "jsonparse.wasm": "jsonparse",
        "Python UDF, through Arrow": "by_arrow",
        "Python UDF, pickled": "pickled",
    }
    seconds: dict[str, list[float]] = {name: [] for name in entrants}
    with tempfile.TemporaryDirectory() as folder:
        data = WORKLOADS["sum"].generate(Path(folder, "data"), options.rows)
        spark.read.text(f"{data}/lines").createTempView("lines")
        spark.read.text(f"{data}/lines/0.json").createTempView("few")
        answers = set()
        for view in ["few", *["lines"] * options.runs]:
            for name, function in entrants.items():
                began = time.perf_counter()
                totals = spark.sql(
                    f"SELECT {function}(value, 'NAME'), sum(double({function}(value, 'NUM'))) "
                    f"FROM {view} GROUP BY 1"
                ).collect()
                if view == "lines":
                    seconds[name].append(time.perf_counter() - began)
                    answers.add(frozenset(map(tuple, totals)))
    if len(answers) != 1:
        sys.exit("the functions disagree")
    medians = {name: statistics.median(all) for name, all in seconds.items()}
    table("Function", "Seconds", "Records a second", "The plugin is this many times as fast")
    for name, median in medians.items():
        ratio = median / medians["jsonparse.wasm"]
        row(name, f"{median:.1f}", f"{options.rows / median:,.0f}", f"{ratio:.2f}" * (ratio != 1))


if __name__ == "__main__":
    main()

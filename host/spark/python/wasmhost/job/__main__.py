"""Reads a job from standard input, and runs it until it ends or the next line comes."""

import json
import os
import signal
import sys
import tempfile
import threading
import traceback
from contextlib import ExitStack

import wasmhost
from wasmhost.job import events, headers, rejections, s3, session, sources, values
from wasmhost.job.checkpoint import Checkpoint
from wasmhost.job.events import Unusable, explain
from wasmhost.job.queries import Query
from wasmhost.job.spec import Spec


def run(spec: Spec, stopping: threading.Event, cleanup: ExitStack) -> int:
    """Gives the number of records that were rejected."""
    if spec["version"] != wasmhost.__version__:
        raise Unusable(
            f"the Python package `wasmhost` is {wasmhost.__version__}, not {spec['version']}",
            f"in this version's sources, run `{sys.executable} -m pip install ./host/spark`",
        )
    packages = session.packages(spec)
    # The workers must see it too, which is likelier here than in the system's folder for that.
    folder = spec["checkpoint"] or cleanup.enter_context(
        tempfile.TemporaryDirectory(prefix=".wasmhost-", dir=".")
    )
    cleanup.callback(s3.release_all)
    checkpoint = Checkpoint(s3.place(folder), spec)
    queries = [Query(query, spec, checkpoint) for query in spec["queries"]]

    spark = cleanup.enter_context(session.start(spec, packages))
    rejections.define_functions(spark, spec["plugins"], checkpoint.staged)
    values.define_members(spark)
    headers.keep_files_whole(spark, spec["sources"] + spec["tables"])
    for place, end in enumerate(spec["sources"]):
        rows = sources.source(spark, end, f"source_{place}")
        rows.createTempView(f"wasmhost_source_{place}")
    for place, end in enumerate(spec["tables"]):
        rows = sources.table(spark, end, checkpoint.folder / "tables" / str(place))
        rows.createTempView(f"wasmhost_table_{place}")
    for query in queries:
        query.check(spark)
    session.fit_partitions(spark)

    for query in queries:
        query.start()
        cleanup.callback(query.stop)
    events.tell("info", f"running on Spark as {spark.sparkContext.applicationId}")
    while not stopping.wait(0.25):
        running = [query.is_running() for query in queries]
        for query in queries:
            if query.failure:
                raise RuntimeError(f"the query of `{query.name}` failed: {query.failure}")
        if not any(running):
            break
    cleanup.close()
    return sum(query.rejections.count for query in queries)


def listen(stopping: threading.Event) -> None:
    while sys.stdin.readline():
        stopping.set()
    # The binary has been killed. Spark is in our group, and must not outlive our locks.
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    spec, stopping = json.loads(sys.stdin.buffer.readline()), threading.Event()
    threading.Thread(target=listen, args=[stopping], daemon=True).start()
    # Standard output is for results, and Spark's launcher would print there too.
    sys.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    try:
        with ExitStack() as cleanup:
            events.tell("done", {"rejected": run(spec, stopping, cleanup)})
    except Unusable as error:
        events.tell("unusable", {"message": str(error), "help": error.help})
    except Exception as error:  # noqa: BLE001 (the binary reports it)
        traceback.print_exc()
        events.tell("failed", explain(error))
    # The thread that is reading standard input would trouble an orderly end.
    os._exit(0)


if __name__ == "__main__":
    main()

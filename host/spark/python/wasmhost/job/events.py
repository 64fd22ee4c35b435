"""What the binary is told: see `Event` in host/cli/src/master/driver.rs."""

import json
import os
import re
import threading

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.errors import PySparkException

SPARK_ERRORS = Py4JError, PySparkException

# A longer write to a pipe may be mixed with another process's.
MAX_PIECE = 400
_TELLING = threading.Lock()


class Unusable(Exception):
    """The job or its checkpoint cannot be used as given."""

    def __init__(self, message: str, help: str | None = None) -> None:
        super().__init__(message)
        self.help = help


def tell(kind: str, content: object) -> None:
    text = json.dumps({kind: content})
    with _TELLING:
        for start in range(0, len(text), MAX_PIECE):
            mark = "piece" if start + MAX_PIECE < len(text) else "event"
            # Spark shares the stream, and may be in the middle of a line.
            os.write(2, f"\nwasmhost {mark}: {text[start : start + MAX_PIECE]}\n".encode())


def explain(error: BaseException) -> str:
    """The gist of one of Spark's errors, without stack traces and without our SQL."""
    text = str(error)
    if isinstance(error, Py4JJavaError):
        causes, cause = [], error.java_exception
        while cause is not None:
            causes.append(cause.getMessage() or cause.toString())
            cause = cause.getCause()
        text = causes[-1] if "Traceback" in causes[-1] else ": ".join(map(_gist, causes[-2:]))
    if "No module named 'wasmhost'" in text or "No module named 'pyarrow'" in text:
        return "a worker lacks the package `wasmhost`; run `pip install ./host/spark` on each"
    if refusal := re.search(r"wasmhost\.spark\.Refused: (.*)", text):
        return refusal[1]
    raised = re.findall(r"^[\w.]+(?:Error|Exception): .*", text, re.MULTILINE)
    return str(raised[0]) if raised and "Traceback" in text else _gist(text)


def _gist(message: str) -> str:
    return " ".join(re.split(r"SQLSTATE|JVM stacktrace|== SQL|\n\s+at ", message)[0].split())

"""The entry of the interpreter that all Python sources share: it exports `described`.

The build runs this top level, and keeps the memory that it leaves. The author's source comes
later, as files.
"""

import gc
import json

import wasmhost_system
from componentize_py_types import Err
from wasmhost_buffers import Reader, Writer
from wasmhost_functions import describe
from wasmhost_loops import Failures
from wasmhost_reasons import reason
from wasmhost_routines import Routine
from wit_world import exports
from wit_world.exports.described import Answers, Buffers, Failure

ROUTINES: list[Routine] = []


def answers(values: Writer, failures: Failures) -> Answers:
    return Answers(Buffers(values.data, values.text), [Failure(*it) for it in failures])


class Described(exports.Described):
    def start(self) -> str:
        try:
            description = describe(wasmhost_system.import_main(), ROUTINES)
        except BaseException as error:
            raise Err(reason(error)) from None
        # What the top level has made stays, so the collector need not look at it again.
        gc.freeze()
        return json.dumps(description)

    def apply(self, routine: int, rows: int, constants: list[bool], arguments: Buffers) -> Answers:
        called, reader = ROUTINES[routine], Reader(arguments.data, arguments.text)
        try:
            columns = called.read(reader, rows, constants)
        except Exception as error:
            raise Err(f"argument: {reason(error)}") from None
        return answers(*called.apply(columns, rows))

    def fold(
        self, routine: int, rows: int, runs: bytes, constants: list[bool], arguments: Buffers
    ) -> Answers:
        called, reader = ROUTINES[routine], Reader(arguments.data, arguments.text)
        lengths = memoryview(runs).cast("I").tolist()
        try:
            states = called.state.read(reader, len(lengths))
            columns = called.read(reader, rows, constants)
        except Exception as error:
            raise Err(f"argument: {reason(error)}") from None
        return answers(*called.fold(states, lengths, columns, rows))


wasmhost_system.prepare()

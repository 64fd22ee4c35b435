from collections.abc import Sequence

import pyarrow as pa

MAX_FILE_BYTES: int
MEMORY_BYTES: int
TIMEOUT_SECONDS: float
VERSION: str

class LoadError(ValueError): ...

class Instance:
    def __init__(
        self,
        name: str,
        wasm: bytes,
        settings: Sequence[tuple[str, str]],
        memory_bytes: int,
        timeout_seconds: float,
        compiler: tuple[str, Sequence[str]],
    ) -> None: ...
    def functions(self) -> list[tuple[str, list[pa.Field], pa.DataType, bool]]: ...
    def call(
        self, name: str, arguments: Sequence[pa.Array], rows: int
    ) -> tuple[pa.Array, pa.Array]: ...

def build(path: str) -> bytes | None: ...
def bundled(name: str) -> bytes | None: ...
def serve_as_compiler() -> None: ...

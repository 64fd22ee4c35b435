"""As much of jsonparse.wasm as the benchmarks' lines need."""

import json


def jsonparse(document: str, key: str) -> str | None:
    value = json.loads(document).get(key)
    return value if value is None or isinstance(value, str) else json.dumps(value)

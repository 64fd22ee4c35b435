"""A shorter way through `json.loads`, which more functions call than anything else.

On a short document, the library spends as long in the Python around its C scanner as within that.
"""

import functools
import json
from typing import Any

LOADS = json.loads
SCAN = json.JSONDecoder().scan_once  # type: ignore[attr-defined]


@functools.wraps(LOADS)
def loads(s: str | bytes | bytearray, **options: Any) -> Any:
    if type(s) is str and not options:
        try:
            value, end = SCAN(s, 0)
            if end == len(s) or not s[end:].strip(" \t\n\r"):
                return value
        except StopIteration:
            pass
    return LOADS(s, **options)

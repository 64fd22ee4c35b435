"""The entry of a Python plugin.

A module is there only if the build imported it. These are the ones that the standard library would
import only on first use, for `strptime` and for `encode` and `decode`.
"""

import contextlib
import encodings
import importlib
import pkgutil

from plugin import *

CODECS = [codec.name for codec in pkgutil.iter_modules(encodings.__path__, "encodings.")]

for name in ["_strptime", *CODECS]:
    # Some codecs are for Windows, or need a library that this Python lacks.
    with contextlib.suppress(ImportError):
        importlib.import_module(name)

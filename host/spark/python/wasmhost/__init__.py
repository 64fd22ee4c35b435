"""Calls the functions of sandboxed WebAssembly plugins on Arrow arrays.

`Plugin` needs only pyarrow. `wasmhost.spark.register` makes its functions callable in PySpark, and
`wasmhost.job` is what `wasmhost run --master` starts.
"""

from wasmhost import spark
from wasmhost._sandbox import VERSION, LoadError
from wasmhost.plugin import Answers, Function, Plugin

__all__ = ["Answers", "Function", "LoadError", "Plugin", "spark"]
__version__ = VERSION

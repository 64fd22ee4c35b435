"""The functions that plugin.wit declares.

- To reject a record, `raise Err(reason)`, after `from componentize_py_types import Err`.
- To read a setting, call `config.get("name")`, after `from wit_world.imports import config`.
- To write to the log, call `print`.
"""

import re

from wit_world import exports

DIGIT = re.compile("[0-9]")


class Functions(exports.Functions):
    def my_function(self, text: str) -> str:
        return DIGIT.sub("#", text)

"""Each public function with type hints is a SQL function.

- To reject a record, raise any exception.
- Settings are in `os.environ`.
- To write to the log, call `print`.
"""

import re


def my_function(text: str) -> str:
    return re.sub("[0-9]", "#", text)

"""Prints the seconds that the specimen takes over the lines of a file. udfs.py puts it beside this."""

import sys
import time
from pathlib import Path

from specimen import parse_access_log

lines = Path(sys.argv[1]).read_text().splitlines()
began = time.perf_counter()
total = sum(parse_access_log(line).size for line in lines)
print(time.perf_counter() - began if total else "nan")

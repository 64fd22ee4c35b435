"""The entry of a Python project with a plugin.wit."""

import zoneinfo

from componentize_py_types import Err
from plugin import *

# The plugin carries the time zones there.
zoneinfo.reset_tzpath(["/zoneinfo"])

# It is frozen, and so cannot take the traceback that a `with` block gives it on the way out.
del Err.__setattr__

"""Pseudonyms for e-mail addresses.

An address always gets the same one, so that joins and counts still work, and without the key nobody
can find it by trying addresses.
"""

import hmac
import re

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import config

# Starting only where a name does keeps the search linear. A quote counts inside a name alone.
ADDRESS = re.compile(r"(?<![\w.%+'-])('*+)([\w.%+'-]++)@([\w-]++(?:\.[\w-]++)++)")


class Functions(exports.Functions):
    def mask_emails(self, text: str) -> str:
        key = config.get("key")
        if not key:
            raise Err("the setting `key` is missing")

        def mask(match: re.Match[str]) -> str:
            quotes, name, domain = match.groups()
            digest = hmac.digest(key.encode(), f"{name}@{domain}".lower().encode(), "sha256")
            return f"{quotes}{digest[:8].hex()}@{domain.lower()}"

        return ADDRESS.sub(mask, text)

import json
import os
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.request import urlopen


@dataclass
class Customer:
    name: str
    country: str


def customer(id: int) -> Customer | None:
    try:
        with urlopen(f"{os.environ['url']}/customers/{id}") as reply:
            return Customer(**json.load(reply))
    except HTTPError as error:
        if error.code == 404:
            return None
        raise

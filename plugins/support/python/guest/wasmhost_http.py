"""Has `urllib.request` send through the host, since the sandbox has no sockets.

Only the last step is replaced, so redirects, errors, cookies and openers work as they do elsewhere.
"""

import io
from http.client import HTTPMessage, responses
from typing import Any
from urllib.error import URLError
from urllib.request import HTTPHandler, ProxyHandler, Request, build_opener, install_opener

from componentize_py_types import Err
from wit_world.imports import http


class Response(io.BytesIO):
    """What `urlopen` gives: a stand-in for `http.client.HTTPResponse`."""

    def __init__(self, url: str, response: http.Response) -> None:
        super().__init__(response.body)
        self.url = url
        self.status = self.code = response.status
        self.reason = self.msg = responses.get(response.status, "")
        self.headers = HTTPMessage()
        for name, value in response.headers:
            self.headers.set_raw(name, value)

    def info(self) -> HTTPMessage:
        return self.headers

    def geturl(self) -> str:
        return self.url

    def getcode(self) -> int:
        return self.status

    def getheader(self, name: str, default: str | None = None) -> str | None:
        values = self.headers.get_all(name)
        return ", ".join(values) if values else default

    def getheaders(self) -> list[tuple[str, str]]:
        return self.headers.items()


def body_of(data: Any) -> bytes:
    if data is None:
        return b""
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    return b"".join([data.read()] if hasattr(data, "read") else data)


def text_of(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def send(_: HTTPHandler, request: Request) -> Response:
    url, body = request.full_url, body_of(request.data)
    headers = [(name, text_of(value)) for name, value in request.header_items()]
    sent = http.Request(request.get_method(), url, headers, body, manual_redirects=True)
    try:
        return Response(url, http.send(sent))
    except Err as error:
        raise URLError(error.value) from None


def install() -> None:
    """This Python has no `ssl`, and so no handler of its own for https."""
    methods = {"http_open": send, "https_open": send, "https_request": HTTPHandler.do_request_}
    for name, method in methods.items():
        setattr(HTTPHandler, name, method)
    # Each instance would otherwise build one at its first request.
    install_opener(build_opener(ProxyHandler({})))

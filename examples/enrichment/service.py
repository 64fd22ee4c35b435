"""A stand-in for a service that knows customers. It writes its address to the file that it is given."""

import json
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CUSTOMERS = {
    "/customers/1": {"name": "Ada", "country": "GB"},
    "/customers/2": {"name": "Linus", "country": "FI"},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        customer = CUSTOMERS.get(self.path)
        self.send_response(200 if customer else 404)
        self.end_headers()
        self.wfile.write(json.dumps(customer).encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    Path(sys.argv[1]).write_text(f"127.0.0.1:{server.server_port}")
    server.serve_forever()

"""Real servers on loopback. Each is started when a test first needs it, and killed at the end."""

import atexit
import functools
import http.server
import os
import signal
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, script, ports):
        self.folder = tempfile.TemporaryDirectory()
        self.data, self.ports = Path(self.folder.name), [free_port() for _ in range(ports)]
        self.command = [TESTS / script, self.data, *map(str, self.ports)]
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        atexit.register(self.kill)
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=self.log, stderr=self.log)

    def wait_until(self, is_ready):
        deadline = time.monotonic() + 300
        while not is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.log.seek(0)
                raise RuntimeError(self.log.read())
            time.sleep(0.1)
        return self

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports[0])) == 0

    def kill(self):
        """With its children, as a loss of power would."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            subprocess.run(["pkill", "-KILL", "-P", str(self.process.pid)], check=False)
            self.process.kill()
            self.process.wait()


@functools.cache
def broker():
    server = Server("kafka/broker", 3)
    return server.wait_until(server.is_listening)


@functools.cache
def registry():
    server = Server("kafka/registry", 1)
    return f"http://127.0.0.1:{server.wait_until(server.is_listening).ports[0]}/apis/ccompat/v6"


class Postgres(Server):
    def __init__(self):
        super().__init__("clients/postgres", 1)

    def start(self):
        # A process that was killed holds its shared memory until it has been reaped.
        ready = ["pg_isready", "-q", "-U", "test", "-h", "127.0.0.1", "-p", str(self.ports[0])]
        for _ in range(600):
            if not hasattr(self, "process") or self.process.poll() is not None:
                super().start()
            if subprocess.run(ready, check=False).returncode == 0:
                return
            time.sleep(0.1)
        self.wait_until(lambda: False)


postgres = functools.cache(Postgres)


def serve(case, answer, certificate=None):
    """Gives the URL of a server that has `answer` make a status and a body of each request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self_signed(certificate))
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    case.addCleanup(server.server_close)
    case.addCleanup(server.shutdown)
    return f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}"


def self_signed(certificate):
    key = os.fspath(certificate) + ".key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=server"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    command = ["openssl", *f"{request} {extensions}".split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key

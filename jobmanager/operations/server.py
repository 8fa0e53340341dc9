"""The HTTP port."""

import contextlib
import socket
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry, generate_latest

from jobmanager.model.schema import Invalid
from jobmanager.operations.health import Health


def serve(address: str, port: int, health: Health, registry: CollectorRegistry) -> None:
    checks = {"/healthz": health.why_dead, "/readyz": health.why_not_ready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(HTTPStatus.OK, generate_latest(registry))
            elif path not in checks:
                self._answer(HTTPStatus.NOT_FOUND, b"try /healthz, /readyz or /metrics\n")
            elif problems := checks[path]():
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE, "\n".join([*problems, ""]).encode())
            else:
                self._answer(HTTPStatus.OK, b"ok\n")

        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):
                super().handle()

        def log_message(self, format: str, *arguments: object) -> None:
            """Probes would drown the log."""

        def _answer(self, status: HTTPStatus, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET

    try:
        server = Server((address, port), Handler)
    except OSError as error:
        raise Invalid(f"job-manager.httpPort: cannot listen on {address}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()

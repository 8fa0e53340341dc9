"""The kubelet's /containerLogs, which the API server calls on behalf of its clients."""

import ssl
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import trustme

from lab.common import LOOPBACK
from lab.simulated.logs import Log, Query


class NoLog(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class LogServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, find_log: Callable[[str, str, str], Log]) -> None:
        super().__init__((LOOPBACK, 0), Handler)
        self.find_log = find_log
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trustme.CA().issue_cert(LOOPBACK).configure_cert(context)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.2], daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: LogServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):  # readers hang up when they please
            super().handle()

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        try:
            match url.path.split("/"):
                case ["", "containerLogs", namespace, pod, container]:
                    log = self.server.find_log(namespace, pod, container)
                case _:
                    raise NoLog(HTTPStatus.NOT_FOUND, "a simulated node serves only logs")
        except NoLog as refusal:
            self._answer(refusal.status, [str(refusal).encode()])
        else:
            self._answer(HTTPStatus.OK, log.read(Query.parse(url.query)))

    def log_message(self, format: str, *args: object) -> None:
        """Keep the tests' output free of access logs."""

    def _answer(self, status: HTTPStatus, chunks: Iterable[bytes]) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

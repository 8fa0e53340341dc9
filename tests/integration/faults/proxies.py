"""Pass-through proxies on loopback, which put faults between one daemon and the real servers."""

import contextlib
import json
import secrets
import socket
import threading
import time
from dataclasses import dataclass
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import urllib3
import yaml

from lab.api import Api
from lab.common import LOOPBACK


def in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Wire:
    """Forwards TCP, until it is cut or silenced."""

    def __init__(self, host, port):
        self._target, self._connections, self._refusing = (host, port), set(), False
        self._flowing = threading.Event()
        self._flowing.set()
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        in_background(self._accept)

    def cut(self):
        """As a server that has died."""
        self._refusing = True
        for connection in list(self._connections):
            hang_up(connection)

    def silence(self):
        """As a network that drops packets: what was sent meanwhile arrives when it is mended."""
        self._flowing.clear()

    def mend(self):
        self._refusing = False
        self._flowing.set()

    def close(self):
        self.cut()
        self._flowing.set()
        hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                in_background(self._join, self._listener.accept()[0])

    def _join(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            self._connections |= {near, far}
            if not self._refusing:
                back = in_background(self._pump, far, near)
                self._pump(near, far)
                back.join()
            self._connections -= {near, far}

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and self._flowing.wait():
                sink.sendall(data)
        self._flowing.wait()
        hang_up(sink)


def mysql_wire(site):
    """A wire to MySQL, and the arguments that make a daemon use it."""
    wire = Wire(site.lab.mysql["hostname"], site.lab.mysql["port"])
    path = site.directory / f"wire-{wire.port}.yaml"
    login = site.settings["mysql"] | {"hostname": LOOPBACK, "port": wire.port}
    path.write_text(yaml.safe_dump(site.settings | {"mysql": login}))
    return wire, ("--config", str(path))


@dataclass(eq=False)
class Request:
    method: str
    path: str
    query: dict
    body: dict | None
    # Set these to spoil the answer: nothing more is passed on; it breaks off after that many lines.
    muted: bool = False
    break_after: int | None = None
    last_words: bytes | None = None

    def creates(self, kind):
        return self.method == "POST" and self.path.endswith(f"/{kind}") and "dryRun" not in self.query

    def watches(self, kind):
        return self.path.endswith(f"/{kind}") and "watch" in self.query

    def lists(self, kind):
        return self.method == "GET" and self.path.endswith(f"/{kind}") and "watch" not in self.query


def status(code, reason, message="injected"):
    return {"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}


class _Upstream(Api):
    def forward(self, method, target, body, headers):
        return self._pool.request(
            method,
            self._host + target,
            json=body,
            headers=headers | self._headers,
            preload_content=False,
            timeout=None,
        )


class Gate(ThreadingHTTPServer):
    """In front of the API server. `rule(request)` may wait, change the request, or answer with a status."""

    request_queue_size = 128

    def __init__(self, site):
        super().__init__((LOOPBACK, 0), _Handler)
        self.upstream = _Upstream(site.lab.kubeconfig)
        self.rule = lambda request: None
        self.requests, self.streams, self.clock_ahead = [], {}, 0
        self.token, self.token_file = secrets.token_hex(), site.directory / f"token-{self.server_port}"
        self.token_file.write_text(self.token)
        kubeconfig = site.directory / f"kubeconfig-{self.server_port}"
        document = {
            "clusters": [{"name": "gate", "cluster": {"server": f"http://{LOOPBACK}:{self.server_port}"}}],
            "users": [{"name": "gate", "user": {"tokenFile": str(self.token_file)}}],
            "contexts": [{"name": "gate", "context": {"cluster": "gate", "user": "gate"}}],
            "current-context": "gate",
        }
        kubeconfig.write_text(json.dumps(document))
        self.env = {"KUBECONFIG": str(kubeconfig)}
        in_background(self.serve_forever, 0.05)

    def mend(self):
        self.rule = lambda request: None

    def watches(self, kind):
        return [request for request in list(self.streams) if request.watches(kind)]

    def end(self, request, last_event=None):
        """Close an open stream in good order."""
        request.last_words = json.dumps(last_event).encode() + b"\n" if last_event else b""
        with contextlib.suppress(KeyError, ValueError, RuntimeError, OSError):
            self.streams[request].shutdown()

    def close(self):
        self.shutdown()
        self.server_close()
        for request in list(self.streams):
            self.end(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):
            super().handle()

    def log_message(self, *_):
        pass

    def date_time_string(self, timestamp=None):
        return formatdate(time.time() + self.server.clock_ahead, usegmt=True)

    def serve(self):
        gate, url = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), body)
        gate.requests.append(request)
        known = self.headers.get("Authorization") == f"Bearer {gate.token}"
        if refusal := gate.rule(request) if known else status(401, "Unauthorized"):
            self._begin(refusal["code"], refusal.get("details", {}).get("retryAfterSeconds"))
            self._send(json.dumps(refusal).encode())
        else:
            self._forward(request)
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def _forward(self, request):
        gate = self.server
        headers = {name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers}
        response = gate.streams[request] = gate.upstream.forward(
            request.method, self.path, request.body, headers
        )
        try:
            self._begin(response.status)
            if request.break_after is not None:
                self._send(b"".join(response.data.splitlines(keepends=True)[: request.break_after]))
                raise ConnectionAbortedError
            for chunk in response.stream():
                if not request.muted:
                    self._send(chunk)
        except urllib3.exceptions.HTTPError:
            if request.last_words is None:
                raise
        finally:
            del gate.streams[request]
            response.close()
        if request.last_words is not None:
            self._send(request.last_words)
        elif request.muted:
            # Not even the end gets through: wait for the client to give up.
            self.rfile.read()

    def _begin(self, code, retry_after=None):
        self.send_response(code)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.send_header("Content-Type", "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def _send(self, chunk):
        if chunk:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

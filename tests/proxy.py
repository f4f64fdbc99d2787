"""A proxy in front of the S3 server, which records, delays and spoils requests."""

import http.client
import threading
import time
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.servers import HOST


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    arrived: float


class FlakyStore:
    """Passes requests on after `latency` seconds, and can stop and start. These attributes make it misbehave:

    - `refuses()`: whether to answer 503.
    - `error_for(request)`: a status and S3's error code to answer with, or None.
    - `cuts_short()`: whether to break the connection half-way through the answer.
    """

    def __init__(self, upstream, tls=None):
        self.upstream, self.tls, self.port = upstream.removeprefix("http://"), tls, 0
        self.refuses, self.error_for, self.cuts_short = lambda: False, lambda request: None, lambda: False
        self.log, self.refused, self.latency = [], 0, 0
        self.start()
        self.url = f"https://localhost:{self.port}" if tls else f"http://{HOST}:{self.port}"

    @property
    def requests(self):
        return len(self.log)

    def start(self):
        self._server = _Server((HOST, self.port), _Relay)
        if self.tls:
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True)
        self._server.store, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024  # with the default of 5, concurrent connections would wait for a second


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        store, body = self.server.store, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        store.log.append(request := Request(self.command, self.path, dict(self.headers), time.monotonic()))
        time.sleep(store.latency)
        if error := (503, "ServiceUnavailable") if store.refuses() else store.error_for(request):
            store.refused += 1
            status = error[0]
            body = f"<Error><Code>{error[1]}</Code><Message>{escape(self.path)}</Message></Error>".encode()
            headers = [("Content-Length", len(body))]
        else:
            upstream = http.client.HTTPConnection(store.upstream)
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            answer = upstream.getresponse()
            status, headers, body = answer.status, answer.getheaders(), answer.read()
            upstream.close()
        self.send_response_only(status)
        for header in (*headers, ("Connection", "close")):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[: len(body) // 2] if store.cuts_short() else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

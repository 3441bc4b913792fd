"""An HTTP file server on the loopback address, which can truncate a response."""

from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread


class _RangeRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path not in self.server.files:
            self.send_error(404)
            return
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        body = self.server.files[self.path][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.server.cut_next:
            self.server.cut_next, body = False, body[: len(body) // 2]
        self.server.sent_bytes += len(body)
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve_files(files):
    """Serve a mapping of URL paths to bytes.

    Yields:
        The server, with its `url` and a `sent_bytes` counter. Set `cut_next` to truncate the next
        response to half its length.
    """
    with HTTPServer(("127.0.0.1", 0), _RangeRequestHandler) as server:
        server.files, server.cut_next, server.sent_bytes = files, False, 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

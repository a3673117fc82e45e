"""A service on loopback that takes notices."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cr3t-t0ken"


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.taken, self.tries = 200, [], 0
        self.may_answer = threading.Event()
        self.may_answer.set()

    def table(self, name, more=""):
        url = f"json://user:{SECRET}@127.0.0.1:{self.server_port}/{SECRET}/{name}"
        return f'[[notify]]\nurl = "{url}"\n{more}\n'

    def told(self, name):
        return [notice for path, notice in self.taken if path.endswith(name)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.tries += 1
        self.server.may_answer.wait()
        if (status := self.server.status) == 200:
            self.server.taken.append((self.path, notice))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving_webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()

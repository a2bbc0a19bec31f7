"""A webhook on loopback, and the deliveries of a project."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from nudge_dagster.config import load_project
from nudge_dagster.delivery.deliver import deliver
from nudge_dagster.delivery.exports import read_export
from nudge_dagster.pipeline.workspace import open_workspace
from tests.pipeline.projects import configure


class Request(NamedTuple):
    status: int | str
    key: str
    body: dict
    authorization: str | None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.script.pop(0) if self.server.script else 200
        self.server.seen.append(Request(status, self.headers["Idempotency-Key"], body, self.headers["Authorization"]))
        if status == "slow":
            time.sleep(10)
            return
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "3600")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiver(project, settings=""):
    """It answers with the statuses in `script`, and then with 200."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.seen = [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        configure(project, "[scale]", f'[delivery]\nwebhook = "{url}"\nbackoff_seconds = 0\n{settings}\n[scale]')
        yield server
        server.shutdown()


def taken(server):
    return [request.body for request in server.seen if request.status == 200]


def send(project, **options):
    """A delivery without the Dagster run around it."""
    with open_workspace(load_project(project / "nudge.toml")) as workspace:
        return deliver(workspace, **options)


def exported(project):
    return [record for path in sorted((project / "deliveries").iterdir()) for record in read_export(path)]

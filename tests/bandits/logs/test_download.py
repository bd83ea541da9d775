import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import get_args

import pytest

from tests.bandits.logs.releases import RATINGS, create_archive, write_release
from toolkit.bandits.logs.movielens import download
from toolkit.common.errors import UserError


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(self.server.length))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server of a tiny ml-1m."""
    body = create_archive(write_release(tmp_path / "ml-1m", "dat")).read_bytes()
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body, server.length = [], 200, body, len(body)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(download.SHA256, "ml-1m", hashlib.sha256(body).hexdigest())
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_every_release_has_a_checksum():
    assert set(download.SHA256) == set(get_args(download.Release))


def test_concurrent_jobs_download_once(load_log, server):
    with ThreadPoolExecutor(3) as jobs:
        logs = list(jobs.map(lambda _: load_log("movielens", release="ml-1m"), range(3)))
    assert [len(log.arm) for log in logs] == [len(RATINGS)] * 3
    assert server.requests == ["/ml-1m.zip"]


def test_a_damaged_download_is_fetched_again(server):
    download.download_release("ml-1m").write_bytes(b"damaged")
    assert download.download_release("ml-1m").read_bytes() == server.body


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "Could not download"),
        ({"body": b"truncated"}, "Could not download"),
        ({"body": b"another file", "length": 12}, "wrong SHA-256"),
    ],
)
def test_a_failure_gives_a_hint_and_leaves_no_file(server, cache_directory, fault, message):
    vars(server).update(fault)
    with pytest.raises(UserError, match=f"{message}.*`path=") as error:
        download.download_release("ml-1m")
    assert "\n" not in str(error.value)
    assert {path.suffix for path in (cache_directory / "movielens").iterdir()} <= {".lock"}

"""The Hub's client and the plain web one, against a server that is no more than a mirror."""

import io
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from undercroft import UndercroftError
from undercroft.data.download import fetch, on_the_hub, on_the_web

PATHS = ("/a.zip", "/datasets/some/games/resolve/main/a.zip")


class Mirror(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = self.requestline.split()[1]  # `self.path` has doubled slashes taken out
        self.server.tokens.append(self.headers["Authorization"])
        refusals = self.server.refusals[self.command]
        status, headers = refusals.pop(0) if refusals else (200 if path in PATHS else 404, {})
        self.send_response(status)
        body = self.server.data if status == 200 else b""
        for name, value in (headers | {"Content-Length": len(body), "ETag": f'"{"ab" * 32}"'}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(monkeypatch):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("game", "steps")
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.data, server.refusals, server.waits = data.getvalue(), {"HEAD": [], "GET": []}, []
        server.tokens = []
        server.url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setattr(time, "sleep", lambda seconds: seconds and server.waits.append(seconds))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def download(host, mirror, folder):
    remote = host(mirror.url if host is on_the_web else "some/games", "a.zip")
    return fetch(remote, folder / "a.zip").read_bytes()


@pytest.mark.parametrize("host", [on_the_hub, on_the_web])
def test_a_mirror_with_a_trailing_slash_and_an_etag_of_its_own(host, mirror, tmp_path):
    mirror.refusals["HEAD"] += [(307, {"Location": PATHS[0]})]
    assert (download(host, mirror, tmp_path), mirror.waits) == (mirror.data, [])


@pytest.mark.parametrize("host", [on_the_hub, on_the_web])
@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_busy_server_is_asked_again_when_it_says(host, method, mirror, tmp_path):
    mirror.refusals[method] += [(503, {}), (429, {"Retry-After": "40"}), (503, {"Retry-After": "soon"})]
    assert download(host, mirror, tmp_path) == mirror.data
    assert mirror.waits == pytest.approx([1, 40, 4], abs=1)


@pytest.mark.parametrize("host", [on_the_hub, on_the_web])
@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize(("status", "waits"), [(503, 5), (403, 0)])
def test_a_server_that_keeps_refusing_is_left_alone(host, method, status, waits, mirror, tmp_path):
    mirror.refusals[method] += [(status, {})] * 9
    with pytest.raises(UndercroftError, match=f"(answered|status) {status}"):
        download(host, mirror, tmp_path)
    assert len(mirror.waits) == waits


def test_the_hubs_token_goes_to_no_other_server(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    download(on_the_web, mirror, tmp_path / "web")
    download(on_the_hub, mirror, tmp_path / "hub")
    assert mirror.tokens == [None, None, "Bearer made-up", "Bearer made-up"]

import hashlib
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from makers import COMMAND, assert_same_arrays, game_arrays, make_hdf5

import undercroft
from undercroft import UndercroftError
from undercroft.runs.folder import RunFolder

VALKYRIE = "/datasets/Howuhh/katakomba/resolve/main/data/data-val-dwa-law-any.hdf5"


class HubHandler(BaseHTTPRequestHandler):
    """The Hub's protocol for large files: `resolve` redirects to storage, with the size and SHA-256."""

    def do_HEAD(self):
        data = self.server.files.get(self.path)
        if data is None:
            return self.answer(404, {"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": "0" * 40, "X-Linked-Etag": f'"{hashlib.sha256(data).hexdigest()}"'}
        location = f"http://localhost:{self.server.server_port}/storage{self.path}"
        return self.answer(302, headers | {"X-Linked-Size": len(data), "Location": location})

    def do_GET(self):
        if not self.path.startswith("/storage"):
            return self.do_HEAD()
        fault = self.server.faults.pop(0) if self.server.faults else None
        start = 0 if fault == "no ranges" else int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        self.server.starts.append(start)
        data = self.server.files[self.path.removeprefix("/storage")][start:]
        if fault == "busy":
            return self.answer(503, {})
        self.answer(200 if fault == "no ranges" else 206, {"Content-Length": len(data)})
        if fault in ("cut", "stall"):
            data = data[: len(data) // 2]
        self.wfile.write(data[:-1] + bytes([data[-1] ^ 1]) if fault == "corrupt" else data)
        if fault == "stall":
            self.server.released.wait(60)
        return None

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    valkyrie = make_hdf5(tmp_path / "source.hdf5", (300, 200), role="Val", race="Dwa", align="Law")
    server.files, server.faults, server.starts = {VALKYRIE: valkyrie.read_bytes()}, [], []
    server.released = threading.Event()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    monkeypatch.setattr("undercroft.data.download._FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(time, "sleep", lambda seconds, sleep=time.sleep: sleep(min(seconds, 0.01)))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.released.set()
    server.shutdown()
    server.server_close()


def here():
    return {data["task"] for data in undercroft.list_data() if data["path"]}


def assert_downloads_whole():
    store = undercroft.download_data("val-dwa-law")["val-dwa-law"]
    assert_same_arrays(undercroft.open_dataset(store)[1], game_arrays(200, 1))
    assert {path.suffix for path in store.parent.iterdir()} <= {".store", ".lock"}


def test_training_downloads_once_and_uses_katakombas_folder_in_place(hub, tmp_path, cache):
    monk = make_hdf5(cache / "katakomba/data-mon-hum-neu-any.hdf5", (40,))
    before = monk.read_bytes(), monk.stat().st_mtime_ns
    assert (len(undercroft.list_data()), here()) == (38, {"mon-hum-neu"})
    for out, character in (("one", "val-dwa-law"), ("both", ["val-dwa-law", "mon-hum-neu"])):
        brief = {"encoder": "cells", "update_steps": 1, "batch_size": 2, "eval_every": 0}
        undercroft.train("bc", character=character, out=tmp_path / out, **brief)
    spec = RunFolder(tmp_path / "both").read_spec()
    assert (spec.tasks, spec.dataset["steps"]) == (["mon-hum-neu", "val-dwa-law"], 540)
    assert (hub.starts, here()) == ([0], {"mon-hum-neu", "val-dwa-law"})
    assert (monk.read_bytes(), monk.stat().st_mtime_ns) == before
    assert list(monk.parent.iterdir()) == [monk]


def test_a_broken_transfer_goes_on_from_where_it_was(hub):
    hub.faults += ["cut", "busy", "no ranges"]
    assert_downloads_whole()
    assert hub.starts == [0, len(hub.files[VALKYRIE]) // 2, 0]


def test_a_transfer_that_keeps_failing_is_not_complete_and_resumes_later(hub):
    hub.faults += ["cut", *["busy"] * 6]
    with pytest.raises(UndercroftError, match=r"broke off.*503"):
        undercroft.download_data("val-dwa-law")
    assert here() == set()
    assert_downloads_whole()
    assert hub.starts[-1] == len(hub.files[VALKYRIE]) // 2


def test_a_damaged_file_is_thrown_away(hub):
    hub.faults += ["corrupt"]
    with pytest.raises(UndercroftError, match="fails the Hub's checksum"):
        undercroft.download_data("val-dwa-law")
    assert_downloads_whole()
    assert hub.starts == [0, 0]


def test_after_a_kill_two_processes_share_one_resumed_download(hub, cache):
    command = [*COMMAND, "data", "download", "val-dwa-law"]
    hub.faults += ["stall"]
    with subprocess.Popen(command) as killed:
        while not any(path.stat().st_size for path in cache.rglob("*.partial")):
            assert killed.poll() is None
            time.sleep(0.01)
        killed.kill()
    assert here() == set()
    together = [subprocess.Popen(command) for _ in range(2)]
    assert [process.wait() for process in together] == [0, 0]
    assert_downloads_whole()
    assert len(hub.starts) == 2
    assert hub.starts[1] > 0


def test_a_file_that_the_hub_lacks(hub):
    with pytest.raises(UndercroftError, match="answered 404"):
        undercroft.download_data("wiz-elf-cha")


def test_with_no_network_the_error_shows_the_other_ways(tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(UndercroftError, match=r"no network.*--data PATH.*undercroft record"):
            undercroft.train("bc", character="val-dwa-law", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()

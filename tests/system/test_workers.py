import os
import subprocess
import sys
import time
from functools import partial

import psutil

from undercroft.system.workers import WorkerDiedError, run_jobs


def test_a_job_that_kills_its_worker_does_not_stop_the_rest():
    results = dict(run_jobs([partial(pow, 2, 3), partial(os._exit, 7), partial(pow, 3, 2)], workers=1))
    assert (results[0], results[2], str(results[1])) == (8, 9, "exit status 7")
    assert isinstance(results[1], WorkerDiedError)


def test_workers_and_their_folders_go_when_their_parent_is_killed(tmp_path):
    script = """
import functools, os, time
from undercroft.system.workers import run_jobs
for _, pid in run_jobs([os.getpid, functools.partial(time.sleep, 600)], workers=1):
    print(pid, flush=True)
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        assert len(list(tmp_path.iterdir())) == 1
        parent.kill()

    def alive():
        try:
            return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 60
    while alive() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not alive()
    assert list(tmp_path.iterdir()) == []


def test_a_job_is_tried_again_when_its_worker_is_killed(tmp_path):
    once = f"""
import os, pathlib
marker = pathlib.Path({str(tmp_path / "tried")!r})
if not marker.exists():
    marker.touch()
    os.kill(os.getpid(), 9)
"""
    assert dict(run_jobs([partial(exec, once, {})], workers=1)) == {0: None}

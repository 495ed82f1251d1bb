"""Worker processes that are forked from a server which has imported torch already.

A fresh interpreter takes seconds, and the tests start hundreds. These are real processes that run the same code,
with the environment, folder and files that a fresh one would have. The fixture `fresh_workers` turns this off.
"""

import fcntl
import multiprocessing
import os
import subprocess
import sys
import tempfile
from multiprocessing import reduction

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [
        "__main__",
        __name__,
        "nle.nethack",
        "onnx",
        "torch.onnx._internal.torchscript_exporter.utils",
        "undercroft.training.train",
        "undercroft.minecraft.game",
        "toy_game",
    ]
)


class _Descriptor:
    """It arrives in the child as a copy."""

    def __init__(self, number):
        self.number = number

    def __reduce__(self):
        return _detached, (reduction.DupFd(self.number),)


def _detached(duplicate):
    return duplicate.detach()


def _run(code, descriptors, environment, folder):
    os.setpgid(0, 0)
    spare = {number: fcntl.fcntl(copy, fcntl.F_DUPFD, 512) for number, copy in descriptors.items()}
    for copy in descriptors.values():
        os.close(copy)
    for number, copy in spare.items():
        os.dup2(copy, number)
        os.close(copy)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = environment["PYTHONPATH"].split(os.pathsep)
    tempfile.tempdir = None
    exec(code, {})


class Popen:
    """As much of `subprocess.Popen` as a `Worker` uses."""

    def __init__(self, command, *, pass_fds, env, stdin, stdout, stderr, process_group):
        theirs, self._stdin = os.pipe()
        numbers = {0: theirs, 1: stdout, 2: stderr or 2} | {number: number for number in pass_fds}
        descriptors = {
            n: _Descriptor(os.dup(f if isinstance(f, int) else f.fileno())) for n, f in numbers.items()
        }
        self._process = _SERVER.Process(target=_run, args=(command[-1], descriptors, env, os.getcwd()))
        self._process.start()
        self.pid = self._process.pid
        self.returncode = None
        for number in (theirs, *(descriptor.number for descriptor in descriptors.values())):
            os.close(number)

    def terminate(self):
        self._process.terminate()

    def wait(self):
        self._process.join()
        self.returncode = self._process.exitcode
        return self.returncode

    def communicate(self):
        self._process.kill()  # it may not have had its own group yet
        if self._stdin is not None:
            os.close(self._stdin)
            self._stdin = None
        self.wait()


PIPE = subprocess.PIPE

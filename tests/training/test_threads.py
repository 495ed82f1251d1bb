import os
import subprocess
import sys

import pytest
import torch

from undercroft.training import process_group

# torchrun sets the variable in its own process, as this does, and then starts each of the others.
LAUNCHER = """
import os, subprocess, sys
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.update(TORCHELASTIC_RUN_ID="none", WORLD_SIZE="1", LOCAL_WORLD_SIZE="2")
subprocess.run([sys.executable, "-c", sys.argv[1]], check=True)
"""
ON_EIGHT_CORES = """
import torch
from undercroft.training import process_group
process_group.usable_cores = lambda **kind: 8
with process_group.process_group("cpu"):
    print(torch.get_num_threads())
"""


@pytest.mark.parametrize(("chosen", "threads"), [({}, 4), ({"OMP_NUM_THREADS": "1"}, 1)])
def test_torchruns_processes_share_the_cores_unless_the_user_chose(chosen, threads):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    command = [sys.executable, "-c", LAUNCHER, ON_EIGHT_CORES]
    assert int(subprocess.check_output(command, env=environment | chosen)) == threads


def test_training_keeps_to_a_containers_quota_and_leaves_the_callers_threads_as_they_were(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(process_group, "usable_cores", lambda: 2)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with process_group.process_group("cpu"):
            during = torch.get_num_threads()
        assert (during, torch.get_num_threads()) == (2, 3)
    finally:
        torch.set_num_threads(before)

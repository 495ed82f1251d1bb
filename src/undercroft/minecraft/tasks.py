"""MineRL's three tasks, and the sandbox, which is a task of its own so that no score of it is taken for theirs."""

import re
from typing import NamedTuple

from undercroft.errors import unknown

SANDBOX = "sandbox"
TREECHOP_LOGS = 64


class Task(NamedTuple):
    env_id: str
    max_steps: int
    goal: str
    """What a won game ends with."""
    download_gigabytes: float | None = None


TASKS = {
    "obtain-diamond": Task("MineRLObtainDiamond-v0", 18_000, "diamond", 3.65),
    "obtain-iron-pickaxe": Task("MineRLObtainIronPickaxe-v0", 6_000, "iron_pickaxe", 2.8),
    "treechop": Task("MineRLTreechop-v0", 8_000, "64_logs", 1.5),
    SANDBOX: Task("MineRLObtainDiamond-v0", 18_000, "diamond"),
}


def task_name(name: str) -> str:
    """`MineRLObtainDiamond-v0`, `ObtainDiamond` and `obtain_diamond` are all `obtain-diamond`."""
    letters = re.sub(r"^minerl|-v0$|[-_ ]", "", name.strip().lower())
    for task in TASKS:
        if letters == task.replace("-", ""):
            return task
    raise unknown("Minecraft task", name, TASKS)

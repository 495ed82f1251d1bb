"""The real game, through MineRL 0.4.4 in another interpreter."""

import base64
import json
import os
import select
import subprocess
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import psutil

from undercroft.errors import UndercroftError, require
from undercroft.game import GameInterruptedError
from undercroft.minecraft import spaces
from undercroft.minecraft.crafting import REWARDS
from undercroft.minecraft.names import POV_SHAPE
from undercroft.minecraft.tasks import SANDBOX, TASKS, TREECHOP_LOGS, task_name
from undercroft.system.files import StrPath

_ANSWER_SECONDS = 900
"""Minecraft takes minutes to start, and MineRL waits four before it gives up on a step."""
_EXIT_SECONDS = 30


class _Link:
    def __init__(self, python: StrPath) -> None:
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        self._requests, self._replies = os.fdopen(requests, "wb", buffering=0), os.fdopen(replies, "rb")
        theirs = (their_requests, their_replies)
        try:
            self._process = subprocess.Popen(
                [os.path.expanduser(python), Path(__file__).with_name("worker.py"), *map(str, theirs)],
                pass_fds=theirs,
                # Our packages, and our NumPy above all, must not reach that interpreter.
                env={
                    name: value
                    for name, value in os.environ.items()
                    if name not in ("PYTHONPATH", "PYTHONHOME")
                },
                stdin=subprocess.DEVNULL,
                stdout=2,  # MineRL prints, and standard output may be reserved for JSON
            )
        except OSError as error:
            self._requests.close()
            self._replies.close()
            raise UndercroftError(
                f"{python} cannot be run ({error.strerror}). Name MineRL's Python."
            ) from error
        finally:
            for descriptor in theirs:
                os.close(descriptor)

    def call(self, method: str, **arguments: Any) -> dict[str, Any]:
        with suppress(BrokenPipeError):  # the read below reports it
            self._requests.write(json.dumps([method, arguments]).encode() + b"\n")
        if not select.select([self._replies], [], [], _ANSWER_SECONDS)[0]:
            raise GameInterruptedError(f"MineRL gave no answer in {_ANSWER_SECONDS} seconds.")
        if not (line := self._replies.readline()).endswith(b"\n"):
            raise GameInterruptedError("MineRL's process ended.")
        if "error" in (reply := json.loads(line)):
            raise GameInterruptedError(reply["error"])
        return reply

    def close(self) -> None:
        """The worker stops Minecraft when its requests end. Whatever outlives that is killed."""
        family: list[Any] = [self._process]
        with suppress(psutil.Error):
            family += psutil.Process(self._process.pid).children(recursive=True)
        self._requests.close()
        self._replies.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()


def minerl_version(python: StrPath) -> str:
    with closing(_Link(python)) as link:
        try:
            version = link.call("describe")["version"]
        except GameInterruptedError as error:
            raise UndercroftError(
                f"{python} cannot load MineRL ({error}). Install minerl 0.4.4 there."
            ) from error
    require(not version or version.startswith("0.4."), f"{python} has MineRL {version}, and 0.4.4 is needed.")
    return version or "of unknown version"


class MineRLEnv(gymnasium.Env[dict[str, Any], Mapping[str, Any]]):
    """A MineRL task with gymnasium's interface. It has not been run against the live game.

    A lost connection raises `GameInterruptedError`: close this environment, and play the game in a new one.

    Args:
        python: The interpreter in which MineRL 0.4.4 is installed, or a script that starts it.
    """

    def __init__(
        self, python: StrPath, task: str = "obtain-diamond", *, max_episode_steps: int | None = None
    ) -> None:
        require(task_name(task) != SANDBOX, "The sandbox is not a task of MineRL's. Use SandboxEnv.")
        self._task = TASKS[task_name(task)]
        self._max_steps = min(max_episode_steps or self._task.max_steps, self._task.max_steps)
        self.observation_space, self.action_space = spaces.observation_space(), spaces.action_space()
        if task_name(task) == "treechop":
            self.observation_space = gymnasium.spaces.Dict(pov=spaces.observation_space()["pov"])
        self._link = _Link(python)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        self._tick, self._score = 0, 0.0
        return _unpacked(self._link.call("reset", env_id=self._task.env_id, seed=seed)["observation"]), {}

    def step(self, action: Mapping[str, Any]) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        sent = {key: np.asarray(value).tolist() for key, value in spaces.whole_action(action).items()}
        reply = self._link.call("step", action=sent)
        self._tick, self._score = self._tick + 1, self._score + reply["reward"]
        goal = self._task.goal
        won = reply["reward"] >= REWARDS[goal] if goal in REWARDS else self._score >= TREECHOP_LOGS
        cut = not won and self._tick >= self._max_steps
        # MineRL does not say why a game ended, and a diamond's reward can come too late to show.
        end = goal if won else "step_limit" if cut else "ended" if reply["done"] else None
        info = {"end": end} if end else {}
        return _unpacked(reply["observation"]), reply["reward"], bool(end) and not cut, cut, info

    def close(self) -> None:
        self._link.close()


def _unpacked(observation: dict[str, Any]) -> dict[str, Any]:
    def arrays(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: arrays(item) for key, item in value.items()}
        return value if isinstance(value, str) else np.array(value, np.int32)

    pov = np.frombuffer(bytearray(base64.b64decode(observation.pop("pov"))), np.uint8).reshape(POV_SHAPE)
    return arrays(observation) | {"pov": pov}

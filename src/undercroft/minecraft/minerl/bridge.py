"""The real game, through MineRL 0.4.4 in another interpreter."""

import base64
import json
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import psutil

from undercroft.errors import UndercroftError, require
from undercroft.game import GameInterruptedError
from undercroft.game.base import StepInfo
from undercroft.minecraft import spaces
from undercroft.minecraft.rules import POV_SHAPE, REWARDS, SANDBOX, TASKS, TREECHOP_LOGS, task_name
from undercroft.system.files import StrPath

_ANSWER_SECONDS = 900
"""Minecraft takes minutes to start, and MineRL waits four before it gives up on a step."""
_EXIT_SECONDS = 30
_POLL_SECONDS = 0.05


class _Link:
    """The worker, and two named pipes to it. A script such as xvfb-run may close any descriptor that it is given."""

    def __init__(self, python: StrPath) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="undercroft-minerl-")
        pipes = [os.path.join(self._folder.name, name) for name in ("requests", "replies")]
        for pipe in pipes:
            os.mkfifo(pipe)
        # Opened both ways, a pipe does not wait for its other end.
        self._requests, self._replies = (open(pipe, "r+b", buffering=0) for pipe in pipes)  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [os.path.expanduser(python), Path(__file__).with_name("worker.py"), *pipes],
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
            self._close_pipes()
            raise UndercroftError(
                f"{python} cannot be run ({error.strerror}). Name MineRL's Python."
            ) from error

    def call(self, method: str, **arguments: Any) -> dict[str, Any]:
        self._requests.write(json.dumps([method, arguments]).encode() + b"\n")
        line, deadline = b"", time.monotonic() + _ANSWER_SECONDS
        while not line.endswith(b"\n"):
            if select.select([self._replies], [], [], _POLL_SECONDS)[0]:
                line += self._replies.read(1 << 16)
            elif self._process.poll() is not None:
                raise GameInterruptedError("MineRL's process ended.")
            elif time.monotonic() > deadline:
                raise GameInterruptedError(f"MineRL gave no answer in {_ANSWER_SECONDS} seconds.")
        self._folder.cleanup()  # both ends are open by now, and a kill must leave nothing behind
        if "error" in (reply := json.loads(line)):
            raise GameInterruptedError(reply["error"])
        return reply

    def close(self) -> None:
        """The worker stops Minecraft when its requests end. Whatever outlives that is killed."""
        family: list[Any] = [self._process]
        with suppress(psutil.Error):
            family += psutil.Process(self._process.pid).children(recursive=True)
        self._close_pipes()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()

    def _close_pipes(self) -> None:
        self._requests.close()
        self._replies.close()
        self._folder.cleanup()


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

    A lost connection raises `GameInterruptedError`: the game has no score, and the next `reset` starts Minecraft again.

    Args:
        python: The interpreter in which MineRL 0.4.4 is installed, or a script that starts it.
    """

    def __init__(
        self, python: StrPath, task: str = "obtain-diamond", *, max_episode_steps: int | None = None
    ) -> None:
        require(task_name(task) != SANDBOX, "The sandbox is not a task of MineRL's. Use SandboxEnv.")
        self._task = TASKS[task_name(task)]
        self._max_steps = min(max_episode_steps or self._task.max_steps, self._task.max_steps)
        self.observation_space = spaces.observation_space(pov_only=task_name(task) == "treechop")
        self.action_space = spaces.action_space()
        self._python = python
        self._link: _Link | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        self._tick, self._score = 0, 0.0
        self._link = self._link or _Link(self._python)
        reply = self._call("reset", env_id=self._task.env_id, seed=None if seed is None else int(seed))
        return _unpacked(reply["observation"], self.observation_space), StepInfo()

    def step(self, action: Mapping[str, Any]) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        sent = {key: np.asarray(value).tolist() for key, value in spaces.whole_action(action).items()}
        reply = self._call("step", action=sent)
        self._tick, self._score = self._tick + 1, self._score + reply["reward"]
        goal = self._task.goal
        won = reply["reward"] >= REWARDS[goal] if goal in REWARDS else self._score >= TREECHOP_LOGS
        truncated = not won and self._tick >= self._max_steps
        # MineRL does not say why a game ended, and a diamond's reward can come too late to show.
        end = goal if won else "step_limit" if truncated else "ended" if reply["done"] else None
        info = StepInfo(end=end) if end else StepInfo()
        observation = _unpacked(reply["observation"], self.observation_space)
        return observation, reply["reward"], bool(end) and not truncated, truncated, info

    def close(self) -> None:
        if self._link is not None:
            self._link.close()
            self._link = None

    def _call(self, method: str, **arguments: Any) -> dict[str, Any]:
        if self._link is None:
            raise UndercroftError("No game is in progress. Call reset() first.")
        try:
            return self._link.call(method, **arguments)
        except GameInterruptedError:
            self.close()
            raise


def _unpacked(value: Any, space: Any) -> Any:
    """An observation, or a part of one, from the worker's JSON."""
    if isinstance(space, spaces.Dict):
        return {name: _unpacked(value[name], part) for name, part in space.items()}
    if space.shape == POV_SHAPE:
        return np.frombuffer(bytearray(base64.b64decode(value)), np.uint8).reshape(POV_SHAPE)
    return value if isinstance(space, spaces.Enum) else np.array(value, space.dtype)

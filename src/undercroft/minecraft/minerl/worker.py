"""Runs in MineRL's own interpreter, which may be as old as Python 3.7 and has no Undercroft.

Usage: worker.py REQUESTS REPLIES, which are named pipes. Each message is a line of JSON.
"""

from __future__ import annotations

import base64
import json
import os
import re
import sys
from pathlib import Path
from typing import Any


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def packed(observation: dict[str, Any]) -> dict[str, Any]:
    rest = plain({key: value for key, value in observation.items() if key != "pov"})
    return {**rest, "pov": base64.b64encode(observation["pov"].astype("uint8").tobytes()).decode()}


class Session:
    def __init__(self) -> None:
        self.env: Any = None

    def describe(self) -> dict[str, Any]:
        import minerl

        # By the folders beside it, since its distribution may have another name, and this Python may be old.
        found = sorted(Path(minerl.__file__).parents[1].glob("minerl*-[0-9]*-info"))
        return {"version": re.sub(r"\.(dist|egg)$", "", found[-1].name.split("-")[1]) if found else None}

    def reset(self, env_id: str, seed: int | None) -> dict[str, Any]:
        import gym
        import minerl  # noqa: F401 (it registers the environments)

        self.env = self.env or gym.make(env_id)
        if seed is not None:
            self.env.seed(seed)
        return {"observation": packed(self.env.reset())}

    def step(self, action: dict[str, Any]) -> dict[str, Any]:
        import numpy as np

        action["camera"] = np.array(action["camera"], np.float32)
        whole = {key: action.get(key, idle) for key, idle in self.env.action_space.noop().items()}
        observation, reward, done, info = self.env.step(whole)
        if "error" in info:  # the observation is then random noise
            raise ConnectionError(info["error"])
        return {"observation": packed(observation), "reward": float(reward), "done": bool(done)}


def open_pipe(path: str, flags: int) -> int:
    """Without waiting for the other end, which would be for ever if Undercroft has been killed."""
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor


def main() -> None:
    del sys.path[0]  # this folder's modules must not hide any of MineRL's
    session = Session()
    with open(sys.argv[1], opener=open_pipe) as requests, open(sys.argv[2], "w", opener=open_pipe) as replies:
        try:
            for line in requests:
                method, arguments = json.loads(line)
                try:
                    reply = getattr(session, method)(**arguments)
                except Exception as error:
                    reply = {"error": f"{type(error).__name__}: {error}"}
                print(json.dumps(reply), file=replies, flush=True)
        finally:
            if session.env is not None:
                session.env.close()


if __name__ == "__main__":
    main()

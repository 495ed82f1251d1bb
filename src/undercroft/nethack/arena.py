"""An agent as a bot of the `nethackers` arena, which is a folder whose bot.py has `make_agent()`."""

import json
import random
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nle.nethack import NLE_BL_SCORE

from undercroft.game.registry import load_game
from undercroft.nethack.fields import ACTION_OF_KEY
from undercroft.play.players import NetworkPlayer

_BOT = '''"""An Undercroft agent, for the nethackers arena. It needs the package undercroft-rl."""

from pathlib import Path

from undercroft.nethack import ArenaBot


def make_agent():
    return ArenaBot(Path(__file__).with_name({weights!r}), trust_code={trust_code})
'''
_ESCAPE, _TOGGLE_AUTOPICKUP = (int(ACTION_OF_KEY[key]) for key in b"\x1b@")


@dataclass
class _Sight:
    observation: Mapping[str, np.ndarray]
    info: Mapping[str, Any]


class ArenaBot:
    """The arena turns autopickup off, and our games have it on. So the bot presses @ before the network begins."""

    def __init__(self, policy: Path, *, trust_code: bool = False) -> None:
        self._player = NetworkPlayer.load(load_game("nethack"), run=policy, trust_code=trust_code)
        self._has_begun = False

    def reset(self, initial_observation: Mapping[str, np.ndarray]) -> None:
        if self._has_begun:
            self._player.end(0)
        self._has_begun = False

    def act(self, observation: Mapping[str, np.ndarray]) -> int:
        if self._has_begun:
            sight = _Sight(observation, {"score": int(observation["blstats"][NLE_BL_SCORE])})
            return int(self._player.step({0: sight}).actions[0])
        if observation["misc"].any():  # a --More-- or a question would swallow the key
            return _ESCAPE
        self._player.begin(0, np.random.default_rng(random.getrandbits(64)), None)  # the arena seeds `random`
        self._has_begun = True
        return _TOGGLE_AUTOPICKUP


def write_bot(weights: Path, trust_code: bool) -> None:
    """Beside an exported policy."""
    weights.with_name("bot.py").write_text(_BOT.format(weights=weights.name, trust_code=trust_code))
    manifest = {
        "schema": "nethackers.solution/v1",
        "name": "undercroft",
        "root": "undercroft",
        "parents": [],
        "influences": [],
        "entrypoint": "bot.py",
    }
    weights.with_name("nethackers.solution.json").write_text(json.dumps(manifest, indent=2) + "\n")

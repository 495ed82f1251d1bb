"""A user's own function or class as a player."""

import inspect
import pickle
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np

from undercroft.errors import UndercroftError, require
from undercroft.game import Game
from undercroft.play.players import Observation
from undercroft.system.interrupts import exits_refused
from undercroft.system.own_modules import forget_own_modules, run_file


class OwnPlayer:
    """For one game. `source` is a .py file, or the pickle of what the user gave.

    A game must be the same whichever worker plays it, and after whichever others. So the user's modules are
    run anew for each, with the global generators seeded.
    """

    def __init__(self, source: Path | bytes, game: Game, rng: np.random.Generator, env: Any) -> None:
        self._modules_before = set(sys.modules)
        self._generators_before = _generator_states()
        self._sizes = np.array(game.action_sizes).squeeze()
        seed = int(rng.integers(2**32))
        given = _load(source, seed)
        if "torch" in sys.modules.keys() - self._modules_before:  # it could not be seeded before its import
            self._forget_modules()
            given = _load(source, seed)
        with exits_refused("The policy"):
            player: Any = given() if inspect.isclass(given) else given
        self._act = getattr(player, "act", player)

    def close(self) -> None:
        self._forget_modules()
        _restore_generators(self._generators_before)

    def _forget_modules(self) -> None:
        forget_own_modules(sys.modules.keys() - self._modules_before)

    def act(self, observation: Observation) -> Any:
        copies = {name: np.array(array) for name, array in observation.items()}  # its own to write in
        with exits_refused("The policy"):
            chosen = self._act(copies)
        action = np.asarray(chosen)
        fits = action.dtype.kind in "iub" and action.shape == self._sizes.shape
        if not (fits and ((action >= 0) & (action < self._sizes)).all()):
            wanted = f"a whole number below {self._sizes}"
            if self._sizes.ndim:
                wanted = f"{len(self._sizes)} whole numbers, below {self._sizes.tolist()}"
            raise UndercroftError(f"The policy chose {chosen!r}, and an action is {wanted}.")
        return action.astype(np.int64) if action.ndim else int(action)


def _load(source: Path | bytes, seed: int) -> Any:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
    return policy_in(source) if isinstance(source, Path) else pickle.loads(source)


def _generator_states() -> tuple[Any, Any, Any]:
    """`watch` plays in the caller's own process."""
    torch = sys.modules.get("torch")
    return random.getstate(), np.random.get_state(), torch.get_rng_state() if torch else None  # noqa: NPY002


def _restore_generators(states: tuple[Any, Any, Any]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])  # noqa: NPY002
    if states[2] is not None:
        sys.modules["torch"].set_rng_state(states[2])


def can_play(policy: object) -> bool:
    if inspect.isclass(policy):
        return any("act" in vars(kind) or "__call__" in vars(kind) for kind in policy.__mro__)
    return callable(getattr(policy, "act", policy))


def policy_in(path: Path) -> Any:
    """This runs the file."""
    module = run_file(path, afresh=True)
    for name in ("policy", "act"):
        if can_play(named := getattr(module, name, None)):
            return named
    classes = [
        kind
        for kind in vars(module).values()
        if inspect.isclass(kind) and kind.__module__ == module.__name__ and hasattr(kind, "act")
    ]
    require(
        len(classes) == 1,
        f"{path} must define a function `act(observation)` or one class with that method, or set `policy`.",
    )
    return classes[0]

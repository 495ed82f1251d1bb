"""The one shape in which the driver asks for actions, and its players: networks, scripts and a user's own code."""

import inspect
import pickle
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from undercroft.data.counts import head_starts
from undercroft.data.schema import Arrays
from undercroft.errors import UndercroftError, require
from undercroft.game import Environments, Game, NativeForms, PlayerFailedError, ScriptedPlayer, Scripts
from undercroft.system.interrupts import exits_refused
from undercroft.system.own_modules import forget_own_modules, run_file

if TYPE_CHECKING:
    from undercroft.play.policy import Policy, QuickStep


Observation = Mapping[str, np.ndarray]
MakeScript = Callable[[Game, np.random.Generator, Any], ScriptedPlayer]
"""From the game, the player's own random numbers, and the environment that has just been reset."""


class Sight(Protocol):
    """What a player knows of its game now."""

    observation: Observation
    info: Mapping[str, Any]


class Decision(NamedTuple):
    actions: Mapping[int, Any]
    """By slot."""
    probabilities: np.ndarray | None = None
    """This and the next two have a row for each game in play, in the order of the slots."""
    outputs: Arrays | None = None
    """Of every head of a network."""
    inputs: Mapping[str, np.ndarray] | None = None
    """What a network's encoder was given. The next step may overwrite it."""
    failures: Mapping[int, str] | None = None
    """Why a slot has no action, and its game must be truncated."""


class Player(Protocol):
    """It keeps a state for each slot of a `Driver`."""

    def begin(self, slot: int, rng: np.random.Generator, env: Any) -> None: ...

    def follow(
        self, slot: int, observations: Sequence[Observation], actions: np.ndarray, scores: np.ndarray
    ) -> None:
        """Watch some steps of that game, whose actions were chosen earlier."""

    def step(self, sights: Mapping[int, Sight]) -> Decision: ...

    def end(self, slot: int) -> dict[str, Any]:
        """What to add to the record of the game that has just ended there."""


class Controls:
    """From a choice to what the game is sent. Actions are `[...]` with one head, and `[..., heads]` with several."""

    def __init__(self, game: Game) -> None:
        heads = game.action_heads
        self._lasts = np.array([h.repeats and option not in h.once for h in heads for option in h.options])
        self._firsts = head_starts(game.action_sizes).squeeze()
        self._allowed = np.array([option not in head.masked for head in heads for option in head.options])
        self._masks = not self._allowed.all()
        self._head = np.repeat(np.arange(len(heads)), game.action_sizes)
        self._becomes = np.where(self._allowed, np.arange(len(self._head)), self._firsts.ravel()[self._head])
        self.is_move = self._lasts & self._allowed
        """For each option, whether it is held, as a command is not."""

    def masked(self, chosen: np.ndarray) -> np.ndarray:
        return chosen * self._allowed[self._firsts + chosen] if self._masks else chosen

    def sends(self, sent: np.ndarray) -> np.ndarray:
        """`[..., options]`: whether choosing that option would give what was sent for its head."""
        by_head = (self._firsts + sent).reshape(*sent.shape[: sent.ndim - self._firsts.ndim], -1)
        return by_head[..., self._head] == self._becomes

    def log_probabilities(self, probabilities: np.ndarray, sent: np.ndarray) -> np.ndarray:
        """Of the whole action that was sent, from the `[..., options]` probabilities of the choices."""
        by_head = np.add.reduceat(probabilities * self.sends(sent), self._firsts.ravel(), -1)
        return np.log(by_head.clip(np.finfo(np.float32).tiny)).sum(-1)

    def held(self, sent: np.ndarray) -> np.ndarray:
        """What follows an action until the next choice."""
        return sent * self._lasts[self._firsts + sent.clip(0)]


class NetworkPlayer:
    """A `Policy`, playing its games in one batch."""

    def __init__(self, game: Game, policy: "Policy") -> None:
        self._policy = policy
        self._repeat = Environments.of(game).action_repeat
        self._observed = policy.observation_names
        self._generators: dict[int, np.random.Generator] = {}
        """By slot. The state has a row for each, in this order."""
        self._state = policy.initial_state(0)
        self._quick_step: QuickStep | None = None
        self._rows: list[tuple[int, str, np.ndarray]] = []

    @classmethod
    def load(
        cls, game: Game, num_envs: int = 1, random_actions: float = 0, **arguments: Any
    ) -> "NetworkPlayer":
        """By the arguments of `load_policy`."""
        from undercroft.play.policy import load_policy  # scripts play without torch

        policy = load_policy(**arguments)
        policy._random_actions = random_actions
        policy._fix_arithmetic(num_envs, weights_stay=True)
        return cls(game, policy)

    def begin(self, slot: int, rng: np.random.Generator, env: Any) -> None:
        rows = list(range(len(self._generators)))
        self._generators = dict(sorted((self._generators | {slot: rng}).items()))
        if rows:
            rows.insert(self._row(slot), 0)
            self._state = self._state.select(rows).reset([self._row(slot)])
        else:
            self._state = self._policy.initial_state()
        self.bind()

    def follow(
        self, slot: int, observations: Sequence[Observation], actions: np.ndarray, scores: np.ndarray
    ) -> None:
        policy, state, row = self._policy, self._state, self._row(slot)
        previous = np.concatenate((state.previous_actions[[row]], actions[:-1]))
        inputs = policy._read_along(state, row, self._stacked(observations), previous, scores)
        if policy.network.core.state_size:
            policy._run_along(state, row, inputs, previous)
        state.previous_actions[row] = actions[-1]

    def step(self, sights: Mapping[int, Sight]) -> Decision:
        if self._quick_step:
            for slot, name, row in self._rows:
                row[...] = sights[slot].observation[name]
            actions, probabilities, outputs, inputs = self._quick_step()
            return Decision(self._by_slot(actions), probabilities, outputs, inputs)
        ordered = [sights[slot] for slot in self._generators]
        observations = self._stacked([sight.observation for sight in ordered])
        scores = np.array([sight.info["score"] for sight in ordered]) if self._policy._from_scores else None
        actions, outputs, self._state = self._policy._step(
            observations, self._state, list(self._generators.values()), scores
        )
        return Decision(self._by_slot(actions), self._state.probabilities, outputs, self._state.inputs)

    def end(self, slot: int) -> dict[str, Any]:
        ended = self._row(slot)
        summary = self._policy._summary(self._state, ended)
        self._state = self._state.select([row for row in range(len(self._generators)) if row != ended])
        del self._generators[slot]
        self.bind()
        return summary

    # For online training, in which the weights change and a game can outlive its worker.

    def memory(self, slot: int) -> np.ndarray:
        return self._state.memory[self._row(slot)].numpy().copy()

    def restore(self, slot: int, actions: np.ndarray, memory: np.ndarray) -> None:
        """Go on as the player that took these actions would. It has followed them."""
        row = self._row(slot)
        choices = -(-len(actions) // self._repeat)
        self._generators[slot].random(choices * len(self._policy.network.action_sizes))
        self._state.waits[row] = -len(actions) % self._repeat
        self._state.memory[row].numpy()[...] = memory

    def bind(self) -> None:
        """Whenever the games in play, or the weights, have changed."""
        batch, self._quick_step = self._policy._bind(self._state, list(self._generators.values())) or (
            {},
            None,
        )
        self._rows = [
            (slot, name, array[row, ...])
            for row, slot in enumerate(self._generators)
            for name, array in batch.items()
        ]

    def _by_slot(self, actions: np.ndarray) -> dict[int, Any]:
        return dict(zip(self._generators, actions.tolist() if actions.ndim == 1 else actions, strict=True))

    def _row(self, slot: int) -> int:
        return list(self._generators).index(slot)

    def _stacked(self, seen: Sequence[Observation]) -> Arrays:
        return {name: np.array([observation[name] for observation in seen]) for name in self._observed}


class ScriptPlayer:
    """A script for each game."""

    def __init__(self, game: Game, make_script: MakeScript) -> None:
        self._game = game
        self._make_script = make_script
        self._scripts: dict[int, ScriptedPlayer] = {}

    def begin(self, slot: int, rng: np.random.Generator, env: Any) -> None:
        self._scripts[slot] = self._make_script(self._game, rng, env)

    def follow(
        self, slot: int, observations: Sequence[Observation], actions: np.ndarray, scores: np.ndarray
    ) -> None:
        if follow := getattr(self._scripts[slot], "follow", None):
            for observation, action in zip(observations, actions, strict=True):
                follow(observation, action)

    def step(self, sights: Mapping[int, Sight]) -> Decision:
        actions = {}
        failures = {}
        for slot, sight in sights.items():
            try:
                actions[slot] = self._scripts[slot].act(sight.observation)
            except PlayerFailedError as error:
                failures[slot] = str(error)
        return Decision(actions, failures=failures)

    def end(self, slot: int) -> dict[str, Any]:
        if close := getattr(self._scripts.pop(slot), "close", None):
            close()
        return {}


class RandomPlayer:
    """It has an agent's controls, with their repeats and masks."""

    def __init__(self, game: Game, rng: np.random.Generator, env: Any) -> None:
        sizes = game.action_sizes
        self._sizes = sizes[0] if len(sizes) == 1 else sizes
        self._rng = rng
        self._controls = Controls(game)
        self._repeat = Environments.of(game).action_repeat
        self._steps = 0

    def act(self, observation: Observation) -> Any:
        self._steps += 1
        if (self._steps - 1) % self._repeat:
            return self._controls.held(self._action)
        self._action: np.ndarray = self._controls.masked(self._rng.integers(self._sizes))
        return self._action


def make_demonstrator(game: Game, rng: np.random.Generator, env: Any) -> ScriptedPlayer:
    return Scripts.of(game).make_demonstrator(rng, env)


def make_teacher(game: Game, rng: np.random.Generator, env: Any) -> ScriptedPlayer:
    teacher = Scripts.of(game).teacher
    assert teacher is not None
    return teacher.make_player()


class OwnPlayer:
    """For one game. `source` is a .py file, or the pickle of what the user gave.

    A game must be the same whichever worker plays it, and after whichever others. So the user's modules are
    run anew for each, with the global generators seeded.
    """

    def __init__(self, source: Path | bytes, game: Game, rng: np.random.Generator, env: Any) -> None:
        self._modules_before = set(sys.modules)
        self._generators_before = _generator_states()
        self._sizes = np.array(game.action_sizes).squeeze()
        self._forms = NativeForms.of(game)
        seed = int(rng.integers(2**32))
        given = _load(source, seed)
        if "torch" in sys.modules.keys() - self._modules_before:  # it could not be seeded before its import
            self._forget_modules()
            given = _load(source, seed)
        with exits_refused("The policy"):
            player: Any = given() if inspect.isclass(given) else given
        self._act = getattr(player, "act", player)
        self._follow = getattr(player, "follow", None)

    def follow(self, observation: Observation, action: np.ndarray) -> None:
        if self._follow:
            native = self._forms.native_actions(np.asarray(action))[()]
            self._follow(self._forms.native_observation(observation), native)

    def close(self) -> None:
        self._forget_modules()
        _restore_generators(self._generators_before)

    def _forget_modules(self) -> None:
        forget_own_modules(sys.modules.keys() - self._modules_before)

    def act(self, observation: Observation) -> Any:
        shown = self._forms.native_observation(observation)
        with exits_refused("The policy"):
            chosen = self._act(shown)
        action = np.asarray(chosen)
        if action.dtype.kind in "iub":
            action = self._forms.stored_actions(action)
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

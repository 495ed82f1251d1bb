"""A worker of online training: it plays a rollout of its games with each set of weights that it is sent."""

import base64
import gc
import os
import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Self

import numpy as np

from undercroft.data.moments import Moment
from undercroft.data.replayer import Setup
from undercroft.data.schema import SCORES, Arrays
from undercroft.data.tape import Tape, TapedEpisode, pack_tape, unpack_tape
from undercroft.data.trajectory import Trajectory
from undercroft.errors import DamagedError, UndercroftError
from undercroft.game import Environments, Game, GameInterruptedError, OnlineTraining, Outcomes
from undercroft.play.driver import Assignment, Driver, Finished, Interrupted, LiveEpisode, RolloutSpec
from undercroft.play.players import Controls, Decision, NetworkPlayer
from undercroft.play.policy import Policy, make_policy
from undercroft.play.pool import Heartbeat
from undercroft.runs.agent import FEATURES, Code, build_agent
from undercroft.runs.documents import RunSpec

# The extras of a rollout.
IS_FRESH = "is_fresh"
ELAPSED = "elapsed"
"""By the game's clock, or 1."""
IS_LOST = "is_lost"
LOG_PROBABILITIES = "played_log_probabilities"
RASHNESS = "rashness"
"""As the game's `rashness` measures it, before the step."""
CRITIC_INPUTS = "critic_inputs"
_GAMES_IN_CACHE = 2
"""More games than this, stepped in turn, push each other out of the processor's cache."""
_SPARE_LOSSES = 3


@dataclass(frozen=True)
class Progress:
    actions: np.ndarray
    checksums: list[int]
    setup: Setup
    memory: np.ndarray
    """The core's. Unlike a reader's notes it came of earlier weights, so a replay cannot give it."""


@dataclass(frozen=True)
class GameInPlay:
    """A game between two rollouts, from which any worker can restore it."""

    assignment: Assignment
    progress: Progress | None = None
    """None if it has not begun."""

    def to_json(self) -> dict[str, Any]:
        number, task, seed, *_ = self.assignment
        if (progress := self.progress) is None:
            return {"number": number}
        facts = {"task": task, "seed": seed, "setup": progress.setup, "metadata": {}}
        taped = TapedEpisode.of(progress.actions, progress.checksums, **facts, end="cut", terminal=False)
        parts = {
            "tape": pack_tape(Tape("", "", (), [taped])),
            "memory": progress.memory.astype("<f4").tobytes(),
        }
        return {"number": number} | {name: base64.b64encode(part).decode() for name, part in parts.items()}

    @classmethod
    def from_json(cls, document: Mapping[str, Any], assignment: Assignment) -> Self:
        if "tape" not in document:
            return cls(assignment)
        try:
            taped = unpack_tape(base64.b64decode(document["tape"]), "A game's tape").episodes[0]
            actions = taped.actions()
        except DamagedError as error:
            raise ValueError(str(error)) from error
        memory = np.frombuffer(base64.b64decode(document["memory"]), "<f4").copy()
        return cls(assignment, Progress(actions, taped.checksums(), taped.setup, memory))


class GamesLostError(UndercroftError):
    """So many games, or workers, have failed in a row that training cannot go on."""


@dataclass(frozen=True)
class ActorSpec:
    game: Game
    run: RunSpec
    code: Code
    tasks: Sequence[str]
    games: int
    """In play at once, over all workers. A slot plays every so-manyth game."""
    steps: int
    """In a rollout."""
    ticks: int
    """The game's steps in one of those. It is its `action_repeat` if the agent need not see the steps between."""
    first_seed: int
    max_steps: int | None
    taped: bool
    fields: tuple[str, ...]
    """Further observations, or `scores`, for the extras."""
    on_policy: bool
    starts: Sequence[Moment] = ()
    """If there are any, the games take them in turn."""

    def assignment(self, number: int) -> Assignment:
        if self.starts:
            start = self.starts[number % len(self.starts)]
            return Assignment(number, start.task, start.seed, start, repeat=self.first_seed + number)
        return Assignment(number, self.tasks[number % len(self.tasks)], self.first_seed + number)

    def after(self, assignment: Assignment) -> Assignment:
        return self.assignment(assignment.number + self.games)


class Order(NamedTuple):
    weights: Arrays
    crashed: Collection[int]
    """The numbers of games that are not to be played."""


class Rollout(NamedTuple):
    trajectory: Trajectory[np.ndarray]
    game_steps: int
    results: list[dict[str, Any]]
    lost: list[str]
    """Why, for each game that had to be given up."""
    games: list[GameInPlay]


def serve(connection: Connection, heartbeat: Heartbeat, spec: ActorSpec, games: Sequence[GameInPlay]) -> None:
    """It answers each order with a rollout for each group of its games."""
    order = connection.recv()
    agent = build_agent(spec.run, spec.code)
    agent.network.match_gains(order.weights)
    policy = make_policy(agent)
    policy._fix_arithmetic(len(games), weights_stay=False)
    size = _GAMES_IN_CACHE if policy._frozen else len(games)
    groups = [games[start : start + size] for start in range(0, len(games), size)]
    actors = [Actor(spec, policy, group, order.crashed, heartbeat) for group in groups]
    gc.freeze()
    while True:
        for name, tensor in policy.network.state_dict().items():
            tensor.numpy()[...] = order.weights[name]
        policy._fix_arithmetic(size, weights_stay=False)
        connection.send([actor.play(order.crashed) for actor in actors])
        order = connection.recv()


class _Log:
    """A rollout as it is played."""

    def __init__(self) -> None:
        # A row for each slot at each step.
        self.before: list[tuple[int, float, float]] = []
        self.after: list[tuple[int, float, float]] = []
        self.ends: list[tuple[bool, bool, bool]] = []
        self.actions: list[Any] = []
        self.seen: dict[str, list[Any]] = defaultdict(list)
        # A batch for each step.
        self.inputs: dict[str, list[np.ndarray]] = defaultdict(list)
        self.probabilities: list[Any] = []
        self.features: list[np.ndarray] = []


class Actor:
    def __init__(
        self,
        spec: ActorSpec,
        policy: Policy,
        games: Sequence[GameInPlay],
        crashed: Collection[int],
        heartbeat: Heartbeat,
    ) -> None:
        self._spec = spec
        self._controls = Controls(spec.game)
        self._online = OnlineTraining.of(spec.game)
        self._seen = dict.fromkeys((*spec.fields, *self._online.critic_observations * spec.on_policy))
        self._clock = Outcomes.of(spec.game).clock
        self._repeat = Environments.of(spec.game).action_repeat
        self._player = NetworkPlayer(spec.game, policy)
        rules = RolloutSpec(spec.game, lambda: self._player, len(games), spec.max_steps, spec.taped)
        self._driver = Driver(rules, heartbeat)
        self._assignments = [game.assignment for game in games]
        self._results: list[dict[str, Any]] = []
        self._lost: list[str] = []
        for slot, game in enumerate(games):
            if game.progress and game.assignment.number not in crashed:
                self._restore(slot, game.progress)

    def play(self, crashed: Collection[int]) -> Rollout:
        self._player.bind()
        log = _Log()
        for _ in range(self._spec.steps):
            if len(self._driver.playing) < len(self._assignments):
                self._fill_slots(crashed)
            self._step(log)
        results, self._results = self._results, []
        lost, self._lost = self._lost, []
        games = [self._game_in(slot) for slot in range(len(self._assignments))]
        trajectory, game_steps = self._trajectory(log)
        return Rollout(trajectory, game_steps, results, lost, games)

    def _fill_slots(self, crashed: Collection[int]) -> None:
        for slot in range(len(self._assignments)):
            while slot not in self._driver.playing:
                if self._assignments[slot].number in crashed:
                    self._move_on(slot)
                else:
                    self._start(slot)

    def _start(self, slot: int) -> bool:
        """Returns whether the slot's game has begun. If not, it is given up."""
        assignment = self._assignments[slot]
        try:
            interrupted = self._driver.start(assignment, slot)
        except GameInterruptedError as error:  # its environment could not be made
            interrupted = Interrupted(assignment.number, str(error))
        if interrupted:
            self._give_up(slot, interrupted.reason)
        return not interrupted

    def _step(self, log: _Log) -> None:
        """One step of every slot. It keeps only what is at hand, and `_trajectory` works out the rest for all steps."""
        episodes = [self._driver.playing[slot] for slot in range(len(self._assignments))]
        for episode in episodes:
            log.before.append(self._counters(episode))
            for name in self._seen:
                log.seen[name].append(
                    episode.info["score"] if name == SCORES else np.array(episode.observation[name])
                )

        decision, ends = self._tick()
        assert decision.inputs is not None
        assert decision.outputs is not None
        for name, array in decision.inputs.items():
            log.inputs[name].append(array.copy())
        log.actions += decision.actions.values()
        if self._spec.on_policy:
            log.probabilities.append(decision.probabilities)
            log.features.append(decision.outputs[FEATURES])
        for _ in range(self._spec.ticks - 1):
            ends |= self._tick()[1] if self._driver.playing else set()

        for slot, episode in enumerate(episodes):
            log.after.append(self._counters(episode))
            log.ends.append(
                (slot in ends, episode.terminated, episode.info.get("end") in self._online.losing_ends)
            )

    def _counters(self, episode: LiveEpisode) -> tuple[int, float, float]:
        """Its own steps, its return and its clock."""
        return (
            episode.steps - episode.start_step,
            episode.reward_sum,
            episode.info[self._clock] if self._clock else 0,
        )

    def _tick(self) -> tuple[Decision, set[int]]:
        """Also gives the slots whose games have ended."""
        decision, ended = self._driver.step()
        ends = set()
        for game in ended:
            slot = [assignment.number for assignment in self._assignments].index(game.number)
            if isinstance(game, Finished):
                self._results.append(game.result)
                self._move_on(slot)
            else:
                self._give_up(slot, game.reason)
            ends.add(slot)
        return decision, ends

    def _trajectory(self, log: _Log) -> tuple[Trajectory[np.ndarray], int]:
        """Also gives how many steps of the games it was."""
        spec = self._spec
        shape = (len(self._assignments), spec.steps)

        def by_slot(rows: Sequence[Any]) -> np.ndarray:
            """From a row for each slot at each step in turn, to `[slots, steps, ...]`."""
            array = np.array(rows)
            return np.ascontiguousarray(array.reshape(*shape[::-1], *array.shape[1:]).swapaxes(0, 1))

        actions = by_slot(log.actions)
        steps_before = by_slot(log.before)[..., 0]
        steps, rewards, elapsed = np.moveaxis(by_slot(log.after) - by_slot(log.before), -1, 0)
        is_last, terminated, is_lost = np.moveaxis(by_slot(log.ends), -1, 0)
        seen = {name: by_slot(rows) for name, rows in log.seen.items()}
        extras = {name: seen[name] for name in spec.fields} | {IS_FRESH: np.ones(shape, bool)}
        if spec.on_policy:
            hidden = {name: seen[name] for name in self._online.critic_observations}
            for_critic = [
                np.stack(log.features, 1),
                *([self._online.critic_inputs(hidden)] if hidden else []),
            ]
            extras |= {
                CRITIC_INPUTS: np.concatenate(for_critic, -1, dtype=np.float32),
                LOG_PROBABILITIES: self._controls.log_probabilities(np.stack(log.probabilities, 1), actions),
                ELAPSED: (elapsed if self._clock else np.full(shape, spec.ticks / self._repeat)).astype(
                    np.float32
                ),
                IS_LOST: is_lost,
                RASHNESS: np.full(shape, self._online.rashness(hidden), np.float32),
            }
        chosen = steps_before % self._repeat == 0  # at the others, a choice is held
        trajectory = Trajectory(
            observations={name: np.stack(batches, 1) for name, batches in log.inputs.items()},
            actions=actions,
            previous_actions=np.full_like(actions, -1),
            rewards=rewards.astype(np.float32),
            is_first=steps_before == 0,
            is_last=is_last,
            # A losing end is the policy's own doing, so it has no future even if the game calls it a truncation.
            is_terminal=terminated | is_lost,
            weights=(chosen | (not spec.on_policy)).astype(np.float32),
            extras=extras,
        )
        return trajectory, int(steps.sum())

    def _game_in(self, slot: int) -> GameInPlay:
        assignment = self._assignments[slot]
        if (episode := self._driver.playing.get(slot)) is None:
            return GameInPlay(assignment)
        if episode.tape is None:
            return GameInPlay(self._spec.after(assignment))
        actions, checksums = episode.tape.so_far()
        return GameInPlay(
            assignment, Progress(actions, checksums, episode.tape.setup, self._player.memory(slot))
        )

    def _restore(self, slot: int, progress: Progress) -> None:
        """Play its tape again, and let the agent's reader see it."""
        if not self._start(slot):
            return
        episode = self._driver.playing[slot]
        own_actions = progress.actions[episode.start_step :]
        goes_on = self._driver.follow(slot, own_actions)
        if goes_on and episode.tape and episode.tape.so_far()[1] == progress.checksums:
            self._player.restore(slot, own_actions, progress.memory)
        else:
            self._driver.abandon(slot)
            self._give_up(slot, "its replay departs from its tape")

    def _give_up(self, slot: int, reason: str) -> None:
        if not os.path.isdir(tempfile.gettempdir()):  # then every later game would be lost too
            raise FileNotFoundError("its worker's temporary folder was removed")
        self._lost.append(reason)
        require_few_losses(self._lost, self._spec)
        self._move_on(slot)

    def _move_on(self, slot: int) -> None:
        self._assignments[slot] = self._spec.after(self._assignments[slot])


def require_few_losses(reasons: Sequence[str], spec: ActorSpec) -> None:
    """One rollout may lose every game that it began with, and a few more. Beyond that, something is broken."""
    if len(reasons) > spec.games + _SPARE_LOSSES:
        raise GamesLostError(
            f"{len(reasons)} games in a row were lost, so training cannot go on. The last: {reasons[-1]}"
        )

"""Games that can be looked at step by step, in any order."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from undercroft.data.counts import head_starts, stored_result
from undercroft.data.dataset import Dataset, checked_game, require_actions
from undercroft.data.schema import Arrays
from undercroft.errors import UndercroftError
from undercroft.game import Drawing, Game
from undercroft.game.base import action_names
from undercroft.play.driver import Assignment, Driver, Finished, RolloutSpec
from undercroft.replay.tracing import estimates
from undercroft.system.progress import printable

_PAGE_STEPS = 256
_LIKELIEST = 4


@dataclass(frozen=True)
class Frame:
    step: int
    observation: Arrays
    action: Any
    score: float | None
    """The rewards before this step."""
    end: str | None = None
    probabilities: np.ndarray | None = None
    value: float | None = None
    chance: float | None = None
    """For a recorded game, the policy's probability of the recorded action."""


class Replay(Protocol):
    game: Game
    steps: int | None
    """None while the game is still being played."""
    first_step: int
    disagreements: Sequence[int]
    """The steps of a recording, from that whose action a policy found least likely."""

    def frame(self, step: int) -> Frame:
        """That step's frame, or the last one if the game is shorter."""


class StoredGame:
    first_step = 0

    def __init__(self, dataset: Dataset, index: int, traced: Arrays | None = None) -> None:
        self._traced = traced
        self.disagreements: Sequence[int] = ()
        if traced is not None:
            self.disagreements = np.argsort(traced["action_probabilities"], kind="stable").tolist()
        self.game, self._dataset, self._index = checked_game(dataset), dataset, index
        require_actions(dataset[index]["actions"], self.game, dataset.path)
        self._episode = dataset.episodes[index]
        self._cause = _ending(stored_result(self.game, self._episode))
        self.steps: int | None = self._episode.steps
        self._scores = np.append(0, np.cumsum(dataset[index]["rewards"]))
        self._has_scores = dataset.select([index]).has_rewards
        self._page_start, self._page = -1, dict[str, np.ndarray]()
        self._illustrate = Drawing.of(self.game).illustrator(dataset, index)

    def frame(self, step: int) -> Frame:
        step = min(step, self._episode.steps - 1)
        start, place = step - step % _PAGE_STEPS, step % _PAGE_STEPS
        if start != self._page_start:
            shown = (*self.game.observations, "actions")
            self._page = self._dataset.read(self._index, start, start + _PAGE_STEPS, shown)
            self._page_start = start
        observation = {name: self._page[name][place] for name in self.game.observations}
        if self._illustrate:
            observation |= self._illustrate(step)
        end = self._cause if step == self._episode.steps - 1 else None
        score = float(self._scores[step]) if self._has_scores else None
        frame = Frame(step, observation, self._page["actions"][place], score, end)
        if self._traced is None:
            return frame
        at_step = {name: array[step] for name, array in self._traced.items()}
        chance = float(at_step["action_probabilities"])
        return replace(frame, probabilities=at_step["probabilities"], value=_value(at_step), chance=chance)


class LiveGame:
    """A policy plays as far as it is watched, exactly as it would in an evaluation with the same game seed."""

    disagreements: Sequence[int] = ()

    def __init__(self, spec: RolloutSpec, assignment: Assignment) -> None:
        self.first_step = assignment.start.step if assignment.start else 0
        self.game = spec.game
        self.steps: int | None = None
        self._names = (*self.game.observations, *Drawing.of(self.game).drawn_from)
        self._envs = Driver(spec)
        if lost := self._envs.start(assignment):
            raise UndercroftError(f"The game was lost: {lost.reason}")
        self._played: list[tuple[dict[str, tuple[bytes, np.dtype[Any], tuple[int, ...]]], Frame]] = []

    def frame(self, step: int) -> Frame:
        place = max(0, step - self.first_step)
        while self.steps is None and len(self._played) <= place:
            self._play()
        packed, frame = self._played[min(place, len(self._played) - 1)]
        observation = {
            name: np.frombuffer(zlib.decompress(data), dtype).reshape(shape)
            for name, (data, dtype, shape) in packed.items()
        }
        return replace(frame, observation=observation)

    def close(self) -> None:
        self._envs.close()

    def _play(self) -> None:
        episode = self._envs.playing[0]
        step, score = episode.steps, episode.info["score"]
        shown = {
            name: np.asarray(episode.observation[name]) for name in self._names if name in episode.observation
        }
        packed = {
            name: (zlib.compress(array.tobytes(), 1), array.dtype, array.shape)
            for name, array in shown.items()
        }
        decision, ended = self._envs.step()
        end = None
        for game in ended:
            if not isinstance(game, Finished):
                raise UndercroftError(f"The game was lost: {game.reason}")
            end = _ending(game.result)
            self.steps = step + 1
        action = np.full(len(self.game.action_heads), -1) if decision.failures else decision.actions[0]
        probabilities = None if decision.probabilities is None else decision.probabilities[0].copy()
        value = _value({name: array[0] for name, array in estimates(decision.outputs or {}).items()})
        self._played.append((packed, Frame(step, {}, action, score, end, probabilities, value)))


def _value(at_step: Mapping[str, np.ndarray]) -> float | None:
    """The network's own, or else its highest Q-value."""
    known = at_step.get("values", at_step.get("q_values"))
    return None if known is None else float(known.max())


def _ending(result: Mapping[str, Any]) -> str:
    """The cause, where that says more than the end does."""
    end, cause = (" ".join(result.get(name, "").split()) for name in ("end", "cause"))
    return printable(end if cause in ("", end.replace("_", " ")) else cause)


def captions(replay: Replay, frame: Frame) -> list[str]:
    """A line on where the game stands and, for an agent, others on what it thought."""
    heads, names = replay.game.action_heads, action_names(replay.game)
    firsts = head_starts(replay.game.action_sizes)
    chosen = zip(firsts, np.atleast_1d(frame.action).tolist(), strict=True)
    # With several heads, each one's first option is to do nothing, which goes without saying.
    idle = firsts.tolist() if len(heads) > 1 else []
    taken = [
        names[first + n] if n >= 0 else "unknown" for first, n in chosen if first + n not in idle or n < 0
    ]
    length = "" if replay.steps is None else f"/{replay.steps - 1}"
    ending = f"  end: {frame.end}" if frame.end else ""
    score = "" if frame.score is None else f"  score {frame.score:g}"
    lines = [f"step {frame.step}{length}{score}  action: {' '.join(taken) or 'none'}{ending}"]
    if frame.probabilities is not None:
        likeliest = [n for n in np.argsort(-frame.probabilities, kind="stable") if n not in idle][:_LIKELIEST]
        # Their names are long.
        likeliest = [n for n in likeliest if not idle or frame.probabilities[n] >= 0.01]
        lines.append(
            "likeliest: " + "   ".join(f"{names[n]} {frame.probabilities[n]:.0%}" for n in likeliest)
        )
    judged = [] if frame.chance is None else [f"probability of the recorded action: {frame.chance:.2%}"]
    judged += [] if frame.value is None else [f"value: {frame.value:.3g}"]
    if judged:
        lines.append("   ".join(judged))
    return lines

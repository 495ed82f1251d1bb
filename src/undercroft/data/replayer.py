"""Playing a taped game again from its seed and its actions, against its checksums."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from undercroft.data.conversion import Converted
from undercroft.data.schema import Arrays, Episode
from undercroft.data.tape import ACTION_SET, CHECK_STEPS, OBSERVE_EVERY, Checksums, TapedEpisode
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import DamagedError, UndercroftError
from undercroft.game import Environments, Field, Game
from undercroft.game.parts import showing, with_actions

SPAN_STEPS = 256

Setup = dict[str, Any]
"""What a game depends on besides its task, seed and actions, as JSON. Each replayer has its own keys."""


class Span(NamedTuple):
    arrays: Arrays
    """Some steps of the fields that were asked for. The next span may overwrite them."""
    final_observation: Arrays | None = None
    """Only the last span can have one."""


class Replayer:
    """This one suits any game that its seed fixes. `make_env` takes a task and a limit of steps."""

    def __init__(self, make_env: Callable[[str, int | None], Any]) -> None:
        self._make_env = make_env

    def setup(self, task: str, seed: int, max_steps: int | None) -> Setup:
        """That of a game that is played now."""
        return {"max_steps": max_steps}

    def possible_setups(self, task: str, seed: int, episode: Episode) -> list[Setup]:
        """Those that a stored game may have had, likeliest first."""
        return [self.setup(task, seed, None), self.setup(task, seed, episode.steps)]

    def live_setup(self, setup: Setup) -> Setup:
        """What a game must keep of a taped one's setup, to be played on from one of its steps."""
        return {}

    def make_env(self, task: str, setup: Setup, max_steps: int | None) -> Any:
        return self._make_env(task, max_steps)

    def reset_options(self, setup: Setup) -> dict[str, Any] | None:
        return None

    def replay(
        self, task: str, seed: int, setup: Setup, actions: np.ndarray, fields: Sequence[Field]
    ) -> Iterator[Span]:
        """A step for each action, or fewer if the game ends sooner. `dones` is left to the caller."""
        max_steps = setup.get("max_steps")
        if max_steps is not None and not (type(max_steps) is int and max_steps > 0):
            raise DamagedError("its limit of steps is impossible.")
        arrays = {field.name: field.empty(SPAN_STEPS) for field in fields}
        with closing(self._make_env(task, max_steps)) as env:
            observation, _ = env.reset(seed=seed)
            for number, action in enumerate(actions):
                before = observation
                observation, reward, terminated, truncated, info = env.step(action)
                step = {**before, "actions": action, "rewards": reward, **info.get("recorded", {})}
                place = number % SPAN_STEPS
                for name, array in arrays.items():
                    array[place] = step[name]
                if terminated or truncated or number == len(actions) - 1:
                    final = {name: np.asarray(observation[name]) for name in arrays if name in observation}
                    yield Span({name: array[: place + 1] for name, array in arrays.items()}, final)
                    return
                if place == SPAN_STEPS - 1:
                    yield Span(arrays)


def replayer_of(game: Game) -> Replayer:
    """It raises for a game that cannot be taped."""
    return Environments.of(game).replayer() or Replayer(game.make_env)


class DepartureError(UndercroftError):
    """A replay is not the game that was taped."""


def environment_of(game: Game) -> str:
    """The version of the game, as a tape names it. It raises if the game is not installed."""
    return str(game.env_protocol().get("environment", game.name))


def can_be_taped(game: Game) -> bool:
    try:
        replayer_of(game)
    except UndercroftError:
        return False
    return True


def checked_fields(game: Game) -> list[Field]:
    return [field for field in game.fields if field.name in (*game.observations, "rewards")]


@dataclass(frozen=True)
class Replay:
    game: Game
    episode: TapedEpisode
    name: str
    versions: str
    """A sentence on what made the tape and what plays it, which is the likely cause of a departure."""

    def encode(self, fields: Sequence[Field], encoder: EpisodeEncoder) -> Converted:
        final = None
        for span in self.spans(fields):
            encoder.extend(span.arrays)
            final = span.final_observation
        episode = self.episode
        encoded = encoder.finish(
            episode.metadata, end=episode.end, terminal=episode.terminal, final_observation=final
        )
        return encoded, []

    def verify(self) -> None:
        for _ in self.spans(self.game.fields):
            pass

    def spans(self, fields: Sequence[Field]) -> Iterator[Span]:
        try:
            yield from self._checked_spans(fields)
        except DepartureError as error:
            raise DepartureError(
                f"The replay of {self.name} departs from the tape {error}. {self.versions}"
            ) from None
        except UndercroftError as error:
            raise type(error)(f"There can be no replay of {self.name}: {error}") from error

    def _checked_spans(self, fields: Sequence[Field]) -> Iterator[Span]:
        game, episode = showing(self.game, (field.name for field in fields)), self.episode
        if (action_set := episode.setup.get(ACTION_SET)) not in (None, *Environments.of(game).action_sets):
            raise DamagedError(f"its {ACTION_SET} is not one of {game.name}'s.")
        game, actions = with_actions(game, action_set), episode.actions()
        if episode.heads != len(game.action_heads) or (actions >= game.action_sizes).any():
            raise DamagedError(f"it has actions that {game.name} does not have.")
        expected = episode.checksums()
        every = episode.setup.get(OBSERVE_EVERY, 1)
        if not (type(every) is int and 0 < every < 2**63):
            raise DamagedError(f"its {OBSERVE_EVERY} is impossible.")
        checksums = Checksums(checked_fields(game), every)
        replayed = [field for field in fields if field.name != "dones"]
        for span in replayer_of(game).replay(
            game.task(episode.task), episode.seed, episode.setup, actions, replayed
        ):
            start, met = checksums.steps, len(checksums.taken)
            checksums.extend(span.arrays)
            if checksums.steps == episode.steps:
                checksums.finish()
            for check in range(met, len(checksums.taken)):
                if checksums.taken[check] != expected[check]:
                    last = min((check + 1) * CHECK_STEPS, episode.steps) - 1
                    raise DepartureError(f"between steps {check * CHECK_STEPS:,} and {last:,}")
            dones = np.arange(start, checksums.steps) == episode.steps - 1
            yield span._replace(arrays=span.arrays | {"dones": dones})
        if checksums.steps < episode.steps:
            raise DepartureError(f"by ending at step {checksums.steps - 1:,}")

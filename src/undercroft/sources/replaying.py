"""Replaying one taped game, against its checksums."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from undercroft.data.importing import Converted
from undercroft.data.replayer import Span
from undercroft.data.schema import Field
from undercroft.data.tape import TapedEpisode
from undercroft.data.tape_checks import ACTION_SET, CHECK_STEPS, OBSERVE_EVERY, Checksums
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import DamagedError, UndercroftError
from undercroft.game import Game


class DepartureError(UndercroftError):
    """A replay is not the game that was taped."""


def environment_of(game: Game) -> str:
    """The version of the game, as a tape names it. It raises if the game is not installed."""
    return str(game.env_protocol().get("environment", game.name))


def can_be_taped(game: Game) -> bool:
    try:
        game.replayer()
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
        game, episode = self.game.showing(field.name for field in fields), self.episode
        if (action_set := episode.setup.get(ACTION_SET)) not in (None, *game.action_sets):
            raise DamagedError(f"its {ACTION_SET} is not one of {game.name}'s.")
        game, actions = game.with_actions(action_set), episode.actions()
        if episode.heads != len(game.action_heads) or (actions >= game.action_sizes).any():
            raise DamagedError(f"it has actions that {game.name} does not have.")
        expected = episode.checksums()
        every = episode.setup.get(OBSERVE_EVERY, 1)
        if not (type(every) is int and 0 < every < 2**63):
            raise DamagedError(f"its {OBSERVE_EVERY} is impossible.")
        checksums = Checksums(checked_fields(game), every)
        replayed = [field for field in fields if field.name != "dones"]
        for span in game.replayer().replay(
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

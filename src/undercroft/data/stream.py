"""An endless, seeded stream of short runs of consecutive steps, in which any place can be looked up."""

import bisect
import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Span(NamedTuple):
    episode: int
    start: int
    stop: int


class Stream:
    """The groups of episodes take turns, and so do the readers within each.

    A reader goes through one episode, `span_steps` at a time, and then takes the next of its group's, which
    are shuffled afresh for each pass.
    """

    def __init__(
        self,
        lengths: Sequence[int],
        groups: Sequence[Sequence[int]],
        readers: int,
        span_steps: int,
        seed: int,
    ) -> None:
        self._lengths, self._span_steps = lengths, span_steps
        self._groups = [
            _Rota(_passes(group, np.random.default_rng([seed, number])), readers, lengths, span_steps)
            for number, group in enumerate(groups)
        ]

    def __getitem__(self, number: int) -> Span:
        place, group = divmod(number, len(self._groups))
        episode, spans_done = self._groups[group].at(place)
        start = spans_done * self._span_steps
        return Span(episode, start, min(start + self._span_steps, self._lengths[episode]))


class _Rota:
    def __init__(
        self, episodes: Iterator[int], readers: int, lengths: Sequence[int], span_steps: int
    ) -> None:
        self._coming, self._spans = episodes, [math.ceil(length / span_steps) for length in lengths]
        self._free = [(0, reader) for reader in range(readers)]
        self._taken: list[list[tuple[int, int]]] = [[] for _ in range(readers)]

    def at(self, place: int) -> tuple[int, int]:
        """The episode being read there, and how many of its spans came before."""
        turn, reader = divmod(place, len(self._taken))
        while self._free[0][0] <= turn:
            (since, idle), episode = self._free[0], next(self._coming)
            self._taken[idle].append((since, episode))
            heapq.heapreplace(self._free, (since + self._spans[episode], idle))
        since, episode = self._taken[reader][bisect.bisect(self._taken[reader], (turn, math.inf)) - 1]
        return episode, turn - since


def _passes(episodes: Sequence[int], rng: np.random.Generator) -> Iterator[int]:
    return (episode for _ in itertools.count() for episode in rng.permutation(episodes).tolist())

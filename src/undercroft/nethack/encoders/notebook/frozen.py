"""`Notebook.forward` for play, in NumPy. It is used only if the two agree, so a change to one belongs in both."""

from typing import TYPE_CHECKING

import numpy as np

from undercroft.data.schema import Arrays
from undercroft.nethack.encoders.notebook.book import GLYPHS
from undercroft.nethack.encoders.notebook.keys import DIRECTIONS, ROLE_BITS, ROLES
from undercroft.nn.frozen import FrozenLinear, frozen_norm, rectify
from undercroft.nn.lookup import accumulate
from undercroft.system.compiling import njit

if TYPE_CHECKING:
    from undercroft.nethack.encoders.notebook.encoder import Notebook


class FrozenNotebook:
    def __init__(self, encoder: "Notebook", slots: int) -> None:
        assert encoder.reader is not None
        self._fields = encoder.reader.fields
        self._glyphs = encoder.glyphs.detach().numpy()
        self._facts = encoder.table_gain * encoder.facts.detach().numpy()
        self._thread = encoder.table_gain * encoder.thread.detach().numpy()
        self._directions = encoder.table_gain * encoder.directions.detach().numpy()
        self._names = encoder.names.detach().numpy()
        self._context = FrozenLinear(encoder.context, slots)
        self._judge = FrozenLinear(encoder.judge, slots * DIRECTIONS)
        self._verdict = FrozenLinear(encoder.verdict, slots * DIRECTIONS)
        self._mix = FrozenLinear(encoder.mix, slots)
        self._mixed_width = encoder.mix.in_features
        self._norm = frozen_norm(encoder.norm)
        self._roles = FrozenLinear(encoder.roles, slots)

    def __call__(self, features: Arrays) -> tuple[np.ndarray, np.ndarray]:
        games = len(features["facts"])
        situation = np.empty((games, self._facts.shape[1] + self._thread.shape[1]), np.float32)
        _read_situation(self._facts, self._thread, features["facts"], features["thread"], situation)
        contexts = self._context(situation)
        ways = np.zeros((games * DIRECTIONS, contexts.shape[1]), np.float32)
        _read_ways(self._directions, features["directions"], contexts, ways)
        everything = np.zeros((games, self._mixed_width), np.float32)
        _join(situation, ways, self._glyphs, features["crop"], everything)
        mixed = self._norm(self._mix(everything))
        rectify(mixed)
        judged = self._judge(ways)
        rectify(judged)
        scores = np.empty(features["keys"].shape, np.float32)
        _score_roles(features["keys"], self._roles(mixed), self._verdict(judged), scores)
        self._add_key_scores(features, scores)
        return mixed, scores

    def _add_key_scores(self, features: Arrays, scores: np.ndarray) -> None:
        _add_names(features["keys"], self._names, scores)

    def random_features(self, games: int, rng: np.random.Generator) -> Arrays:
        return {
            field.name: rng.integers(-1, GLYPHS, (games, *field.shape), np.int16) for field in self._fields
        }


@njit(cache=True, nogil=True)
def _read_situation(
    fact_table: np.ndarray, thread_table: np.ndarray, facts: np.ndarray, thread: np.ndarray, out: np.ndarray
) -> None:
    start = 0
    for table, bags in ((fact_table, facts), (thread_table, thread)):
        sums = np.zeros((len(bags), table.shape[1]), np.float32)
        accumulate(table, bags, sums, False)
        for game in range(len(bags)):
            _copy(sums[game], out[game, start:])
        start += table.shape[1]


@njit(cache=True, nogil=True)
def _read_ways(table: np.ndarray, directions: np.ndarray, contexts: np.ndarray, ways: np.ndarray) -> None:
    """`ways` is `[games * 8, width]`, and comes as zeros."""
    accumulate(table, directions.reshape(len(ways), -1), ways, False)
    for way in range(len(ways)):
        context = contexts[way // DIRECTIONS]
        for column in range(len(context)):
            ways[way, column] += context[column]
    rectify(ways)


@njit(cache=True, nogil=True, _nrt=False)
def _join(
    situation: np.ndarray, ways: np.ndarray, glyphs: np.ndarray, crop: np.ndarray, out: np.ndarray
) -> None:
    """The situation, a quarter of the sum of the ways, and the crop's glyphs. `out` comes as zeros."""
    width = ways.shape[1]
    for game in range(len(out)):
        _copy(situation[game], out[game])
        rest = out[game, situation.shape[1] :]
        for way in ways[game * DIRECTIONS : (game + 1) * DIRECTIONS]:
            for column in range(width):
                rest[column] += way[column]
        for column in range(width):
            rest[column] /= np.float32(4)
        for place, glyph in enumerate(crop[game]):
            if glyph >= 0:
                _copy(glyphs[glyph], rest[width + place * glyphs.shape[1] :])


@njit(cache=True, nogil=True, _nrt=False)
def _score_roles(codes: np.ndarray, roles: np.ndarray, verdicts: np.ndarray, scores: np.ndarray) -> None:
    for game, action in np.ndindex(codes.shape):
        role = codes[game, action] & ROLES - 1
        is_direction = role >= DIRECTIONS
        scores[game, action] = (
            verdicts[game * DIRECTIONS + role - DIRECTIONS, 0] if is_direction else roles[game, role]
        )


@njit(cache=True, nogil=True, _nrt=False)
def _add_names(codes: np.ndarray, names: np.ndarray, scores: np.ndarray) -> None:
    for game, action in np.ndindex(codes.shape):
        name = codes[game, action] >> ROLE_BITS
        if name > 0:
            scores[game, action] += names[name - 1, 0]


@njit(cache=True, nogil=True, inline="always", _nrt=False)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for place in range(len(source)):
        target[place] = source[place]

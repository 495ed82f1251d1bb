"""The network that reads the logbook's features, and its compiled form for play."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from undercroft.data.schema import Arrays
from undercroft.nethack.encoders.logbook.book import GLYPHS
from undercroft.nethack.encoders.logbook.features import (
    CHOICE_BITS,
    CHOICES,
    DIRECTION_ROWS,
    DROPPABLE,
    FACT_ROWS,
    FIRST_DIRECTION,
    ROLE_BITS,
    SIDE,
    THREAD_ROWS,
    TRIES_SHIFT,
)
from undercroft.nethack.encoders.logbook.reader import LogbookReader
from undercroft.nethack.encoders.text import TOKENS, compiled
from undercroft.nn.cpu_ops import Dense, drop_out, sum_rows
from undercroft.nn.encoder import Encoder
from undercroft.nn.frozen import copy_of, frozen_linear, frozen_norm, linear, normalize_and_rectify, rectify
from undercroft.system.compiling import njit

_FIELDS_IN = itemgetter(*(field.name for field in LogbookReader.fields))
_GLYPH_WIDTH = 4
_ROLE_MASK = (1 << ROLE_BITS) - 1
_CHOICE_MASK = (1 << CHOICE_BITS) - 1
_NAME_GAIN = 4
"""A name is seen rarely, and has to outweigh much, so its weight moves this much faster than the others."""


class Tables(NamedTuple):
    """How many rows each embedding table has."""

    facts: int
    thread: int
    directions: int
    names: int


class Logbook(Encoder):
    """One small network judges each of the eight directions, and each key is scored by what it stands for."""

    scores_actions = True
    tables = Tables(FACT_ROWS, THREAD_ROWS, DIRECTION_ROWS, TOKENS)
    table_gain = 4
    """What multiplies the rows of the bags' tables, and so how fast they learn."""
    droppable: tuple[tuple[str, slice], ...] = DROPPABLE
    """The places in each bag that dropout applies to."""

    def __init__(
        self, width: int = 256, dropout: float = 0.1, mirror: bool = True, inventory: bool = True
    ) -> None:
        super().__init__()
        self.reader = LogbookReader(mirror, inventory)
        self.width = width
        self._dropout = dropout
        facts = 3 * width // 8
        thread = direction = width // 4
        self.glyphs = nn.Parameter(0.3 * torch.randn(GLYPHS, _GLYPH_WIDTH))
        self.facts = nn.Parameter(0.05 / self.table_gain * torch.randn(self.tables.facts, facts))
        self.thread = nn.Parameter(0.05 / self.table_gain * torch.randn(self.tables.thread, thread))
        self.directions = nn.Parameter(0.1 / self.table_gain * torch.randn(self.tables.directions, direction))
        self.names = nn.Parameter(torch.zeros(self.tables.names, 1))
        self.vain_try = nn.Parameter(torch.zeros(1))
        self.context = Dense(facts + thread, direction)
        self.judge = Dense(direction, direction // 2)
        self.verdict = Dense(direction // 2, 1)
        self.mix = Dense(facts + thread + direction + SIDE * SIDE * _GLYPH_WIDTH, width)
        self.norm = nn.LayerNorm(width)
        self.roles = Dense(width, FIRST_DIRECTION)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        features = self._thinned(features) if self.training else features
        situation = self.table_gain * torch.cat(
            (sum_rows(self.facts, features["facts"]), sum_rows(self.thread, features["thread"])), -1
        )
        ways = sum_rows(self.directions, features["directions"])  # [steps, 8, width / 4]
        ways = self.context(situation)[:, None].add(ways, alpha=self.table_gain).relu_()
        crop = sum_rows(self.glyphs, features["crop"][..., None]).flatten(1)
        mixed = self.norm(self.mix(torch.cat((situation, ways.sum(1) / 4, crop), -1))).relu()
        by_role = torch.cat((self.roles(mixed), self.verdict(self.judge(ways).relu_()).squeeze(-1)), -1)
        scores = by_role.gather(1, _bits(features["keys"], 0, ROLE_BITS)) + self._key_scores(features)
        return torch.cat((drop_out(mixed, self._dropout if self.training else 0), scores), -1)

    def _key_scores(self, features: dict[str, Tensor]) -> Tensor:
        """What each key is worth besides its role: by the item that it names, and by its vain tries."""
        codes = features["keys"]  # [steps, actions]
        by_choice = functional.pad(sum_rows(self.names, features["choices"]).squeeze(-1), (1, 0))
        named = by_choice.gather(1, _bits(codes, ROLE_BITS, CHOICE_BITS).clamp(max=CHOICES))
        return _NAME_GAIN * named + self.vain_try * _bits(codes, TRIES_SHIFT)

    def _thinned(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        """Without some words and some exact looks, so that what is new is read by what it shares with the old."""
        thinned = dict(features)
        for name, places in self.droppable:
            thinned[name] = features[name].clone()
            part = thinned[name][..., places]
            part.masked_fill_(torch.rand(part.shape, device=part.device) < self._dropout, -1)
        return thinned

    def _frozen_for_play(self) -> "_FrozenLogbook":
        return _FrozenLogbook(self)


def _bits(codes: Tensor, shift: int, count: int | None = None) -> Tensor:
    """So many bits of each code, from that one up; by default, all the rest."""
    if torch.onnx.is_in_onnx_export():  # whose exporter has no bitwise operations on integers
        shifted = (codes.float() / 2**shift).floor()
        return (shifted if count is None else shifted % 2**count).long()
    return (codes >> shift if count is None else codes >> shift & (1 << count) - 1).long()


class _FrozenLogbook:
    """`Logbook.forward` in one compiled call. It is used only if the two agree, so a change to one belongs in both."""

    def __init__(self, encoder: Logbook) -> None:
        gain = encoder.table_gain
        self._tables = (
            copy_of(encoder.glyphs),
            (gain * encoder.thread.detach()).numpy(),
            (gain * encoder.facts.detach()).numpy(),
            (gain * encoder.directions.detach()).numpy(),
            (_NAME_GAIN * encoder.names.detach()).numpy(),
        )
        layers = (encoder.context, encoder.mix, encoder.roles, encoder.judge, encoder.verdict)
        self._layers = tuple(frozen_linear(layer) for layer in layers)
        self._norm = tuple(frozen_norm(encoder.norm))
        self._vain_try = encoder.vain_try.item()

    def __call__(self, features: Arrays) -> tuple[np.ndarray, np.ndarray]:
        return _forward(*_FIELDS_IN(features), self._tables, self._layers, self._norm, self._vain_try)

    def random_features(self, games: int, rng: np.random.Generator) -> Arrays:
        return {
            field.name: rng.integers(-1, GLYPHS, (games, *field.shape), np.int16)
            for field in LogbookReader.fields
        }


@njit(cache=True, nogil=True)
def _forward(
    crop: np.ndarray,
    thread: np.ndarray,
    facts: np.ndarray,
    directions: np.ndarray,
    keys: np.ndarray,
    choices: np.ndarray,
    tables: tuple[np.ndarray, ...],
    layers: tuple[np.ndarray, ...],
    norm: tuple[np.ndarray, np.ndarray, float],
    vain_try: float,
) -> tuple[np.ndarray, np.ndarray]:
    glyph_table, thread_table, fact_table, direction_table, name_table = tables
    context, mix, roles, judge, verdict = layers
    games = len(crop)
    if not games == len(thread) == len(facts) == len(directions) == len(keys) == len(choices):
        raise ValueError("Every field must have one row for each game.")
    situation_width = fact_table.shape[1] + thread_table.shape[1]
    way_width = direction_table.shape[1]

    situation = np.zeros((games, situation_width), np.float32)
    for game in range(games):
        _add_rows(fact_table, facts[game], situation[game])
        _add_rows(thread_table, thread[game], situation[game, fact_table.shape[1] :])

    contexts = linear(situation, context)
    ways = np.zeros((8 * games, way_width), np.float32)
    for way in range(8 * games):
        _add(contexts[way // 8], 1.0, ways[way])
        _add_rows(direction_table, directions[way // 8, way % 8], ways[way])
    rectify(ways)

    crop_start = situation_width + way_width
    joined = np.zeros((games, crop_start + crop.shape[1] * _GLYPH_WIDTH), np.float32)
    for game in range(games):
        _add(situation[game], 1.0, joined[game])
        for way in range(8 * game, 8 * game + 8):
            _add(ways[way], 1 / 4, joined[game, situation_width:])
        for cell in range(crop.shape[1]):
            _add_rows(
                glyph_table, crop[game, cell : cell + 1], joined[game, crop_start + cell * _GLYPH_WIDTH :]
            )
    mixed = linear(joined, mix)
    normalize_and_rectify(mixed, *norm)

    judged = linear(ways, judge)
    rectify(judged)
    verdicts = linear(judged, verdict)
    by_role = linear(mixed, roles)
    scores = np.zeros(keys.shape, np.float32)
    for game in range(games):
        for action in range(keys.shape[1]):
            code = keys[game, action]
            role = code & _ROLE_MASK
            score = (
                by_role[game, role]
                if role < FIRST_DIRECTION
                else verdicts[8 * game + role - FIRST_DIRECTION, 0]
            )
            scores[game, action] = score + vain_try * (code >> TRIES_SHIFT)
            choice = min(code >> ROLE_BITS & _CHOICE_MASK, CHOICES)
            if choice:
                _add_rows(name_table, choices[game, choice - 1], scores[game, action:])
    return mixed, scores


@compiled
def _add_rows(table: np.ndarray, bag: np.ndarray, sums: np.ndarray) -> None:
    """To the start of `sums`."""
    for token in bag:
        if token >= len(table):
            raise IndexError("an id is outside its table")
        if token >= 0:
            for column in range(table.shape[1]):
                sums[column] += table[np.uint16(token), column]


@compiled
def _add(values: np.ndarray, factor: float, sums: np.ndarray) -> None:
    """To the start of `sums`."""
    for place in range(len(values)):
        sums[place] += np.float32(factor) * values[place]

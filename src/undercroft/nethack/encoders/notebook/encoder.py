"""The network that reads the notebook."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from undercroft.nethack.encoders.notebook import keys
from undercroft.nethack.encoders.notebook.book import GLYPHS
from undercroft.nethack.encoders.notebook.describing import (
    KEYS_IN_THREAD,
    LOOKS_IN_DIRECTION,
    MONSTER_FACT,
    SIDE,
)
from undercroft.nethack.encoders.notebook.frozen import FrozenNotebook
from undercroft.nethack.encoders.notebook.reader import NotebookReader
from undercroft.nethack.encoders.tokens import TOKENS
from undercroft.nn.dropout import drop_out
from undercroft.nn.encoder import Encoder
from undercroft.nn.lookup import sum_rows

_GLYPH_WIDTH = 4


class Tables(NamedTuple):
    """How many rows each has."""

    facts: int
    thread: int
    directions: int
    names: int


class Notebook(Encoder):
    """One small network judges each of the eight directions, and each key is scored by what it stands for."""

    scores_actions = True
    tables = Tables(TOKENS, TOKENS, TOKENS, keys.NAMES)
    table_gain = 1
    """What multiplies the rows of the bags' tables, and so how fast they learn. It is a power of two."""
    droppable: tuple[tuple[str, slice], ...] = (
        ("thread", slice(KEYS_IN_THREAD, None)),
        ("facts", slice(MONSTER_FACT, MONSTER_FACT + 1)),
        ("directions", slice(LOOKS_IN_DIRECTION)),
    )
    """The places in each bag that dropout applies to."""

    def __init__(self, width: int = 256, dropout: float = 0.1, mirror: bool = True) -> None:
        super().__init__()
        self.reader, self.width, self._dropout = NotebookReader(mirror), width, dropout
        facts, thread, direction = 3 * width // 8, width // 4, width // 4
        self.glyphs = nn.Parameter(0.3 * torch.randn(GLYPHS, _GLYPH_WIDTH))
        self.facts = nn.Parameter(0.05 / self.table_gain * torch.randn(self.tables.facts, facts))
        self.thread = nn.Parameter(0.05 / self.table_gain * torch.randn(self.tables.thread, thread))
        self.directions = nn.Parameter(0.1 / self.table_gain * torch.randn(self.tables.directions, direction))
        self.names = nn.Parameter(torch.zeros(self.tables.names, 1))
        self.context = nn.Linear(facts + thread, direction)
        self.judge = nn.Linear(direction, direction // 2)
        self.verdict = nn.Linear(direction // 2, 1)
        self.mix = nn.Linear(facts + thread + direction + SIDE * SIDE * _GLYPH_WIDTH, width)
        self.norm = nn.LayerNorm(width)
        self.roles = nn.Linear(width, keys.DIRECTIONS)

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
        scores = by_role.gather(1, (features["keys"] & keys.ROLES - 1).long()) + self._key_scores(features)
        return torch.cat((drop_out(mixed, self._dropout if self.training else 0), scores), -1)

    def _key_scores(self, features: dict[str, Tensor]) -> Tensor:
        """What each key is worth besides its role, `[steps, actions]`."""
        return sum_rows(self.names, (features["keys"][..., None] >> keys.ROLE_BITS) - 1).squeeze(-1)

    def _frozen_for_play(self, slots: int) -> FrozenNotebook:
        return FrozenNotebook(self, slots)

    def _thinned(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        """Without some words and some exact looks, so that what is new is read by what it shares with the old."""
        thinned = dict(features)
        for name, places in self.droppable:
            thinned[name] = features[name].clone()
            part = thinned[name][..., places]
            part.masked_fill_(torch.rand(part.shape, device=part.device) < self._dropout, -1)
        return thinned

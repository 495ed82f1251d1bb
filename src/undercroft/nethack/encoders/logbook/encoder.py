"""The network that reads the logbook. It is the notebook's, but for how it scores the keys that name items."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from undercroft.data.schema import Arrays
from undercroft.nethack.encoders.logbook import describing
from undercroft.nethack.encoders.logbook.keys import CHOICE_BITS, CHOICES, TRIES_SHIFT
from undercroft.nethack.encoders.logbook.reader import LogbookReader
from undercroft.nethack.encoders.notebook.encoder import Notebook, Tables
from undercroft.nethack.encoders.notebook.frozen import FrozenNotebook
from undercroft.nethack.encoders.notebook.keys import ROLE_BITS
from undercroft.nethack.encoders.tokens import TOKENS
from undercroft.nn.lookup import accumulate, sum_rows
from undercroft.system.compiling import njit

_CHOICE_MASK = (1 << CHOICE_BITS) - 1
_NAME_GAIN = 4
"""A name is seen rarely, and has to outweigh much, so its weight moves this much faster than the others."""


class Logbook(Notebook):
    tables = Tables(describing.FACT_ROWS, describing.THREAD_ROWS, describing.DIRECTION_ROWS, TOKENS)
    table_gain = 4
    droppable = (
        ("thread", slice(describing.KEYS_IN_THREAD, None)),
        ("facts", slice(describing.NAMED_FACTS)),
        ("directions", slice(describing.LOOKS_IN_DIRECTION)),
    )

    def __init__(
        self, width: int = 256, dropout: float = 0.1, mirror: bool = True, inventory: bool = True
    ) -> None:
        super().__init__(width, dropout, mirror)
        self.reader = LogbookReader(mirror, inventory)
        self.vain_try = nn.Parameter(torch.zeros(1))

    def _key_scores(self, features: dict[str, Tensor]) -> Tensor:
        codes = features["keys"]  # [steps, actions]
        by_choice = functional.pad(sum_rows(self.names, features["choices"]).squeeze(-1), (1, 0))
        named = by_choice.gather(1, (codes >> ROLE_BITS & _CHOICE_MASK).clamp(max=CHOICES).long())
        return _NAME_GAIN * named + self.vain_try * (codes >> TRIES_SHIFT)

    def _frozen_for_play(self, slots: int) -> FrozenNotebook:
        return _FrozenLogbook(self, slots)


class _FrozenLogbook(FrozenNotebook):
    def __init__(self, encoder: Logbook, slots: int) -> None:
        super().__init__(encoder, slots)
        self._vain_try = encoder.vain_try.detach().numpy()

    def _add_key_scores(self, features: Arrays, scores: np.ndarray) -> None:
        _add_key_scores(features["keys"], features["choices"], self._names, self._vain_try, scores)


@njit(cache=True, nogil=True)
def _add_key_scores(
    codes: np.ndarray, choices: np.ndarray, names: np.ndarray, vain_try: np.ndarray, scores: np.ndarray
) -> None:
    by_choice = np.empty((1 + CHOICES, 1), np.float32)
    for game in range(len(codes)):
        by_choice.fill(0)
        accumulate(names, choices[game], by_choice[1:], False)
        for action, code in enumerate(codes[game]):
            named = by_choice[min(code >> ROLE_BITS & _CHOICE_MASK, CHOICES), 0]
            scores[game, action] += np.float32(_NAME_GAIN) * named + vain_try[0] * np.float32(
                code >> TRIES_SHIFT
            )

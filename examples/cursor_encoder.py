"""An encoder of your own: a small convolution over the characters round the cursor, and the message's letters.

undercroft train examples/cursor_encoder.py --data games.store --out runs/cursor
undercroft train iql --encoder examples/cursor_encoder.py --data games.store --out runs/cursor-iql
"""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from undercroft.algorithms import Encoder

SIDE = 7


class CursorEncoder(Encoder):
    width = 128 + 32

    def __init__(self) -> None:
        super().__init__()
        self.characters = nn.Embedding(256, 16)
        self.map = nn.Sequential(
            nn.Conv2d(16, 32, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32 * (SIDE - 2) ** 2, 128), nn.ReLU()
        )
        self.message = nn.EmbeddingBag(256, 32)

    def prepare(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        chars = observations["tty_chars"]  # [steps, 24, 80]
        padded = np.pad(chars, ((0, 0), (SIDE // 2,) * 2, (SIDE // 2,) * 2))
        rows, columns = observations["tty_cursor"].T
        crops = sliding_window_view(padded, (SIDE, SIDE), (1, 2))[np.arange(len(chars)), rows, columns]
        return {"crops": crops, "messages": chars[:, 0]}

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        cells = self.characters(features["crops"].long()).permute(0, 3, 1, 2)  # [steps, 16, SIDE, SIDE]
        return torch.cat((self.map(cells), self.message(features["messages"].long())), -1)

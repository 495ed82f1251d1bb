"""An encoder of one screen at a time. It reads characters and colours as they are, and draws nothing."""

import torch
from torch import Tensor, nn

from undercroft.data.schema import Arrays
from undercroft.nethack.encoders.cell_inputs import CELLS, GLYPHS, read_terminals
from undercroft.nethack.encoders.tokens import TOKENS
from undercroft.nn.encoder import Encoder
from undercroft.nn.lookup import sum_rows

_GLYPH_WIDTH, _MAP_WIDTH, _TOKEN_WIDTH = 8, 256, 64
_DROPOUT = 0.1


class CellEncoder(Encoder):
    """The cells round the hero through one layer, beside bags of message words and of status values."""

    width = _MAP_WIDTH + 2 * _TOKEN_WIDTH

    def __init__(self) -> None:
        super().__init__()
        # A glyph is its character's vector plus its own, so that a rare colour starts near its kin.
        self.characters = nn.Parameter(0.5 * torch.randn(GLYPHS // 16 + 1, _GLYPH_WIDTH))
        self.glyphs = nn.Parameter(0.2 * torch.randn(GLYPHS, _GLYPH_WIDTH))
        self.tokens = nn.Parameter(0.05 * torch.randn(TOKENS, _TOKEN_WIDTH))
        self.map = nn.Sequential(
            nn.Linear(CELLS * _GLYPH_WIDTH, _MAP_WIDTH),
            nn.LayerNorm(_MAP_WIDTH),
            nn.ReLU(),
            nn.Dropout(_DROPOUT),
        )

    def prepare(self, observations: Arrays) -> Arrays:
        return read_terminals(observations)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        glyphs = self.glyphs + self.characters.repeat_interleave(16, 0)[:GLYPHS]
        cells = sum_rows(glyphs, features["cells"][..., None])  # [steps, cells, width]
        text = features["text"]
        if self.training:  # so that a message never seen is still read by the words that it shares
            text = text.masked_fill(torch.rand(text.shape, device=text.device) < _DROPOUT, -1)
        bags = [sum_rows(self.tokens, tokens) for tokens in (text, features["status"])]
        return torch.cat((self.map(cells.flatten(1)), *bags), -1)

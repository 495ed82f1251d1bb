"""Chaotic-Dwarven-GPT-5's encoder, the one in the Katakomba paper, computed without rendering.

A convolution's output at one place depends only on the window under it, and most windows of a batch repeat.
So `prepare` numbers each layer's distinct windows, starting from glyph numbers, and `forward` computes each
of them once. Outputs and gradients are those of rendering the crop and convolving it.
"""

import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn.functional import elu, linear

from undercroft.data.rows import distinct_rows
from undercroft.data.schema import Arrays
from undercroft.nethack.fields import COLUMNS
from undercroft.nethack.pictures import CELL_PIXELS, COLORS, crop_glyphs, glyph_pictures
from undercroft.nn.cpu_ops import sum_rows
from undercroft.nn.encoder import Encoder

_CONVOLUTIONS = ((3, 32, 8, 6), (32, 64, 4, 2), (64, 128, 3, 2), (128, 128, 3, 1))  # in, out, kernel, stride
# The same, in units of the layer below. The first kernel's 8 pixels touch 2 cells, and its stride is 1 cell.
_WINDOWS = ((2, 1), (4, 2), (3, 2), (3, 1))


class ChaoticDwarf(Encoder):
    width = 128 + 128 + 512
    pictures: Tensor

    def __init__(self, font: str | None = None) -> None:
        super().__init__()
        self._font = font
        self.register_buffer(
            "pictures", torch.zeros(256 * COLORS, 3, CELL_PIXELS, CELL_PIXELS, dtype=torch.uint8)
        )
        # A linear layer on 80 one-hot characters, with its weights laid out as rows to look up.
        one_hot_layer = nn.Linear(COLUMNS * 256, 128)
        self.message_rows = nn.Parameter(one_hot_layer.weight.detach().T.contiguous())
        self.message_bias = one_hot_layer.bias
        self.message = nn.Sequential(nn.ELU(), nn.Linear(128, 128), nn.ELU())
        self.status = nn.Sequential(
            *(nn.Conv1d(2, 32, 8, stride=4), nn.ELU(), nn.Conv1d(32, 64, 4), nn.ELU(), nn.Flatten()),
            *(nn.Linear(64 * 36, 128), nn.ELU(), nn.Linear(128, 128), nn.ELU()),
        )
        self.convolutions = nn.ModuleList(nn.Conv2d(*shape) for shape in _CONVOLUTIONS)
        self.screen = nn.Sequential(nn.Linear(128, 512), nn.ELU())

    def initialize(self) -> None:
        self.pictures.copy_(torch.from_numpy(glyph_pictures(self._font)))

    def prepare(self, observations: Arrays) -> Arrays:
        chars, features = observations["tty_chars"], {}
        crops = crop_glyphs(chars, observations["tty_colors"], observations["tty_cursor"])
        features["messages"], features["message_of"] = distinct_rows(chars[:, 0])
        features["statuses"], features["status_of"] = distinct_rows(chars[:, -2:].reshape(len(chars), -1))
        grid, crop_of = distinct_rows(crops)
        for layer, (side, stride) in enumerate(_WINDOWS):
            windows = sliding_window_view(grid, (side, side), (1, 2))[:, ::stride, ::stride]
            features[f"windows{layer}"], numbers = distinct_rows(windows.reshape(-1, side * side))
            grid = numbers.reshape(windows.shape[:3])
        return features | {"screen_of": grid[crop_of, 0, 0]}

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        messages = features["messages"].int()  # [distinct messages, 80]
        places = messages + 256 * torch.arange(COLUMNS, dtype=torch.int32, device=messages.device)
        distinct = {
            "message_of": self.message(sum_rows(self.message_rows, places) + self.message_bias),
            "status_of": self.status(self._status_channels(features["statuses"])),
            "screen_of": self.screen(self._convolve(features)),
        }
        return torch.cat([sum_rows(rows, features[name][:, None]) for name, rows in distinct.items()], -1)

    def _status_channels(self, statuses: Tensor) -> Tensor:
        codes = statuses.to(self.message_bias.dtype)  # [distinct statuses, 160]
        return torch.stack(((codes - 32) / 96, ((codes >= 45) & (codes <= 57)) * (codes - 47) / 10), 1)

    def _convolve(self, features: dict[str, Tensor]) -> Tensor:
        weights: list[Tensor] = list(self.convolutions.parameters())
        cells = self.pictures[features["windows0"].long()].unflatten(1, (2, 2))  # [windows, 2, 2, 3, 6, 6]
        pixels = cells.permute(0, 3, 1, 4, 2, 5).reshape(-1, 3, 12, 12)[..., :8, :8]
        signal = elu(linear(pixels.flatten(1).to(weights[0].dtype) / 255, weights[0].flatten(1), weights[1]))
        for layer in range(1, len(_WINDOWS)):
            windows = sum_rows(signal, features[f"windows{layer}"][..., None])  # [windows, places, channels]
            kernel, bias = weights[2 * layer : 2 * layer + 2]
            signal = elu(linear(windows.flatten(1), kernel.permute(0, 2, 3, 1).flatten(1), bias))
        return signal

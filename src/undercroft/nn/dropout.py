"""Dropout that draws four of its decisions at once. On the CPU torch's own is several times slower."""

import torch
from torch import Tensor
from torch.nn import functional

_DRAWS = 1 << 16


def drop_out(values: Tensor, chance: float) -> Tensor:
    if not 0 < chance < 1 or not values.is_cpu or torch.compiler.is_compiling():
        return functional.dropout(values, chance)
    bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: values.numel()].view(values.shape)
    kept = draws >= int(chance * _DRAWS) - _DRAWS // 2
    return values * kept.to(values.dtype).div_(1 - chance)

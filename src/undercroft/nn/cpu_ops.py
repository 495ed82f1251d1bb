"""Embedding bags and dropout. On the CPU, training with torch's own is several times slower."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from undercroft.system.compiling import njit

_DRAWS = 1 << 16


def drop_out(values: Tensor, chance: float) -> Tensor:
    """Dropout that makes four of its decisions from each random 64-bit number."""
    if not 0 < chance < 1 or not values.is_cpu or torch.compiler.is_compiling():
        return functional.dropout(values, chance)
    bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: values.numel()].view(values.shape)
    kept = draws >= int(chance * _DRAWS) - _DRAWS // 2
    return values * kept.to(values.dtype).div_(1 - chance)


def sum_rows(table: Tensor, ids: Tensor) -> Tensor:
    """`table[ids].sum(-2)`, leaving out negative ids. [rows, width], [..., ids a bag] -> [..., width]"""
    if torch.onnx.is_in_onnx_export():  # for ONNX, whose bags are slow
        with_zeros = torch.cat((table, torch.zeros_like(table[:1])))
        return with_zeros[ids.long().clamp(min=-1)].sum(-2)
    shape = (*ids.shape[:-1], table.shape[1])
    if not table.is_cpu or table.dtype == torch.bfloat16 or torch.compiler.is_compiling():
        return sum_rows_by_torch(table, ids.reshape(-1, ids.shape[-1])).view(shape)
    bags = np.ascontiguousarray(ids.numpy()).reshape(-1, ids.shape[-1])
    if torch.is_grad_enabled():
        return _SumRows.apply(table.contiguous(), bags).view(shape)
    return torch.from_numpy(_sums(table.detach().numpy(), bags).reshape(shape))  # play is mostly overhead


def sum_rows_by_torch(table: Tensor, bags: Tensor) -> Tensor:
    # Ids left out get no weight. They are spread over the table, or one row's gradient would be all the work.
    present, spread = bags >= 0, torch.arange(len(bags), device=bags.device)[:, None] % len(table)
    ids = torch.where(present, bags, spread)
    return functional.embedding_bag(ids, table, mode="sum", per_sample_weights=present.to(table.dtype))


class _SumRows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, bags: np.ndarray) -> Tensor:
        context.bags, context.shape = bags, table.shape
        return torch.from_numpy(_sums(table.detach().numpy(), bags))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        table = gradients[0].new_zeros(context.shape)
        accumulate(table.numpy(), context.bags, gradients[0].contiguous().numpy(), True)
        return table, None


def _sums(table: np.ndarray, bags: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(bags), table.shape[1]), table.dtype)
    accumulate(table, bags, sums, False)
    return sums


@njit(cache=True, nogil=True)
def accumulate(table: np.ndarray, bags: np.ndarray, sums: np.ndarray, into_table: bool) -> None:
    for bag in range(bags.shape[0]):
        for place in range(bags.shape[1]):
            row = bags[bag, place]
            if row >= len(table):
                raise IndexError("an id is outside its table")
            if row >= 0 and into_table:
                for column in range(table.shape[1]):
                    table[np.uint32(row), column] += sums[bag, column]
            elif row >= 0:
                for column in range(table.shape[1]):
                    sums[bag, column] += table[np.uint32(row), column]

"""Sums of table rows. On the CPU torch's own backward pass for these is several times slower."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch.nn import functional


def sum_rows(table: Tensor, ids: Tensor) -> Tensor:
    """`table[ids].sum(-2)`, leaving out negative ids. [rows, width], [..., ids a bag] -> [..., width]"""
    bags = ids.reshape(-1, ids.shape[-1])
    if table.device.type == "cpu" and table.dtype != torch.bfloat16 and not torch.compiler.is_compiling():
        sums = _SumRows.apply(table.contiguous(), bags.contiguous())
    else:
        sums = sum_rows_by_torch(table, bags)
    return sums.view(*ids.shape[:-1], table.shape[1])


def sum_rows_by_torch(table: Tensor, bags: Tensor) -> Tensor:
    weights = (bags >= 0).to(table.dtype)
    return functional.embedding_bag(bags.long().clamp(min=0), table, mode="sum", per_sample_weights=weights)


class _SumRows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, bags: Tensor) -> Tensor:
        context.bags, context.shape = bags, table.shape
        sums = table.new_zeros(len(bags), table.shape[1])
        _accumulate(table.detach().numpy(), bags.numpy(), sums.numpy(), False)
        return sums

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        table = gradients[0].new_zeros(context.shape)
        _accumulate(table.numpy(), context.bags.numpy(), gradients[0].contiguous().numpy(), True)
        return table, None


@njit(cache=True, nogil=True)
def _accumulate(table: np.ndarray, bags: np.ndarray, sums: np.ndarray, into_table: bool) -> None:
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

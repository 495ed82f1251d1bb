"""Dense layers, embedding bags and dropout. On the CPU, training with torch's own is two or more times slower."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from undercroft.system.compiling import njit

_DRAWS = 1 << 16
_FEWEST_PRODUCTS = 1 << 22
"""In a smaller layer, calling oneDNN costs more than it saves."""


class Dense(nn.Linear):
    """A linear layer. On AMD's processors torch's BLAS goes without AVX-512, and its oneDNN is twice as fast."""

    def forward(self, input: Tensor) -> Tensor:
        is_plain = not (
            torch.compiler.is_compiling()
            or torch.onnx.is_in_onnx_export()
            or torch.is_autocast_enabled("cpu")
        )
        is_large = is_plain and input.numel() * self.out_features >= _FEWEST_PRODUCTS
        if is_large and input.is_cpu and input.dtype == torch.float32 and _onednn_is_faster():
            outputs = _OneDNNLinear.apply(
                input.reshape(-1, self.in_features).contiguous(), self.weight, self.bias
            )
            return outputs.view(*input.shape[:-1], -1) if input.ndim != 2 else outputs
        return super().forward(input)


@cache
def _onednn_is_faster() -> bool:
    with suppress(OSError):
        can = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
            torch.ops.mkldnn, "_linear_pointwise"
        )
        return can and "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    return False


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        (gradient,) = gradients
        linear = (
            functional.linear if torch.is_grad_enabled() else _onednn_linear
        )  # for a gradient of the gradient
        of_inputs, of_weight, of_bias = context.needs_input_grad
        return (
            linear(gradient, weight.T) if of_inputs else None,
            linear(gradient.T, inputs.T) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )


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

"""torch's AdamW with gradient clipping, and its state as named tensors."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


class Optimizer:
    """Biases and normalisation gains have no weight decay."""

    def __init__(
        self,
        network: nn.Module,
        *,
        clip_grad_norm: float | None = None,
        weight_decay: float = 0.0,
        epsilon: float = 1e-8,
        fused: bool = False,
    ) -> None:
        self._largest_norm = clip_grad_norm
        trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
        matrices = {name: p for name, p in trained.items() if p.ndim > 1}
        others = {name: p for name, p in trained.items() if p.ndim <= 1}
        self._names = [*matrices, *others]  # as torch numbers them
        self._parameters = list(trained.values())
        groups = [
            {"params": list(matrices.values()), "weight_decay": weight_decay},
            {"params": list(others.values()), "weight_decay": 0.0},
        ]
        self._adamw = torch.optim.AdamW(groups, eps=epsilon, fused=fused or None)

    def minimise(self, loss: Tensor, learning_rate: float) -> Tensor:
        """One step. Returns the norm of the gradient, before clipping."""
        self._adamw.zero_grad()
        loss.backward()
        norm = nn.utils.get_total_norm([p.grad for p in self._parameters if p.grad is not None])
        if self._largest_norm is not None:
            nn.utils.clip_grads_with_norm_(self._parameters, self._largest_norm, norm)
        for group in self._adamw.param_groups:
            group["lr"] = learning_rate
        self._adamw.step()
        return norm

    def state_dict(self) -> dict[str, Tensor]:
        by_number = self._adamw.state_dict()["state"]
        return {
            f"{self._names[n]}/{key}": t for n, moments in by_number.items() for key, t in moments.items()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        by_number: dict[int, dict[str, Tensor]] = {}
        for path, tensor in state.items():
            name, _, key = path.rpartition("/")
            by_number.setdefault(self._names.index(name), {})[key] = tensor
        self._adamw.load_state_dict(self._adamw.state_dict() | {"state": by_number})

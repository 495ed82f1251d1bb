"""torch's AdamW with gradient clipping, and its state as named tensors."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

_BETAS = (0.9, 0.999)


class Optimizer:
    """Biases and normalisation gains have no weight decay.

    It calls the functional AdamW. The class takes a second to import its compiler, and slows a small update.
    """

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
        self._weight_decay = weight_decay
        self._epsilon = epsilon
        self._fused = fused
        self._parameters = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self._moments: dict[str, dict[str, Tensor]] = {}

    def minimise(self, loss: Tensor, learning_rate: float) -> Tensor:
        """One step. Returns the norm of the gradient, before clipping."""
        for parameter in self._parameters.values():
            parameter.grad = None
        loss.backward()
        gradients = {name: p.grad for name, p in self._parameters.items() if p.grad is not None}
        norm = nn.utils.get_total_norm(list(gradients.values()))
        if self._largest_norm is not None:
            nn.utils.clip_grads_with_norm_(self._parameters.values(), self._largest_norm, norm)
        by_decay: dict[float, dict[str, Tensor]] = {}
        for name, gradient in gradients.items():
            by_decay.setdefault(self._weight_decay * (gradient.ndim > 1), {})[name] = gradient
        for decay, group in by_decay.items():
            self._step(group, learning_rate, decay)
        return norm

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": tensor
            for name, moments in self._moments.items()
            for key, tensor in moments.items()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._moments = {}
        for path, tensor in state.items():
            name, _, key = path.rpartition("/")
            self._moments_of(name)[key].copy_(tensor)

    @torch.no_grad()
    def _step(self, gradients: Mapping[str, Tensor], learning_rate: float, weight_decay: float) -> None:
        moments = [self._moments_of(name) for name in gradients]
        parameters: list[Tensor] = [self._parameters[name] for name in gradients]
        adamw(
            parameters,
            list(gradients.values()),
            [one["exp_avg"] for one in moments],
            [one["exp_avg_sq"] for one in moments],
            [],
            [one["step"] for one in moments],
            fused=self._fused or None,
            has_complex=any(map(torch.is_complex, parameters)),
            amsgrad=False,
            beta1=_BETAS[0],
            beta2=_BETAS[1],
            lr=learning_rate,
            weight_decay=weight_decay,
            eps=self._epsilon,
            maximize=False,
        )

    def _moments_of(self, name: str) -> dict[str, Tensor]:
        if name not in self._moments:
            parameter = self._parameters[name]
            self._moments[name] = {
                "step": torch.zeros((), device=parameter.device if self._fused else "cpu"),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        return self._moments[name]

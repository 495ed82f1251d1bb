"""AdamW with gradient clipping, and its state as named tensors."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from undercroft.runs.config import TrainConfig


class Optimizer:
    """It calls torch's function, since merely making one of its optimiser classes imports its whole compiler."""

    def __init__(self, network: nn.Module, config: TrainConfig, device: torch.device) -> None:
        self._config, self._fused = config, device.type == "cpu" or "fused" in config.accelerate
        self._parameters = {name: p for name, p in network.named_parameters() if p.requires_grad}
        counting_on = device if self._fused else "cpu"  # or reading the count would wait for the GPU
        self._moments = {
            name: {
                "step": torch.zeros((), device=counting_on),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            for name, parameter in self._parameters.items()
        }

    def minimise(self, loss: Tensor, learning_rate: float) -> Tensor:
        """One step. Returns the norm of the gradient, before clipping."""
        for parameter in self._parameters.values():
            parameter.grad = None
        loss.backward()
        gradients = {name: p.grad for name, p in self._parameters.items() if p.grad is not None}
        norm = nn.utils.get_total_norm(list(gradients.values()))
        if self._config.clip_grad_norm is not None:
            nn.utils.clip_grads_with_norm_(self._parameters.values(), self._config.clip_grad_norm, norm)
        for decays in (True, False):
            names = [name for name, gradient in gradients.items() if (gradient.ndim > 1) == decays]
            moments = [self._moments[name] for name in names]
            with torch.no_grad():
                adamw(
                    [self._parameters[name] for name in names],
                    [gradients[name] for name in names],
                    [kept["exp_avg"] for kept in moments],
                    [kept["exp_avg_sq"] for kept in moments],
                    [],
                    [kept["step"] for kept in moments],
                    fused=self._fused or None,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.999,
                    lr=learning_rate,
                    weight_decay=self._config.weight_decay if decays else 0.0,
                    eps=self._config.adam_epsilon,
                    maximize=False,
                )
        return norm

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": tensor for name, kept in self._moments.items() for key, tensor in kept.items()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for key, tensor in self.state_dict().items():
            if key in state:
                tensor.copy_(state[key])

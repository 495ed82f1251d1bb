"""One update: the networks, the optimiser, and the memory carried from batch to batch."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from undercroft.algorithms import Batch
from undercroft.nn.heads import accuracy
from undercroft.runs.agent import Agent
from undercroft.training.feed import Sample

Metrics = dict[str, Tensor]
Memories = dict[str, Tensor]


class Learner:
    def __init__(self, agent: Agent, device: torch.device) -> None:
        self._config, self._algorithm, self._device = agent.config, agent.algorithm, device
        self.network = agent.network.to(device).train()
        self._parameters = {name: p for name, p in self.network.named_parameters() if p.requires_grad}
        self._optimizer = torch.optim.AdamW(
            [
                {"params": [p for p in self._parameters.values() if p.ndim > 1]},
                {"params": [p for p in self._parameters.values() if p.ndim <= 1], "weight_decay": 0.0},
            ],
            weight_decay=self._config.weight_decay,
            fused=True,
        )
        self._memories = self._blank_memories()

    def update(self, sample: Sample, learning_rate: float) -> Metrics:
        """The metrics stay on the device, so that nothing here waits for a GPU."""
        metrics, self._memories = self._losses(sample, self._memories)
        self._optimizer.zero_grad()
        metrics["loss"].backward()
        parameters = list(self._parameters.values())
        norm = torch.nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None], foreach=True)
        if self._config.clip_grad_norm is not None:
            torch.nn.utils.clip_grads_with_norm_(parameters, self._config.clip_grad_norm, norm, foreach=True)
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        self._optimizer.step()
        return metrics | {"loss": metrics["loss"].detach(), "grad_norm": norm}

    @torch.no_grad()
    def measure(self, samples: Iterable[Sample]) -> dict[str, float]:
        """The mean metrics of consecutive samples. Training goes on exactly as if this had not been called."""
        memories, measured = self._blank_memories(), []
        self.network.eval()
        with torch.random.fork_rng(devices=[self._device] if self._device.type == "cuda" else []):
            for sample in samples:
                metrics, memories = self._losses(sample, memories)
                measured.append(metrics)
        self.network.train()
        return mean_metrics(measured)

    def training_state(self) -> dict[str, Tensor]:
        """All that an exact resume needs from here, besides the weights."""
        state = {f"memory/{name}": memory for name, memory in self._memories.items()}
        for name, parameter in self._parameters.items():
            moments = self._optimizer.state.get(parameter, {})
            state |= {f"optimizer/{name}/{key}": value for key, value in moments.items()}
        state["rng/cpu"] = torch.get_rng_state()
        if self._device.type == "cuda":
            state["rng/cuda"] = torch.cuda.get_rng_state(self._device)
        return state

    def restore(self, weights: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {
                key.removeprefix(prefix): value.to(self._device, copy=True)
                for key, value in state.items()
                if key.startswith(prefix)
            }

        self.network.load_state_dict(weights)
        self._memories = under("memory/")
        for name, parameter in self._parameters.items():
            self._optimizer.state[parameter] = under(f"optimizer/{name}/")
        torch.set_rng_state(state["rng/cpu"])
        if self._device.type == "cuda" and "rng/cuda" in state:
            torch.cuda.set_rng_state(state["rng/cuda"], self._device)

    def _blank_memories(self) -> Memories:
        return {"network": self.network.initial_state(self._config.batch_size)}

    def _losses(self, sample: Sample, memories: Memories) -> tuple[Metrics, Memories]:
        inputs, steps = sample.to(self._device)
        outputs, memory = self.network(inputs, memories["network"])
        batch = Batch(outputs, steps["actions"])
        losses = self._algorithm.loss(batch)
        with torch.no_grad():
            hits = accuracy(self._algorithm.play(batch.outputs), batch.actions, self.network.action_sizes)
        weights = steps["known"] / steps["known"].sum().clamp(min=1)
        metrics = {name: (values * weights).sum() for name, values in (losses | {"accuracy": hits}).items()}
        loss = metrics.pop("loss")
        return {"loss": loss} | {n: v.detach() for n, v in metrics.items()}, {"network": memory.detach()}


def mean_metrics(measured: list[Metrics]) -> dict[str, float]:
    return {name: torch.stack([metrics[name] for metrics in measured]).mean().item() for name in measured[0]}

"""One update: the networks, the optimiser, and the memory carried from batch to batch."""

import copy
from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor

from undercroft.algorithms import Batch, Losses, TDBatch, TDConfig
from undercroft.errors import UndercroftError
from undercroft.nn.heads import accuracy
from undercroft.nn.network import Outputs
from undercroft.runs.agent import Agent
from undercroft.training.forward import Forward
from undercroft.training.optimizer import Optimizer
from undercroft.training.team import Team
from undercroft.training.transfers import Courier, Sample

Metrics = dict[str, Tensor]
Memories = dict[str, Tensor]


class Learner:
    def __init__(self, agent: Agent, team: Team, action_shares: Callable[[], Tensor] | None = None) -> None:
        self._action_shares, self._team, device = action_shares, team, team.device
        self._rows = team.rows(agent.config.batch_size)
        self._config, self._algorithm, self._device = agent.config, agent.algorithm, device
        self.network = agent.network.to(device).train()
        self._optimizer = Optimizer(self.network, self._config, device)
        exempt = set(self.network.encoder.unpenalized())
        weights = [p for p in self.network.parameters() if p.ndim > 1 and p not in exempt]
        self._penalized = weights if self._config.l2 else []
        self.target = None
        if isinstance(self._algorithm.config, TDConfig):
            # `to` packs the copied LSTM's weights for cuDNN again.
            self.target = copy.deepcopy(self.network).requires_grad_(False).to(device).eval()
        self._memories = {name: memory[self._rows] for name, memory in self._blank_memories().items()}
        overlap, on_host = "overlap" in self._config.accelerate, self.network.core.branches_on_firsts
        self.courier = Courier(device, overlap=overlap, firsts_too=not on_host)
        self._forward = Forward(self.network, self._config, self.target is not None, shared=team.size > 1)
        self._forward_target = None if self.target is None else Forward(self.target, self._config, True)

    def update(self, sample: Sample, learning_rate: float) -> Metrics:
        """The metrics stay on the device, so that nothing here waits for a GPU."""
        self._forward.begin_update()
        metrics, self._memories = self._losses(sample, self._memories)
        norm = self._optimizer.minimise(metrics["loss"], learning_rate)
        if self.target is not None:
            with torch.no_grad():
                followers, leaders = list(self.target.parameters()), list(self.network.parameters())
                torch._foreach_lerp_(followers, leaders, self._algorithm.config.tau)  # type: ignore[arg-type]
                for follower, leader in zip(self.target.buffers(), self.network.buffers(), strict=True):
                    follower.copy_(leader)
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
        """All that an exact resume needs from here, besides the weights. The whole team must ask together."""
        state = {f"memory/{name}": self._team.joined(memory) for name, memory in self._memories.items()}
        state |= {f"optimizer/{name}": tensor for name, tensor in self._optimizer.state_dict().items()}
        if self.target is not None:
            state |= {f"target/{name}": tensor for name, tensor in self.target.state_dict().items()}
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
        if self.target is not None:
            self.target.load_state_dict(under("target/"))
        self._memories = {name: memory[self._rows] for name, memory in under("memory/").items()}
        self._optimizer.load_state_dict(under("optimizer/"))
        torch.set_rng_state(state["rng/cpu"])
        if self._device.type == "cuda" and "rng/cuda" in state:
            torch.cuda.set_rng_state(state["rng/cuda"], self._device)

    def _blank_memories(self) -> Memories:
        names = ("network",) if self.target is None else ("network", "target")
        return {name: self.network.initial_state(self._config.batch_size) for name in names}

    def _losses(self, sample: Sample, memories: Memories) -> tuple[Metrics, Memories]:
        sample = self.courier.receive(sample)
        batch, memories = self._batch(sample, memories)
        losses = self._algorithm.loss(batch)
        weights = sample.steps["weights"]
        _require_per_step(losses, weights.shape)
        metrics = {"loss": (losses["loss"] * weights).sum()}
        if self._penalized:
            squares = torch.cat([weight.flatten() for weight in self._penalized]).square().sum()
            metrics["loss"] = metrics["loss"] + self._config.l2 * squares
        with torch.no_grad():
            hits = accuracy(self._algorithm.play(batch.outputs), batch.actions, self.network.action_sizes)
            logged = {
                name: (values * weights).sum() for name, values in (losses | {"accuracy": hits}).items()
            }
        return logged | metrics, {name: memory.detach() for name, memory in memories.items()}

    def _batch(self, sample: Sample, memories: Memories) -> tuple[Batch, Memories]:
        (inputs, steps), measuring = sample, not self.network.training
        outputs, memory = self._forward(inputs, memories["network"], measuring)
        if self.target is None or self._forward_target is None:
            plain = Batch(outputs, steps["actions"], self.network.heads, action_shares=self._action_shares)
            return plain, {"network": memory}
        with torch.no_grad():
            targets, target_memory = self._forward_target(inputs, memories["target"], measuring)
        batch = TDBatch(
            outputs=_now(outputs),
            actions=steps["actions"],
            heads=self.network.heads,
            next_outputs=_next(outputs),
            target_outputs=_now(targets),
            next_target_outputs=_next(targets),
            target_heads=self.target.heads,
            rewards=steps["rewards"],
            discounts=steps["discounts"],
            has_target=steps["has_target"],
            action_shares=self._action_shares,
        )
        return batch, {"network": memory, "target": target_memory}


def _now(outputs: Outputs) -> Outputs:
    return {name: tensor[:, :-1] for name, tensor in outputs.items()}


def _next(outputs: Outputs) -> Outputs:
    return {name: tensor[:, 1:].detach() for name, tensor in outputs.items()}


def _require_per_step(losses: Losses, shape: torch.Size) -> None:
    if not isinstance(losses, dict) or "loss" not in losses:
        raise UndercroftError("An algorithm's loss must return a dict with the key 'loss'.")
    for name, values in losses.items():
        if values.shape != shape:
            raise UndercroftError(
                f"The algorithm's {name!r} has shape {list(values.shape)}. It must have a value for each step, "
                f"{list(shape)}; the loop takes the mean."
            )


def mean_metrics(measured: list[Metrics]) -> dict[str, float]:
    return {name: torch.stack([metrics[name] for metrics in measured]).mean().item() for name in measured[0]}

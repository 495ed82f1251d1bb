"""One update: the networks that an algorithm needs, the optimiser, and the memory carried from batch to batch."""

import copy
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from undercroft.algorithms import Batch, Losses, TDBatch
from undercroft.config.settings import DeviceConfig
from undercroft.data.schema import Arrays
from undercroft.data.trajectory import Trajectory
from undercroft.errors import UndercroftError
from undercroft.nn.network import Inputs, Network, Outputs, accuracy
from undercroft.nn.optimizer import Optimizer
from undercroft.play.actor import IS_FRESH
from undercroft.runs.agent import Agent
from undercroft.runs.policy_file import under
from undercroft.training.data import METADATA
from undercroft.training.prefetch import DeviceTransfer
from undercroft.training.process_group import ProcessGroup

Metrics = dict[str, Tensor]
Memories = dict[str, Tensor]
"""The recurrent state of each network."""

# torch's version compares as a version, not as text.
_NO_BUFFER_SYNC: dict[str, Any] = {
    "forward_sync_buffers" if torch.__version__ >= "2.13" else "broadcast_buffers": False
}


class Snapshot:
    """The weights that the workers of online training were last given."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.refresh()

    def refresh(self) -> None:
        self.tensors = {name: t.to("cpu", copy=True) for name, t in self._network.state_dict().items()}

    def arrays(self) -> Arrays:
        return {name: tensor.numpy() for name, tensor in self.tensors.items()}


class Learner:
    def __init__(
        self, agent: Agent, group: ProcessGroup, action_shares: Callable[[], Tensor] | None = None
    ) -> None:
        config, needs, device = agent.config, agent.algorithm.needs, group.device
        self._config = config
        self._algorithm = agent.algorithm
        self._play = agent.algorithm_logits
        self._needs = needs
        self._group = group
        self._action_shares = action_shares
        self._rows = group.rows(config.batch_size)
        self.network = agent.network.to(device).train()
        fused = device.type == "cpu" or "fused" in config.accelerate
        self._optimizer = Optimizer(
            self.network,
            clip_grad_norm=config.clip_grad_norm,
            weight_decay=config.weight_decay,
            epsilon=config.adam_epsilon,
            fused=fused,
        )
        exempt = set(self.network.encoder.unpenalized())
        self._penalized = [
            p for p in self.network.parameters() if config.l2 and p.ndim > 1 and p not in exempt
        ]
        self.playing = Snapshot(self.network) if agent.spec.plays_online else None
        # An on-policy run that starts from nothing has nothing to hold on to.
        anchored = agent.spec.init_from or not agent.on_policy
        roles = [name for name in needs.copies if anchored or name != "starting"]
        # `to` packs a copied LSTM's weights for cuDNN again.
        self.copies: dict[str, Network] = {
            name: copy.deepcopy(self.network).requires_grad_(False).to(device).eval() for name in roles
        }
        if "target" in self.copies:
            self._follower = Follower(self.copies["target"], self.network)
        lookahead = agent.algorithm.lookahead
        self._forwards = {"network": Forward(self.network, config, lookahead, shared=group.size > 1)}
        self._forwards |= {name: Forward(network, config, lookahead) for name, network in self.copies.items()}
        self._memories = {name: memory[self._rows] for name, memory in self._blank_memories().items()}
        self.transfer = DeviceTransfer(
            device,
            overlap="overlap" in config.accelerate,
            firsts_too=not self.network.core.branches_on_firsts,
        )

    def update(self, trajectory: Trajectory[Tensor], learning_rate: float) -> Metrics:
        """The metrics stay on the device, so that nothing here waits for a GPU."""
        self._forwards["network"].begin_update()
        metrics, self._memories = self._losses(trajectory, self._memories)
        norm = self._optimizer.minimise(metrics["loss"], learning_rate)
        if self._needs.target_rate is not None:
            self._follower.step(self._needs.target_rate)
        return metrics | {"loss": metrics["loss"].detach(), "grad_norm": norm}

    @torch.no_grad()
    def measure(self, trajectories: Iterable[Trajectory[Tensor]]) -> dict[str, float]:
        """The mean metrics of consecutive ones. Training goes on exactly as if this had not been called."""
        memories, measured = self._blank_memories(), []
        self.network.eval()
        with self._group.generators_kept():
            for trajectory in trajectories:
                metrics, memories = self._losses(trajectory, memories)
                measured.append(metrics)
        self.network.train()
        return mean_metrics(measured)

    def training_state(self) -> dict[str, Tensor]:
        """All that an exact resume needs from here, besides the weights. The whole group must ask together."""
        state = {f"memory/{name}": self._group.joined(memory) for name, memory in self._memories.items()}
        state |= {f"optimizer/{name}": tensor for name, tensor in self._optimizer.state_dict().items()}
        for role, network in self.copies.items():
            state |= {f"{role}/{name}": tensor for name, tensor in network.state_dict().items()}
        if self.playing:
            state |= {f"playing/{name}": tensor for name, tensor in self.playing.tensors.items()}
        state["rng/cpu"] = torch.get_rng_state()
        if self._group.device.type == "cuda":
            state["rng/cuda"] = torch.cuda.get_rng_state(self._group.device)
        return state

    def restore(self, weights: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> None:
        device = self._group.device
        self.network.load_state_dict(weights)
        for role, network in self.copies.items():
            network.load_state_dict(under(f"{role}/", state))
        if self.playing:
            self.playing.tensors = under("playing/", state)
        memories = under("memory/", state)
        self._memories = {name: memory[self._rows].to(device) for name, memory in memories.items()}
        self._optimizer.load_state_dict(under("optimizer/", state))
        torch.set_rng_state(state["rng/cpu"])
        if device.type == "cuda" and "rng/cuda" in state:
            torch.cuda.set_rng_state(state["rng/cuda"], device)

    def _blank_memories(self) -> Memories:
        return {name: self.network.initial_state(self._config.batch_size) for name in self._forwards}

    def _run_networks(
        self, trajectory: Trajectory[Tensor], memories: Memories
    ) -> tuple[dict[str, Outputs], Memories]:
        inputs = Inputs(trajectory.observations, trajectory.previous_actions, trajectory.is_first)
        measuring = not torch.is_grad_enabled()
        outputs, after = {}, {}
        for name, forward in self._forwards.items():
            learns = name == "network" and not measuring
            with torch.set_grad_enabled(learns):
                outputs[name], memory = forward(inputs, memories[name], measuring)
            after[name] = memory.detach()
        return outputs, after

    def _losses(self, trajectory: Trajectory[Tensor], memories: Memories) -> tuple[Metrics, Memories]:
        trajectory = self.transfer.receive(trajectory)
        outputs, after = self._run_networks(trajectory, memories)
        batch = self.batch(trajectory, outputs)
        losses = self._algorithm.loss(batch)
        weights = trajectory.weights[:, : self._config.seq_len]
        _require_per_step(losses, weights.shape)
        loss = (losses["loss"] * weights).sum()
        if self._penalized:
            loss = loss + self._config.l2 * torch.cat([w.flatten() for w in self._penalized]).square().sum()
        with torch.no_grad():
            hits = accuracy(self._play(batch.outputs), batch.actions, self.network.action_sizes)
            others = {name: values for name, values in losses.items() if name != "loss"} | {"accuracy": hits}
            sums = (torch.stack(list(others.values())) * weights).sum((1, 2))
        return {"loss": loss, **dict(zip(others, sums.unbind(), strict=True))}, after

    def batch(self, trajectory: Trajectory[Tensor], outputs: Mapping[str, Outputs]) -> Batch:
        """What the loss is shown, from each network's outputs."""
        now = slice(self._config.seq_len)
        extras = {name: tensor[:, now] for name, tensor in trajectory.extras.items()}
        is_fresh = extras.pop(IS_FRESH, None)
        parts: dict[str, Any] = {
            "is_fresh": torch.zeros_like(trajectory.is_last[:, now]) if is_fresh is None else is_fresh,
            "actions": trajectory.actions[:, now].clamp(min=0),
            "heads": self.network.heads,
            "action_shares": self._action_shares,
            "fields": {name: t for name, t in extras.items() if not name.startswith(METADATA)},
            "metadata": {key: extras[METADATA + key] for key in self._needs.metadata},
        }
        td = self._algorithm.td_config
        targets = td_targets(trajectory, td.gamma, td.n_step) if td else None
        horizons = None if targets is None else targets.horizons
        for name, heads in outputs.items():
            prefix = "" if name == "network" else f"{name}_"
            parts[f"{prefix}outputs"] = {head: tensor[:, now] for head, tensor in heads.items()}
            if self._needs.next_step and name != "starting":
                parts[f"next_{prefix}outputs"] = {
                    head: _later(t.detach(), horizons) for head, t in heads.items()
                }
        if "target" in self.copies:
            parts["target_heads"] = self.copies["target"].heads
        if targets is None:
            return Batch(**parts)
        return TDBatch(
            **parts, rewards=targets.rewards, discounts=targets.discounts, has_target=targets.known
        )


class Targets(NamedTuple):
    """Each is `[batch, time]`."""

    rewards: Tensor
    discounts: Tensor
    known: Tensor
    horizons: Tensor | None
    """How many steps later each step bootstraps, unless that is always one."""


def td_targets(trajectory: Trajectory[Tensor], gamma: float, n_step: int) -> Targets:
    """What follows a truncated game's last step is not known, so the steps before bootstrap from that one."""
    steps = trajectory.rewards.shape[1] - n_step
    goes_on = ~trajectory.is_last
    is_known = goes_on | trajectory.is_terminal
    rewards = trajectory.rewards[:, :steps]
    reaches = goes_on[:, :steps]  # the step after those summed so far
    discounts = gamma * reaches
    horizons = torch.ones_like(reaches, dtype=torch.int64)
    for ahead in range(1, n_step):
        window = slice(ahead, ahead + steps)
        counts = reaches & is_known[:, window]
        rewards = rewards + counts * discounts * trajectory.rewards[:, window]
        reaches = counts & goes_on[:, window]
        discounts = torch.where(counts, gamma * discounts * reaches, discounts)
        horizons = counts + horizons
    return Targets(rewards, discounts, is_known[:, :steps].float(), horizons if n_step > 1 else None)


def _later(outputs: Tensor, horizons: Tensor | None) -> Tensor:
    if horizons is None:
        return outputs[:, 1:]
    rows, steps = (torch.arange(size, device=horizons.device) for size in horizons.shape)
    return outputs[rows[:, None], steps + horizons]


class Follower:
    """Moves a target network toward the trained one."""

    def __init__(self, target: Network, network: Network) -> None:
        self._targets: list[Tensor] = list(target.parameters())
        self._leaders: list[Tensor] = list(network.parameters())
        # By name, since a module may replace its buffer.
        pairs = zip(target.modules(), network.modules(), strict=True)
        self._buffers = [
            (ours, theirs, name) for ours, theirs in pairs for name, _ in theirs.named_buffers(recurse=False)
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        torch._foreach_lerp_(self._targets, self._leaders, rate)
        for ours, theirs, name in self._buffers:
            getattr(ours, name).copy_(getattr(theirs, name))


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
    """Each over those updates that have it."""
    names = dict.fromkeys(name for metrics in measured for name in metrics)
    return {name: torch.stack([m[name] for m in measured if name in m]).mean().item() for name in names}


class Forward:
    """A network's forward pass in training: shared between processes, compiled, and at lower precision, as asked."""

    def __init__(self, network: Network, config: DeviceConfig, lookahead: int, shared: bool = False) -> None:
        self._network, self._lookahead, self._low = network, lookahead, config.precision == "bf16"
        self._graphs = "graphs" in config.accelerate
        self._quick: Callable[..., tuple[Outputs, Tensor]] = network
        if shared:  # buffers are constants here, and are the same everywhere from the start
            self._quick = DistributedDataParallel(network, **_NO_BUFFER_SYNC)
        if self._graphs or "compile" in config.accelerate:
            self._quick = torch.compile(self._quick, mode="reduce-overhead" if self._graphs else None)

    def begin_update(self) -> None:
        if self._graphs:
            torch.compiler.cudagraph_mark_step_begin()

    def __call__(self, inputs: Inputs, memory: Tensor, measuring: bool) -> tuple[Outputs, Tensor]:
        """In float32. One process measures by itself, and seldom, so that uses the plain network."""
        with torch.autocast(memory.device.type, torch.bfloat16) if self._low else nullcontext():
            outputs, memory = (self._network if measuring else self._quick)(inputs, memory, self._lookahead)
        kept = memory.to(torch.float32, copy=self._graphs)  # a CUDA graph's next run overwrites its outputs
        return {name: output.float() for name, output in outputs.items()}, kept

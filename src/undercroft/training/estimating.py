"""Estimating a policy's discounted return from recorded games, by fitted Q evaluation (Le et al., 2019).

    V(s)      = the mean of Q(s, .) under pi
    target(t) = r + gamma * (V(s') + pi(a' | s') * (target(t + 1) - Q(s', a')))

Those are Tree Backup's targets (Precup et al., 2000). They follow the recording for as long as the policy would, and
need no knowledge of the recorded player.
"""

import copy
import itertools
import math
import statistics
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor, nn

from undercroft.data.importing import Characters
from undercroft.data.trajectory import Trajectory
from undercroft.errors import require
from undercroft.evaluation.results import standard_error
from undercroft.game import Environments
from undercroft.nn.device import borrowed_generator
from undercroft.nn.network import Inputs, Network, pick
from undercroft.nn.optimizer import Optimizer
from undercroft.play.policy import Policy, load_policy
from undercroft.runs.checkpoints import Which
from undercroft.system.files import StrPath
from undercroft.system.machine import keep_freed_memory
from undercroft.system.progress import ProgressBar
from undercroft.training.configure import resolve_config
from undercroft.training.data import TrainingData
from undercroft.training.learner import Follower
from undercroft.training.preparing import prepare
from undercroft.training.process_group import process_group
from undercroft.training.sources import make_source

_TARGET_RATE = 0.05
_LEARNING_RATE = 1e-3
_BATCH = {"sampler": "sequential", "batch_size": 32, "seq_len": 16, "start": "random", "jump_chance": 0.05}
_STARTS_AT_ONCE = 256


@dataclass(frozen=True)
class ValueEstimate:
    value: float
    """The policy's discounted return from the data's first states, in the game's own rewards."""
    standard_error: float | None
    """Over those states. It leaves out the error of the fit, which is usually the larger."""
    data_value: float
    """The mean discounted return of the recorded games."""
    gamma: float
    episodes: int
    updates: int


@borrowed_generator()
def estimate(
    run: StrPath,
    *,
    data: StrPath,
    update_steps: int = 2000,
    gamma: float | None = None,
    character: Characters = None,
    checkpoint: Which = None,
    greedy: bool | None = None,
    sample_temperature: float | None = None,
    seed: int = 0,
    device: str = "auto",
    trust_code: bool = False,
) -> ValueEstimate:
    """Estimate a policy's discounted return without playing. It can be trusted only for actions that the data has.

    Args:
        run: A run folder, an exported file, or `builtin:monk`.
        data: Anything that `train` takes. Truncated games count as going on.
        update_steps: For the Q function, which begins as a copy of the policy's network.
        gamma: The discount; by default, that of the game's TD algorithms.
        character: Use only the games of these tasks.
        checkpoint: As for `load_policy`, as are the next two.
        seed: For the order of the data.
    """
    way: dict[str, Any] = {
        "checkpoint": checkpoint,
        "greedy": greedy,
        "sample_temperature": sample_temperature,
    }
    policy = load_policy(run, trust_code=trust_code, **way)
    flags: dict[str, Any] = {
        "data": data,
        "init": run,
        "character": character,
        "update_steps": update_steps,
        "train_seed": seed,
    }
    flags |= _settings_for(policy) | ({} if gamma is None else {"gamma": gamma})
    config = resolve_config("cql", None, flags, may_resume=False)
    gamma = config.groups.algorithm.gamma
    with process_group(device) as group, ExitStack() as stack:
        require(group.size == 1, "An estimate is made by one process. Leave out torchrun.")
        agent, games, _, _ = prepare(config, group, stack, is_kept=False)
        assert games is not None
        returns = [
            lfilter([1], [1, -gamma], game["rewards"][::-1]) for game in games.dataset
        ]  # last step first
        everywhere = np.concatenate(returns)
        unit = math.sqrt(np.square(everywhere).mean()) or 1.0
        fit = _Fit(policy, agent.network, group.device, gamma, unit, everywhere.mean())
        fit.train(games, update_steps, seed)
        values = fit.first_values(games)
    require(bool(np.isfinite(values).all()), "The Q function diverged. Try a lower gamma.")
    of_data = statistics.fmean(game[-1] for game in returns)
    return ValueEstimate(
        statistics.fmean(values), standard_error(values), of_data, gamma, len(values), update_steps
    )


def _settings_for(policy: Policy) -> dict[str, Any]:
    """Those of a run that has the policy's network, and is given the rewards as they are."""
    agent = policy._agent
    require(
        len(agent.game.action_heads) == 1 and Environments.of(agent.game).action_repeat == 1,
        "An estimate needs a policy with one action head, which chooses at every step.",
    )
    require(
        not policy._from_scores, "This policy reads the score so far, which a Q function cannot be given."
    )
    own = {role: str(path) for role, path in agent.code.items() if role != "algorithm"}
    own |= vars(agent.groups.encoder) | vars(agent.groups.core)
    rewards = {"normalize_rewards": False, "clip_range": 1e30, "n_step": 1}
    return {**own, **rewards, **_BATCH, "holdout": 0, "start_within": None}


def tree_backup(q: Tensor, chances: Tensor, trajectory: Trajectory[Tensor], gamma: float) -> Tensor:
    """`[batch, time]`, from `[batch, time + 1, actions]` Q-values and probabilities of the policy."""
    actions = trajectory.actions.clamp(min=0)
    values = (q * chances).sum(-1)
    taken_q = pick(q, actions)
    has_target = (~trajectory.is_last | trajectory.is_terminal) & (trajectory.actions >= 0)
    traces = pick(chances, actions) * has_target
    targets = []
    correction = torch.zeros_like(values[:, 0])
    for step in reversed(range(q.shape[1] - 1)):
        onward = gamma * ~trajectory.is_last[:, step]
        targets.append(trajectory.rewards[:, step] + onward * (values[:, step + 1] + correction))
        correction = traces[:, step] * (targets[-1] - taken_q[:, step])
    return torch.stack(targets[::-1], 1)


class _Fit:
    """Values are in `unit`s, and begin at the data's `mean_return`."""

    def __init__(
        self,
        policy: Policy,
        network: Network,
        device: torch.device,
        gamma: float,
        unit: float,
        mean_return: float,
    ) -> None:
        self._policy = policy
        self._device = device
        self._gamma = gamma
        self._unit = unit
        head = network.heads["q"]
        assert isinstance(head, nn.Linear)
        nn.init.zeros_(head.weight)
        nn.init.constant_(head.bias, mean_return / unit)
        network.match_gains(())
        self._network = network.to(device).train()
        self._target = copy.deepcopy(network).requires_grad_(False).eval()
        policy.network.to(device)

    def train(self, games: TrainingData, updates: int, seed: int) -> None:
        keep_freed_memory()
        networks = (self._network, self._target, self._policy.network)
        memories = [network.initial_state(games.agent.config.batch_size) for network in networks]
        follower = Follower(self._target, self._network)
        optimizer = Optimizer(self._network, clip_grad_norm=1, fused=True)
        # A source for measuring, as an augmented observation is not one that the policy would act on.
        with (
            closing(make_source(games, seed, measuring=True)) as source,
            ProgressBar("Fitting", updates) as bar,
        ):
            for update, on_host in enumerate(itertools.islice(source, updates)):
                batch = on_host.map(lambda tensor: tensor.to(self._device))
                inputs = Inputs(batch.observations, batch.previous_actions, on_host.is_first)
                outputs, memory = self._network(inputs, memories[0], 1)
                memories[0] = memory.detach()
                with torch.no_grad():
                    slow, memories[1] = self._target(inputs, memories[1], 1)
                    chances, memories[2] = self._chances(inputs, memories[2], 1)
                    in_units = replace(batch, rewards=batch.rewards / self._unit)
                    targets = tree_backup(slow["q"], chances, in_units, self._gamma)
                errors = pick(outputs["q"], batch.actions.clamp(min=0))[:, :-1] - targets
                weights = (batch.weights * (~batch.is_last | batch.is_terminal))[:, :-1]
                optimizer.minimise((weights * errors.square()).sum(), _LEARNING_RATE * (1 - update / updates))
                follower.step(_TARGET_RATE)
                bar.update(update)

    @torch.no_grad()
    def first_values(self, games: TrainingData) -> list[float]:
        encoder = self._network.eval().encoder
        values: list[float] = []
        for first in range(0, len(games.dataset), _STARTS_AT_ONCE):
            numbers = range(first, min(first + _STARTS_AT_ONCE, len(games.dataset)))
            starts = [games.dataset.read(number, stop=1, fields=games.input_names) for number in numbers]
            features = encoder.prepare(
                {name: np.concatenate([one[name] for one in starts]) for name in starts[0]}
            )
            inputs = Inputs(
                {name: torch.from_numpy(array).to(self._device) for name, array in features.items()},
                torch.full((len(starts), 1), -1, device=self._device),
                torch.ones((len(starts), 1), dtype=torch.bool),
            )
            outputs, _ = self._network(inputs, self._network.initial_state(len(starts)))
            chances, _ = self._chances(inputs, self._policy.network.initial_state(len(starts)))
            values += (self._unit * (outputs["q"] * chances).sum(-1)).flatten().tolist()
        return values

    def _chances(self, inputs: Inputs, memory: Tensor, lookahead: int = 0) -> tuple[Tensor, Tensor]:
        outputs, memory = self._policy.network(inputs, memory, lookahead)
        logits = self._policy._agent.logits(outputs)
        if self._policy.greedy:
            return nn.functional.one_hot(logits.argmax(-1), logits.shape[-1]).float(), memory
        return (logits / self._policy.temperature).softmax(-1), memory

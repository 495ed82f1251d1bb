"""A trained agent, ready to play in anyone's loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from undercroft.nn.device import choose_device
from undercroft.nn.network import Inputs
from undercroft.runs.agent import Agent, build_agent
from undercroft.runs.checkpoints import find_checkpoint
from undercroft.runs.controls import Controls
from undercroft.runs.folder import RunFolder
from undercroft.system.files import StrPath


@dataclass(frozen=True)
class PolicyState:
    """What a policy carries from one step to the next, for each of a batch of games."""

    memory: Tensor
    previous_actions: np.ndarray
    probabilities: np.ndarray | None = None
    """[games, actions]: the distribution behind the last action."""
    waits: np.ndarray | int = 0
    """[games]: in a game that repeats actions, the steps left before the agent chooses again."""

    def reset(self, games: Sequence[int] | np.ndarray) -> "PolicyState":
        """The state with those games (indices, or a mask) back at their beginning."""
        mask = np.zeros(len(self.memory), bool)
        mask[games] = True
        previous = self.previous_actions.copy()
        previous[mask] = -1
        memory = self.memory.masked_fill(torch.from_numpy(mask).to(self.memory.device)[:, None], 0)
        return PolicyState(memory, previous, self.probabilities, np.where(mask, 0, self.waits))


class Policy:
    """Get one from `undercroft.load_policy`. `network` is an ordinary torch module."""

    def __init__(self, agent: Agent, step: int, greedy: bool, temperature: float, seed: int | None) -> None:
        self.network = agent.network.eval()
        self.step, self.greedy, self.temperature = step, greedy, temperature
        self._agent, self._rng = agent, np.random.default_rng(seed)
        self._controls, self._sizes = Controls(agent.game), list(agent.game.action_sizes)

    def initial_state(self, games: int = 1) -> PolicyState:
        heads = len(self.network.action_sizes)
        previous = np.full((games,) if heads == 1 else (games, heads), -1)
        return PolicyState(self.network.initial_state(games), previous)

    def act(
        self, observation: Mapping[str, Any], state: PolicyState | None = None
    ) -> tuple[Any, PolicyState]:
        """The action for one observation, and the state for the next. Pass no state at a game's start.

        Call it at every step. In a game that repeats actions, it does the repeating.
        """
        batch = {name: np.asarray(observation[name])[None] for name in self._agent.game.observations}
        actions, state = self.act_batch(batch, state or self.initial_state())
        return actions[0] if actions.ndim > 1 else int(actions[0]), state

    def act_batch(
        self,
        observations: Mapping[str, np.ndarray],
        state: PolicyState,
        generators: Sequence[np.random.Generator] | None = None,
    ) -> tuple[np.ndarray, PolicyState]:
        """The same for `[games, ...]` observations. `generators` gives each game its own random numbers."""
        choosing = np.broadcast_to(np.equal(state.waits, 0), len(state.memory))
        waits = np.where(choosing, self._agent.game.action_repeat, state.waits) - 1
        actions, memory, probabilities = (
            self._controls.held(state.previous_actions),
            state.memory,
            state.probabilities,
        )
        if (
            choosing.any() or self.network.core.state_size
        ):  # a memory must see every step, as it did in training
            with torch.no_grad():
                logits, memory = self.logits(observations, state)
            heads = [
                (head / self.temperature).softmax(-1).numpy() for head in logits.cpu().split(self._sizes, -1)
            ]
            rngs = generators or [self._rng] * len(logits)
            chosen = self._choose(
                [head[choosing] for head in heads], [rngs[n] for n in np.flatnonzero(choosing).tolist()]
            )
            actions[choosing], fresh = self._controls.masked(chosen), np.concatenate(heads, -1)
            probabilities = (
                fresh if probabilities is None else np.where(choosing[:, None], fresh, probabilities)
            )
        return actions, PolicyState(memory, actions, probabilities, waits)

    def logits(self, observations: Mapping[str, np.ndarray], state: PolicyState) -> tuple[Tensor, Tensor]:
        """One differentiable step: the logits `[games, actions]`, and the next state's `memory`."""
        game, device = self._agent.game, state.memory.device
        types = {field.name: field.dtype for field in game.fields}
        features = self.network.encoder.prepare(
            {name: np.ascontiguousarray(observations[name], types[name]) for name in game.observations}
        )
        inputs = Inputs(
            {name: torch.from_numpy(array).to(device) for name, array in features.items()},
            torch.from_numpy(state.previous_actions[:, None]).to(device),
            torch.zeros(len(state.memory), 1, dtype=torch.bool),
        )
        outputs, memory = self.network(inputs, state.memory)
        return self._agent.algorithm.play(outputs)[:, 0], memory

    def _choose(self, heads: list[np.ndarray], generators: list[np.random.Generator]) -> np.ndarray:
        if self.greedy:
            choices = [head.argmax(-1) for head in heads]
        else:
            draws = np.array([rng.random(len(heads)) for rng in generators]).reshape(-1, len(heads))
            totals = [head.cumsum(-1, np.float64) for head in heads]
            choices = [(t < draws[:, [i]] * t[:, -1:]).sum(-1) for i, t in enumerate(totals)]
        return choices[0] if len(heads) == 1 else np.stack(choices, -1)


def load_policy(
    run: StrPath,
    *,
    checkpoint: int | None = None,
    greedy: bool | None = None,
    sample_temperature: float | None = None,
    seed: int | None = None,
    device: str = "cpu",
    trust_code: bool = False,
) -> Policy:
    """The agent of a run folder.

    Args:
        checkpoint: The update to load; by default, the newest.
        greedy: Play the likeliest action, or sample; by default, as the run was configured.
        seed: For sampling.
        trust_code: Allow running the custom algorithm or encoder kept in the run folder.
    """
    folder = RunFolder(Path(run))
    spec = folder.read_spec()
    found = find_checkpoint(folder, checkpoint)
    with torch.random.fork_rng(devices=[]):  # building draws random weights, which is not the caller's affair
        agent = build_agent(spec, folder.code(spec, trust_code))
    agent.network.load_state_dict(found.weights())
    agent.network.to(choose_device(device))
    greedy, temperature = agent.config.way_of_playing(greedy, sample_temperature)
    return Policy(agent, found.step, greedy, temperature, seed)

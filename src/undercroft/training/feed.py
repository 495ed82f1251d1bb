"""From the dataset to the tensors of an update, in a background thread."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from undercroft.algorithms import TDConfig
from undercroft.data.dataset import Dataset
from undercroft.data.sequential import SequentialBuffer
from undercroft.nn.network import Inputs
from undercroft.runs.agent import Agent
from undercroft.training.rewards import RewardScaler

_BATCHES_AHEAD = 3


class Sample(NamedTuple):
    inputs: Inputs
    steps: dict[str, Tensor]
    """[batch, seq_len] each: the `actions`, whether each is `known`, and what a `TDBatch` adds."""

    def to(self, device: torch.device) -> "Sample":
        def moved(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
            return {name: tensor.to(device) for name, tensor in tensors.items()}

        features, previous, is_first = self.inputs
        return Sample(Inputs(moved(features), previous.to(device), is_first), moved(self.steps))


class Feed:
    def __init__(self, agent: Agent, dataset: Dataset, seed: int) -> None:
        config = agent.config
        self._observations, self._encoder = agent.game.observations, agent.network.encoder
        self._seq_len = config.seq_len
        self._td = agent.algorithm.config if isinstance(agent.algorithm.config, TDConfig) else None
        self._scaler = RewardScaler(self._td, config.batch_size) if self._td else None
        self._buffer = SequentialBuffer(
            dataset,
            config.batch_size,
            config.seq_len,
            add_next_step=self._td is not None,
            seed=seed,
            start=config.start,
            jump_chance=config.jump_chance,
            start_within=config.start_within,
            fields=(*self._observations, "actions", *(("rewards", "dones") if self._td else ())),
        )
        self._last_actions = np.full((config.batch_size, 1, *dataset.fields["actions"].shape), -1)

    def next(self) -> Sample:
        batch = self._buffer.sample()
        every_action = batch["actions"].astype(np.int64)
        previous = np.concatenate((self._last_actions, every_action[:, :-1]), axis=1)
        previous[batch["is_first"]] = -1
        actions = every_action[:, : self._seq_len]
        self._last_actions = actions[:, -1:]
        steps: dict[str, Any] = {
            "actions": actions.clip(0),
            "known": (actions >= 0).reshape(*actions.shape[:2], -1).all(-1),
        }
        if self._td and self._scaler:
            now = {
                name: batch[name][:, : self._seq_len]
                for name in ("rewards", "is_first", "dones", "is_terminal")
            }
            steps["rewards"] = self._scaler(now["rewards"], now["is_first"])
            steps["discounts"] = np.float32(self._td.gamma) * ~now["dones"]
            steps["has_target"] = (now["is_terminal"] | ~now["dones"]).astype(np.float32)
        features = self._encoder.prepare(
            {name: batch[name].reshape(-1, *batch[name].shape[2:]) for name in self._observations}
        )
        inputs = Inputs(_tensors(features), torch.from_numpy(previous), torch.from_numpy(batch["is_first"]))
        return Sample(inputs, _tensors(steps))

    def state_dict(self) -> dict[str, Any]:
        state = {"buffer": self._buffer.state_dict(), "last_actions": self._last_actions.tolist()}
        return state | ({"rewards": self._scaler.state_dict()} if self._scaler else {})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._buffer.load_state_dict(state["buffer"])
        self._last_actions = np.array(state["last_actions"])
        self.scale_rewards_as(state)

    def scale_rewards_as(self, state: Mapping[str, Any]) -> None:
        """Take over the reward statistics of another feed's `state_dict`."""
        if self._scaler:
            self._scaler.load_state_dict(state["rewards"])


class Prefetcher:
    """Runs a feed ahead in one thread, which fixes the order. `position` is after the last sample *taken*."""

    def __init__(self, feed: Feed) -> None:
        self._feed, self.position = feed, feed.state_dict()
        self._thread = ThreadPoolExecutor(1, "prefetch")
        self._coming = deque(self._thread.submit(self._produce) for _ in range(_BATCHES_AHEAD))

    def next(self) -> Sample:
        sample, self.position = self._coming.popleft().result()
        self._coming.append(self._thread.submit(self._produce))
        return sample

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _produce(self) -> tuple[Sample, dict[str, Any]]:
        return self._feed.next(), self._feed.state_dict()


def _tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()}

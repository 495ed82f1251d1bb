"""From the dataset to the tensors of an update, in a background thread."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from undercroft.algorithms import TDConfig
from undercroft.data.replay_buffer import ReplayBuffer
from undercroft.data.sequential import SequentialBuffer
from undercroft.nn.network import Inputs
from undercroft.sources.conformity import require_actions
from undercroft.training.material import Material
from undercroft.training.rewards import RewardScaler
from undercroft.training.transfers import Courier, Sample

_BATCHES_AHEAD = 3
_FEED_STREAM = 2
"""Keeps the feed's random numbers apart from its sampler's."""


class Feed:
    """With `measuring`, nothing is augmented.

    Every process of a team draws the whole batch, and keeps its `rows`. So they share one position and one set of
    reward statistics with nothing to send, and a run can resume with another number of processes.
    """

    def __init__(
        self, material: Material, seed: int, *, measuring: bool = False, rows: slice = slice(None)
    ) -> None:
        agent = material.agent
        config, size, self._rows = agent.config, agent.config.batch_size, rows
        self._game, self._game_config, self._encoder = agent.game, agent.game_config, agent.network.encoder
        self._seq_len, self._seed, self._measuring = config.seq_len, seed, measuring
        self._td = agent.algorithm.config if isinstance(agent.algorithm.config, TDConfig) else None
        self._scaler = RewardScaler(self._td, size) if self._td else None
        reader = self._encoder.reader
        self._inputs = [field.name for field in reader.fields] if reader else agent.game.observations
        fields = (*self._inputs, "actions", *(("rewards", "dones") if self._td else ()))
        self._buffer = material.sampler(seed, fields, measuring=measuring)
        self._last_actions = np.full((size, 1, *material.dataset.fields["actions"].shape), -1)
        self._source = material.dataset.path
        self._made, self._restarts = 0, np.zeros((size, 1), np.int64)

    def next(self) -> Sample:
        batch, rng = self._buffer.sample(), np.random.default_rng([self._seed, _FEED_STREAM, self._made])
        self._made += 1
        if not self._measuring:
            variants, reader = self._variants(batch["is_first"]), self._encoder.reader
            batch = (
                reader.augment(batch, variants, rng)
                if reader
                else self._game.augment(batch, variants, rng, self._game_config)
            )
        require_actions(batch["actions"], self._game, self._source)
        every_action = batch["actions"].astype(np.int64)
        previous = np.concatenate((self._last_actions, every_action[:, :-1]), axis=1)
        previous[batch["is_first"]] = -1
        actions = every_action[:, : self._seq_len]
        self._last_actions = actions[:, -1:]
        known = (actions >= 0).reshape(*actions.shape[:2], -1).min(-1)
        if isinstance(self._buffer, SequentialBuffer):  # the other samplers leave such steps out themselves
            chances = self._game.step_chances(actions.reshape(-1, *actions.shape[2:]), self._game_config)
            known &= rng.random(known.shape) < chances.reshape(known.shape)
        rows = self._rows
        # The processes' gradients are averaged, which makes these sum to 1 over the whole batch.
        weights = known / np.float32(max(1, known.sum()) * len(known[rows]) / len(known))
        steps: dict[str, Any] = {"actions": actions.clip(0), "weights": weights}
        if self._td and self._scaler:
            now = {
                name: batch[name][:, : self._seq_len]
                for name in ("rewards", "is_first", "dones", "is_terminal")
            }
            steps["rewards"] = self._scaler(now["rewards"], now["is_first"])
            steps["discounts"] = np.float32(self._td.gamma) * ~now["dones"]
            steps["has_target"] = (now["is_terminal"] | ~now["dones"]).astype(np.float32)
        features = self._encoder.prepare(
            {name: batch[name][rows].reshape(-1, *batch[name].shape[2:]) for name in self._inputs}
        )
        inputs = Inputs(
            _tensors(features), torch.from_numpy(previous[rows]), torch.from_numpy(batch["is_first"][rows])
        )
        return Sample(inputs, _tensors({name: array[rows] for name, array in steps.items()}))

    def state_dict(self) -> dict[str, Any]:
        state = {"buffer": self._buffer.state_dict(), "last_actions": self._last_actions.tolist()}
        state |= {"made": self._made, "restarts": self._restarts.tolist()}
        return state | ({"rewards": self._scaler.state_dict()} if self._scaler else {})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._buffer.load_state_dict(state["buffer"])
        self._last_actions = np.array(state["last_actions"])
        # A checkpoint of version 1 need not have these.
        self._made, self._restarts = state.get("made", 0), np.array(state.get("restarts", self._restarts))
        self.scale_rewards_as(state)

    def scale_rewards_as(self, state: Mapping[str, Any]) -> None:
        """Take over the reward statistics of another feed's `state_dict`."""
        if self._scaler:
            self._scaler.load_state_dict(state["rewards"])

    def close(self) -> None:
        if isinstance(self._buffer, ReplayBuffer):
            self._buffer.close()

    def _variants(self, is_first: np.ndarray) -> np.ndarray:
        """A hash of the seed, the row and its restarts, so a step that two batches share has one variant."""
        restarts = self._restarts + is_first.cumsum(1)
        self._restarts = restarts[:, [self._seq_len - 1]]
        mixed = (restarts * len(restarts) + np.arange(len(restarts))[:, None]).astype(np.uint64)
        for _ in range(3):
            mixed = (mixed ^ mixed >> 29 ^ self._seed % 2**64) * np.uint64(0x9E3779B97F4A7C15)
        return (mixed >> 33).astype(np.int64)


class Prefetcher:
    """Runs a feed ahead in one thread, which fixes the order. `position` is after the last sample *taken*."""

    def __init__(self, feed: Feed, courier: Courier) -> None:
        self._courier = courier
        self._feed, self.position = feed, feed.state_dict()
        self._thread = ThreadPoolExecutor(1, "prefetch")
        self._coming: deque[Future[tuple[Sample, dict[str, Any]]]] = deque()

    def start(self) -> None:
        """The first sample is made here and now, since refilling a buffer is long, and is not training time."""
        if not self._coming:
            self._coming.append(Future())
            self._coming[0].set_result(self._produce())
            self._coming += (self._thread.submit(self._produce) for _ in range(_BATCHES_AHEAD - 1))

    def next(self) -> Sample:
        sample, self.position = self._coming.popleft().result()
        self._coming.append(self._thread.submit(self._produce))
        return sample

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._feed.close()

    def _produce(self) -> tuple[Sample, dict[str, Any]]:
        return self._courier.send(self._feed.next()), self._feed.state_dict()


def _tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()}

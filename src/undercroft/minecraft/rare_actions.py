"""Favouring the few steps that decide a game, and taking that favour back in play.

A rare action's step is drawn more often, as in repeat factor sampling (Gupta et al., 2019), and SMOTE (Chawla et al.,
2002) can make new examples of it. The network then takes the action too readily, so play subtracts from each logit
the log of how much its share rose.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.data.counts import count_actions, options_taken
from undercroft.data.trajectory import Source, SourceWrapper, Trajectory
from undercroft.errors import require
from undercroft.game import Environments
from undercroft.minecraft.config import RareActionConfig
from undercroft.nn.network import Outputs, by_head
from undercroft.play.players import Controls
from undercroft.runs.agent import Agent, Code
from undercroft.runs.documents import RunSpec

_NEIGHBOURS = 5
_PLACES = "smote/places"
_CLASSES = "smote/classes"


class RareActionAgent(Agent):
    def __init__(self, spec: RunSpec, code: Code) -> None:
        super().__init__(spec, code)
        self.rare: RareActionConfig = self.groups.agent
        require(
            not (self.on_policy and self.rare.rare_share),
            "An on-policy algorithm takes its steps as they come: no rare_share.",
        )
        self._is_move = torch.from_numpy(Controls(self.game).is_move)
        if self.rare.rare_share:
            self.network.register_buffer("prior_shift", torch.zeros(self.algorithm.num_actions))
        if self.rare.smote:
            hooks = _SmoteHooks(self.rare.smote)
            self.network.encoder.register_forward_pre_hook(hooks.take_marks)
            self.network.encoder.register_forward_hook(hooks.blend)

    def logits(self, outputs: Outputs) -> Tensor:
        logits = super().logits(outputs)
        if self.rare.rare_share:
            logits = logits - self.rare.prior_correction * self.network.get_buffer("prior_shift")
        if chance := self.rare.random_moves:
            self._is_move = self._is_move.to(logits.device, non_blocking=True)
            logits = with_noise(logits, self.game.action_sizes, self._is_move, chance)
        return logits

    @classmethod
    def logit_offset(cls, spec: RunSpec, weights: Mapping[str, Tensor]) -> Tensor:
        return spec.playing.get("prior_correction", 1) * weights.get("prior_shift", torch.zeros(()))

    def step_weights(self, actions: Sequence[np.ndarray]) -> list[np.ndarray] | None:
        rare, sizes = self.rare, self.game.action_sizes
        if not rare.rare_share:
            return None
        counts = count_actions(actions, sizes)
        shares = (counts * len(sizes) / counts.sum()).astype(np.float32).astype(np.float64)
        factors = repeat_factors(shares, rare.rare_share, rare.rare_power)
        weights = [step_boosts(game, sizes, factors, rare.lead_up) for game in actions]
        for weight, game in zip(weights, actions, strict=True):
            # An agent that repeats its actions meets a change up to that many steps late.
            changing = follows_change(game, Environments.of(self.game).action_repeat)
            weight[changing] = np.maximum(weight[changing], rare.change_weight)
        return weights

    def fit_to_data(
        self, actions: Sequence[np.ndarray], chances: Sequence[np.ndarray], weights: Sequence[np.ndarray]
    ) -> None:
        shift = prior_shift(actions, self.game.action_sizes, chances, weights)
        self.network.get_buffer("prior_shift").copy_(torch.from_numpy(shift))

    def wrap_source(self, source: Source, action_shares: Callable[[], Tensor]) -> Source:
        if not self.rare.smote:
            return source
        return _MarkedForSmote(source, self.game.action_sizes, action_shares() < self.rare.rare_share)


def repeat_factors(shares: np.ndarray, rare_share: float, power: float) -> np.ndarray:
    """How many times each option counts."""
    return np.maximum(1, rare_share / np.where(shares > 0, shares, rare_share)) ** power


def step_boosts(actions: np.ndarray, sizes: Sequence[int], factors: np.ndarray, lead_up: int) -> np.ndarray:
    """How many times each step of one game counts. With several heads, the rarest option decides."""
    options, known = options_taken(actions, sizes)
    extra = (factors[options].max(-1) - 1) * known
    if not lead_up:
        return (1 + extra).astype(np.float32)
    so_far = extra.cumsum()
    coming = so_far[np.minimum(np.arange(len(extra)) + lead_up, len(extra) - 1)] - so_far
    return (1 + extra + coming / lead_up).astype(np.float32)


def follows_change(actions: np.ndarray, steps: int) -> np.ndarray:
    """Whether the action changed at each step of one game, or at one of the `steps - 1` before it."""
    choices = actions.reshape(len(actions), -1)
    changes = np.concatenate(([0], (choices[1:] != choices[:-1]).any(-1)))
    return np.convolve(changes, np.ones(steps))[: len(actions)] > 0


def prior_shift(
    episodes: Sequence[np.ndarray],
    sizes: Sequence[int],
    chances: Sequence[np.ndarray],
    boosts: Sequence[np.ndarray],
) -> np.ndarray:
    """For each option, the log of its share with the boosts over its share without. 0 if it is never taken."""
    plain, boosted = np.zeros((2, sum(sizes)))
    for actions, chance, boost in zip(episodes, chances, boosts, strict=True):
        options, known = options_taken(actions, sizes)
        for head in options.T:
            plain += np.bincount(head, chance * known, len(plain))
            boosted += np.bincount(head, chance * known * boost, len(plain))
    ratios = np.divide(boosted / boosted.sum(), plain / plain.sum(), np.ones(len(plain)), where=plain > 0)
    return np.log(ratios).astype(np.float32)


def with_noise(logits: Tensor, sizes: Sequence[int], options: Tensor, chance: float) -> Tensor:
    """With that chance, each head that has any of the `options` takes one of them at random. options: [sum(sizes)]

    One that the logits rule out stays so.
    """
    mixed = []
    for head, allowed in zip(logits.split(list(sizes), -1), options.split(list(sizes)), strict=True):
        allowed = allowed & (head > -torch.inf)
        count = allowed.sum(-1, keepdim=True)
        share = chance * (count > 0)
        noise = share * allowed / count.clamp(min=1)
        mixed.append(torch.logaddexp(head.log_softmax(-1) + torch.log1p(-share), noise.log()))
    return torch.cat(mixed, -1)


def rare_classes(actions: Tensor, sizes: Sequence[int], is_rare: Tensor) -> Tensor:
    """A number for each distinct action that has a rare option, and -1 for the rest. is_rare: [sum(sizes)]"""
    heads = by_head(actions.clamp(min=0), sizes)
    classes = torch.zeros_like(heads[0])
    rare = torch.zeros_like(heads[0], dtype=torch.bool)
    for taken, rare_options in zip(heads, is_rare.split(list(sizes)), strict=True):
        classes = classes * len(rare_options) + taken
        rare |= rare_options[taken]
    return classes.where(rare, -1)


def smote(encodings: Tensor, places: Tensor, classes: Tensor, chance: float) -> Tensor:
    """With that chance, a rare step moves a random part of the way to one of the nearest others of its class.

    It works on encodings, as a blend of two pictures or two inventories is nothing that a game could show.
    encodings: [steps, width]; places, classes: [rare steps]
    """
    if torch.compiler.is_compiling():  # it would be compiled again for each number of rare steps
        return torch.compiler.disable(smote)(encodings, places, classes, chance)
    if len(places) < 2:
        return encodings
    points = encodings[places]
    with torch.no_grad():
        distances = torch.cdist(points.float(), points.float(), compute_mode="donot_use_mm_for_euclid_dist")
        # A step that was drawn twice is no neighbour of itself.
        distances.masked_fill_((classes[:, None] != classes) | (distances == 0), torch.inf)
        distances, nearest = distances.topk(min(_NEIGHBOURS, len(places)), largest=False)
        counts = distances.isfinite().sum(-1, keepdim=True)
        which, whether, how_far = torch.rand(3, len(places), 1, device=points.device)
        neighbours = nearest.gather(1, (which * counts).long())[:, 0]
        how_far *= (whether < chance) & (counts > 0)
    return encodings.index_copy(0, places, points.lerp(points[neighbours], how_far.to(points.dtype)))


class _MarkedForSmote(SourceWrapper):
    """Finds a batch's rare steps while it is on the CPU. Finding them on a GPU would wait for it."""

    def __init__(self, source: Source, sizes: Sequence[int], is_rare: Tensor) -> None:
        super().__init__(source)
        self._sizes = sizes
        self._is_rare = is_rare

    def __next__(self) -> Trajectory[Tensor]:
        batch = next(self.source)
        classes = (
            rare_classes(batch.actions, self._sizes, self._is_rare).where(batch.weights > 0, -1).flatten()
        )
        (places,) = (classes >= 0).nonzero(as_tuple=True)
        return replace(batch, observations=batch.observations | {_PLACES: places, _CLASSES: classes[places]})


class _SmoteHooks:
    """Round an encoder: the marks are taken out of its inputs, and applied to its outputs."""

    def __init__(self, chance: float) -> None:
        self._chance = chance
        self._marks: list[Tensor] = []

    def take_marks(self, encoder: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        features = dict(arguments[0])
        self._marks = [features.pop(name) for name in (_PLACES, _CLASSES) if name in features]
        return (features,)

    def blend(self, encoder: nn.Module, arguments: tuple[Any, ...], encodings: Tensor) -> Tensor:
        if not (self._marks and torch.is_grad_enabled()):  # a target network sees the steps as they are
            return encodings
        places, classes = self._marks
        return smote(encodings, places, classes, self._chance)

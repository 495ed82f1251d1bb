"""Recordings as an agent learns from them: the games and steps that are chosen, and random changes to each batch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.schema import Arrays
from undercroft.errors import require
from undercroft.minecraft import joint_actions
from undercroft.minecraft.actions import HEAD
from undercroft.minecraft.config import MinecraftConfig
from undercroft.minecraft.joint_actions import MIRROR_IMAGES, Pace
from undercroft.minecraft.rules import REWARDS, SANDBOX, TASKS, TREECHOP_LOGS

_LEFT_OUT = -1
_MOVING_CAMERA_SHARE = 0.05


def as_learned(
    dataset: Dataset, tasks: list[str | None], pace: Pace | None, config: MinecraftConfig
) -> Arrays:
    """For all steps, game after game. A step that is left out has a negative action."""
    if not (pace or config.only_won or config.max_reward or config.treechop_inventory):
        return {}
    actions = [_actions(game, task, pace, config) for game, task in zip(dataset, tasks, strict=True)]
    fields = {"actions": np.concatenate(actions)}
    if pace:
        _require_turns(dataset, pace)
    if config.treechop_inventory and "treechop" in tasks:
        fields |= _with_borrowed_inventories(dataset, tasks, fields["actions"])
    return fields


def _actions(
    game: Mapping[str, np.ndarray], task: str | None, pace: Pace | None, config: MinecraftConfig
) -> np.ndarray:
    rewards = game["rewards"]
    actions = joint_actions.from_recording(game, pace) if pace else game["actions"].copy()
    if pace and config.drop_no_ops:
        actions[(actions == 0) & (rewards == 0) & ~game["dones"]] = _LEFT_OUT
    if config.only_won and not _is_won(rewards, task):
        actions[:] = _LEFT_OUT
    if config.max_reward:
        (paid,) = rewards.nonzero()
        coming = np.append(rewards[paid], np.inf)[np.searchsorted(paid, np.arange(len(rewards)))]
        actions[coming > config.max_reward] = _LEFT_OUT
    return actions


def _is_won(rewards: np.ndarray, task: str | None) -> bool:
    if task == "treechop":
        return bool(rewards.sum() >= TREECHOP_LOGS)
    if task in (None, SANDBOX):
        return bool(rewards.max() >= REWARDS["iron_pickaxe"])
    goal, limit = TASKS[str(task)].goal, TASKS[str(task)].max_steps
    return bool(rewards.max() >= REWARDS[goal]) and len(rewards) < limit


def _require_turns(dataset: Dataset, pace: Pace) -> None:
    if any(joint_actions.IS_TURN[joint_actions.from_recording(game, pace)].any() for game in dataset):
        return
    moving = sum(int(game["camera"].any(-1).sum()) for game in dataset)
    require(
        moving <= _MOVING_CAMERA_SHARE * dataset.steps,
        f"The player of {dataset.path} turns too slowly for this action set, in which no step would be a turn. "
        "Use --action-set joint.",
    )


def _with_borrowed_inventories(dataset: Dataset, tasks: list[str | None], actions: np.ndarray) -> Arrays:
    """Each step of Treechop gets those of a random step at which another task's player was still gathering logs."""
    steps = [episode.steps for episode in dataset.episodes]
    is_treechop = np.repeat([task == "treechop" for task in tasks], steps)
    gathering = np.concatenate([np.maximum.accumulate(g["rewards"]) < REWARDS["planks"] for g in dataset])
    is_chosen = (actions >= 0).reshape(len(actions), -1).all(-1)
    (lenders,) = (gathering & is_chosen & ~is_treechop).nonzero()
    if not len(lenders):
        return {}
    sources = np.arange(len(actions))
    sources[is_treechop] = np.random.default_rng(0).choice(lenders, is_treechop.sum())
    return {name: np.concatenate([game[name] for game in dataset])[sources] for name in ("inventory", "held")}


class _Strength(NamedTuple):
    """For pixels from 0 to 1."""

    noise: float
    contrast: float
    brightness: float


_STRENGTHS = {"weak": _Strength(0.005, 0.02, 0.02), "strong": _Strength(0.02, 0.1, 0.1)}


def augment(batch: Arrays, variants: np.ndarray, rng: np.random.Generator, config: MinecraftConfig) -> Arrays:
    """The pictures keep their range of 0 to 255, but not their rounding, which would swallow weak noise."""
    pov, actions = batch["pov"], batch["actions"]  # [batch, time, 64, 64, 3], [batch, time, heads or none]
    if config.flip:
        flipped, pov, actions = variants % 2 == 1, pov.copy(), actions.copy()
        pov[flipped] = pov[flipped].take(np.arange(pov.shape[3])[::-1], 2)
        if actions.ndim == flipped.ndim:
            actions = np.where(flipped & (actions >= 0), MIRROR_IMAGES[actions], actions)
        else:
            yaw = actions[..., HEAD["yaw"]]
            yaw[flipped & (yaw > 0)] ^= 3  # left is 1 and right is 2
    if config.noise or config.contrast or config.brightness:
        strength, pov, pictures = _STRENGTHS[config.augmentation], pov.astype(np.float32), pov.shape[:2]
        if config.noise:
            pov += 255 * strength.noise * rng.standard_normal(pov.shape, np.float32)
        if config.contrast:
            pov *= 1 + _spread(rng, strength.contrast, (*pictures, 1, 1, 1))
        if config.brightness:
            pov += np.tile(_spread(rng, 255 * strength.brightness, (*pictures, 1, 1, 3)), (pov.shape[3], 1))
        pov.clip(0, 255, out=pov)
    return batch | {"pov": pov, "actions": actions}


def _spread(rng: np.random.Generator, most: float, shape: tuple[int, ...]) -> np.ndarray:
    return rng.uniform(-most, most, shape).astype(np.float32)

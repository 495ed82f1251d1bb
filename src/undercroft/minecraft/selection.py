"""Recordings as an agent learns from them: its form of the actions, and the games and steps that are chosen."""

from collections.abc import Mapping

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.schema import Arrays
from undercroft.errors import require
from undercroft.minecraft import joint_actions
from undercroft.minecraft.config import MinecraftConfig
from undercroft.minecraft.crafting import REWARDS
from undercroft.minecraft.joint_actions import Pace
from undercroft.minecraft.tasks import SANDBOX, TASKS, TREECHOP_LOGS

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

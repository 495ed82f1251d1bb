"""Running a policy along a recorded game, to see what it would have done at each step."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undercroft.data.counts import head_starts
from undercroft.data.dataset import Dataset, checked_game, require_actions
from undercroft.data.importing import Characters
from undercroft.data.opening import open_episode
from undercroft.data.schema import Arrays
from undercroft.errors import require
from undercroft.game import Training
from undercroft.game.parts import extra_names
from undercroft.game.registry import require_fit
from undercroft.system.files import StrPath
from undercroft.system.progress import ProgressBar

if TYPE_CHECKING:
    from undercroft.play.policy import Policy

_SPAN_STEPS = 256


def trace(
    policy: "StrPath | Policy",
    data: StrPath,
    *,
    episode: int = 0,
    character: Characters = None,
    **options: Any,
) -> Arrays:
    """Show a policy a recorded game, step by step. Returns arrays with a row for each step.

    `probabilities` `[steps, actions]` are those that it would draw from, at its temperature. `actions` are the
    recorded ones, and `action_probabilities` is the policy's probability of each. A network that has them also gives
    `values` `[steps]` and `q_values` `[steps, actions]`, in the units of its normalised rewards.

    Args:
        policy: A run folder, an exported file, `builtin:monk` or a `Policy`.
        data: A tape, a store, `builtin`, or other data.
        episode: Which game, from 0.
        character: Count only the games of this task.
        options: For `load_policy`, such as `checkpoint` or `sample_temperature`.
    """
    loaded = as_policy(policy, options)
    with open_episode(Path(data), episode, character, extras_seen_by(loaded)) as dataset:
        return trace_episode(loaded, dataset)


def as_policy(policy: "StrPath | Policy", options: Mapping[str, Any]) -> "Policy":
    from undercroft.play.policy import Policy, load_policy  # a recording is watched without torch

    if isinstance(policy, str | os.PathLike):
        return load_policy(policy, **options)
    require(isinstance(policy, Policy), f"{policy!r} has no probabilities. Give a run, or a Policy.")
    require(not options, f"A Policy that is loaded already cannot take {', '.join(options)}.")
    return policy


def extras_seen_by(policy: "Policy") -> list[str]:
    return [name for name in policy.observation_names if name in extra_names(policy._agent.game)]


def trace_episode(policy: "Policy", dataset: Dataset) -> Arrays:
    """Of the dataset's one game."""
    agent = policy._agent
    game = checked_game(dataset)
    require_fit(agent.game, game, "The policy", is_agent=True)
    require_actions(dataset[0]["actions"], game, dataset.path)
    in_its_form = Training.of(agent.game).as_learned(dataset, agent.groups.game)
    actions = in_its_form.get("actions", dataset[0]["actions"]).astype(np.int64)
    previous = np.concatenate((np.full_like(actions[:1], -1), actions[:-1]))
    scores = np.append(0, np.cumsum(dataset[0]["rewards"]))[:-1]

    state = policy.initial_state()
    columns = defaultdict(list)
    with ProgressBar("Tracing", len(actions)) as bar:
        for start in range(0, len(actions), _SPAN_STEPS):
            span = slice(start, start + _SPAN_STEPS)
            observations = dataset.read(0, span.start, span.stop, policy.observation_names)
            inputs = policy._read_along(state, 0, observations, previous[span], scores[span])
            probabilities, outputs = policy._run_along(state, 0, inputs, previous[span])
            for name, array in ({"probabilities": probabilities} | estimates(outputs)).items():
                columns[name].append(array)
            bar.update(start)
    arrays = {name: np.concatenate(parts) for name, parts in columns.items()}
    by_head = actions.reshape(len(actions), -1)
    places = head_starts(agent.game.action_sizes) + by_head.clip(0)
    chances = np.where(by_head < 0, np.nan, np.take_along_axis(arrays["probabilities"], places, -1)).prod(-1)
    return arrays | {"actions": actions, "action_probabilities": chances}


def estimates(outputs: Mapping[str, np.ndarray]) -> Arrays:
    """From the heads named `value`, and `q` or the smaller of `q1` and `q2`."""
    found = {}
    if "value" in outputs:
        found["values"] = outputs["value"].reshape(len(outputs["value"]), -1)[:, 0]
    if q_values := [outputs[name] for name in ("q", "q1", "q2") if name in outputs]:
        found["q_values"] = np.minimum.reduce(q_values)
    return found

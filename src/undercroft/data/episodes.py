"""Episodes that are given as arrays, in Minari's form: checking them, and writing them as a store."""

import itertools
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from undercroft.data.conversion import ImportSummary, Notice
from undercroft.data.schema import Arrays
from undercroft.data.tape import names_a_tape
from undercroft.data.writer import EncodedEpisode, EpisodeEncoder, store_writer
from undercroft.errors import UndercroftError, require, unknown
from undercroft.game import Environments, Field, Game, NativeForms, Variants
from undercroft.game.registry import GameOptions, choose_game
from undercroft.system.files import StrPath, refuse_existing
from undercroft.system.progress import say

_REQUIRED = ("observations", "actions", "rewards", "terminations", "truncations")
_OPTIONAL = ("metadata", "seed", "end", "id", "infos")
_FLOATS = ("float16", "float32", "float64")
_OF_STEPS = ("actions", "rewards", "dones")


def write_store(
    out: StrPath, episodes: Iterable[Any], *, game: Any, game_options: GameOptions = None
) -> ImportSummary:
    """Write episodes as a store, holding one at a time. If one is refused, nothing is written.

    Args:
        episodes: Each is a dict of `observations`, `actions`, `rewards`, `terminations` and `truncations`, with a row
            for each step. `observations` may have one more row, which is the final observation. They are an array, a
            dict or tuple of arrays, or a list of the environment's observations. An episode may also have the `seed`
            of its reset, its `end` in words, and a dict of `metadata`.
        game: `nethack`, anything else that `train` takes, an environment, or `(observation_space, action_space)`.
        game_options: Keyword arguments of a Gymnasium environment.
    """
    path = Path(out)
    refuse_existing(path)
    require(not names_a_tape(path), f"{out} is named as a tape. Write a store, and export that as one.")
    is_several = isinstance(episodes, Iterable) and not isinstance(episodes, Mapping)
    require(is_several, "episodes must be a list, or another iterable, of dicts.")
    rules = choose_game(game, game_options)
    coming = (
        episode if isinstance(episode, Mapping) else getattr(episode, "__dict__", {}) for episode in episodes
    )
    first = next(coming, None)
    if first is None:
        raise UndercroftError(f"There are no episodes to write to {out}.")
    fields = fields_for(rules, first)
    with store_writer(path, rules, fields) as store:
        for number, episode in enumerate(itertools.chain([first], coming)):
            encoder = EpisodeEncoder(fields, store.scratch)
            store.add(encode_episode(rules, fields, episode, f"episode {number}", encoder))
    notices = [
        Notice(name, f"left out: {rules.name} has no such field") for name in _left_out(rules, fields, first)
    ]
    for name, message in notices:
        say(f"{name} is {message}.")
    steps = sum(episode.steps for episode in store.episodes)
    return ImportSummary(len(store.episodes), steps, path.stat().st_size, notices)


def fields_for(game: Game, first: Mapping[str, Any]) -> tuple[Field, ...]:
    """The game's, with those further ones that the first episode has. Rewards that are floats stay floats."""
    observations = first.get("observations")
    shown = observations[0] if isinstance(observations, list) and observations else observations
    given = {*first, *(shown if isinstance(shown, Mapping) else ())}
    fields = (*game.fields, *(field for field in Environments.of(game).extra_fields if field.name in given))
    rewards = first.get("rewards")
    listed = rewards if isinstance(rewards, list | tuple) else [rewards]
    are_floats = any(isinstance(one, float) or getattr(one, "dtype", None) in _FLOATS for one in listed)
    return tuple(replace(f, dtype="float32") if f.name == "rewards" and are_floats else f for f in fields)


def _left_out(game: Game, fields: tuple[Field, ...], episode: Mapping[str, Any]) -> list[str]:
    observations = episode["observations"]
    shown = observations[0] if isinstance(observations, list) else observations
    kept = {part for field in fields for part in (field.name, *field.name.split("."))}
    return sorted(map(str, shown.keys() - kept)) if isinstance(shown, Mapping) else []


def encode_episode(
    game: Game, fields: tuple[Field, ...], episode: Mapping[str, Any], name: str, encoder: EpisodeEncoder
) -> EncodedEpisode:
    """`name` is for messages."""
    try:
        return _encode(game, {field.name: field for field in fields}, episode, encoder)
    except UndercroftError as error:
        raise UndercroftError(f"In {name}: {error}") from error


def _encode(
    game: Game, fields: Mapping[str, Field], episode: Mapping[str, Any], encoder: EpisodeEncoder
) -> EncodedEpisode:
    for key in _REQUIRED:
        require(key in episode, f"{key} is missing. An episode is a dict of {', '.join(_REQUIRED)}.")
    for key in episode.keys() - {*_REQUIRED, *_OPTIONAL, *fields}:
        raise unknown("key", str(key), (*_REQUIRED, *_OPTIONAL))
    forms = NativeForms.of(game)
    actions = _checked(forms.stored_actions(_numbers(episode["actions"], "actions")), fields["actions"])
    steps = len(actions)
    require(steps > 0, "actions is empty.")
    _require_actions(game, actions)
    rewards = _checked(_numbers(episode["rewards"], "rewards"), fields["rewards"], steps)
    terminal, truncated = (_ending(episode[key], key, steps) for key in ("terminations", "truncations"))

    seen = _observations(forms, episode["observations"])
    arrays: Arrays = {}
    for name in (name for name in fields if name not in _OF_STEPS):
        require(name in seen or name in episode, f"observations lacks {name}.")
        array = _checked(_numbers(seen.get(name, episode.get(name)), name), fields[name])
        require(
            len(array) in (steps, steps + 1),
            f"{_label(name)} has {len(array):,} rows. With {steps:,} actions it must have as many, or one more.",
        )
        arrays[name] = array
    forms.check_observations(arrays)
    final = {name: array[steps] for name, array in arrays.items() if len(array) > steps}
    has_final = [name in final for name in game.observations]
    require(
        all(has_final) or not any(has_final), "Some of the observations have a final row, and some do not."
    )

    of_steps = {"actions": actions, "rewards": rewards, "dones": np.arange(steps) == steps - 1}
    encoder.extend({name: array[:steps] for name, array in arrays.items()} | of_steps)
    end = str(episode.get("end") or ("terminated" if terminal else "step_limit" if truncated else "cut"))
    result = {"score": float(np.sum(episode["rewards"], dtype=np.float64)), "end": end, "milestones": []}
    return encoder.finish(
        _metadata(game, episode, result) | ({"truncated": True} if terminal and truncated else {}),
        end=end,
        terminal=terminal,
        final_observation=final if all(has_final) else None,
    )


def _observations(forms: NativeForms, observations: Any) -> Mapping[str, Any]:
    if isinstance(observations, list) and observations:
        by_step = [forms.as_fields(observation) for observation in observations]
        require(
            all(isinstance(step, Mapping) for step in by_step), "Each of the observations must be a dict."
        )
        return {name: [step.get(name) for step in by_step] for name in by_step[0]}
    seen = forms.as_fields(observations)
    require(isinstance(seen, Mapping), "observations must be a dict of arrays.")
    return seen


def _label(name: str) -> str:
    return name if name in _REQUIRED or name.startswith("observations") else f"{name} of the observations"


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise UndercroftError(f"{_label(name)} has rows of different shapes.") from None
    require(array.dtype.kind in "biuf" and array.ndim > 0, f"{_label(name)} must be an array of numbers.")
    if array.dtype.kind == "f" and len(faults := np.argwhere(~np.isfinite(array))):
        kind = "NaN" if np.isnan(array[tuple(faults[0])]) else "infinity"
        raise UndercroftError(f"{_label(name)} has {kind} at step {faults[0, 0]:,}.")
    return array


def _checked(array: np.ndarray, field: Field, steps: int | None = None) -> np.ndarray:
    """As the field's type. A column, as d3rlpy keeps actions and rewards, counts as a vector."""
    name = _label(field.name)
    if array.shape[1:] == (1,) and not field.shape:
        array = array[:, 0]
    wanted = [len(array) if steps is None else steps, *field.shape]
    require(list(array.shape) == wanted, f"{name} has the shape {list(array.shape)}, and must have {wanted}.")
    with np.errstate(all="ignore"):
        typed = array.astype(field.dtype, copy=False)
    fits = np.isfinite(typed).all() if typed.dtype.kind == "f" else np.array_equal(typed, array)
    if typed.dtype.kind in "iu" and array.ndim == 1 and not fits:
        name += f", from step {(typed != array).argmax():,},"
    remedy = " For rewards with fractions, give floats from the first episode on." * (field.name == "rewards")
    require(bool(fits), f"{name} has values that {field.dtype} cannot hold.{remedy}")
    return typed


def _require_actions(game: Game, actions: np.ndarray) -> None:
    lowest = 0 if Variants.of(game).signature else -1  # which a recording of keys has for an unknown one
    if len(faults := np.argwhere((actions < lowest) | (actions >= np.squeeze(game.action_sizes)))):
        step = faults[0, 0]
        action = NativeForms.of(game).native_actions(np.asarray(actions[step])).tolist()
        raise UndercroftError(
            f"actions has {action} at step {step:,}, which is out of range for {game.name}."
        )


def _ending(flags: Any, name: str, steps: int) -> bool:
    """Whether the last step has the flag. No other may."""
    if isinstance(flags, bool | np.bool_):
        return bool(flags)
    array = _checked(_numbers(flags, name), Field(name, "bool"), steps)
    if array[:-1].any():
        raise UndercroftError(
            f"{name} is true at step {array.argmax():,}, before the last. Split the episode there."
        )
    return bool(array[-1])


def _metadata(game: Game, episode: Mapping[str, Any], result: Mapping[str, Any]) -> dict[str, Any]:
    given = episode.get("metadata") or {}
    require(isinstance(given, Mapping), "metadata must be a dict.")
    given = {**given, **({} if episode.get("seed") is None else {"seed": episode["seed"]})}
    if Variants.of(game).signature:  # its score is the sum of its rewards, which may have been relabelled
        given |= game.episode_metadata(game.default_task, result)
    elif task := given.get("task"):
        given = game.episode_metadata(game.task(task), result) | given
    try:
        return json.loads(json.dumps(given, default=lambda value: value.tolist()))
    except (AttributeError, TypeError, ValueError) as error:
        raise UndercroftError(f"metadata cannot be kept as JSON ({error}).") from error

"""What a run may start from: its own earlier self, or another run's weights."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from undercroft.errors import UndercroftError
from undercroft.nn.network import Network
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.code import changed_modules
from undercroft.runs.folder import RunFolder, RunSpec
from undercroft.runs.identity import experiment_name
from undercroft.runs.saved import open_saved
from undercroft.system.progress import say
from undercroft.system.settings import as_json, defaults_of
from undercroft.training.recipe import Recipe

_SHAPING = ("encoder", "trunk_dim", "core", "rnn_hidden_dim", "rnn_layers", "use_prev_action")
_PLAYING_HEADS = ("policy", "q")
_ENSEMBLE = "heads.q.heads"
_PRIOR_SHIFT = "prior_shift"


def as_begun(run: RunFolder, recipe: Recipe) -> Recipe:
    """An older run took the preset's values even for a researcher's own settings. It goes on with them."""
    own = recipe.configs.algorithm
    saved = run.read_spec().settings if recipe.passed_over and checkpoint_steps(run) else {}
    taken = {name: value for name, value in recipe.passed_over.items() if saved.get(name) == value}
    for name, value in recipe.passed_over.items():
        if name not in taken and getattr(own, name) != value:
            say(
                f"{name} is {getattr(own, name)}, as your file has it. The preset's {value} is for built-in algorithms."
            )
    return (
        replace(recipe, configs=recipe.configs._replace(algorithm=replace(own, **taken))) if taken else recipe
    )


def require_same_result(run: RunFolder, wanted: RunSpec, recipe: Recipe) -> None:
    """Refuse to resume `run` as `wanted` if the weights would come out differently."""
    if not checkpoint_steps(run):  # there is nothing to resume, so anything may change
        return
    saved = run.read_spec()
    pairs: dict[str, tuple[Any, Any]] = {
        "game": (saved.game, wanted.game),
        "algorithm": (saved.algorithm, wanted.algorithm),
    }
    defaults = {name: value for config in recipe.configs for name, value in defaults_of(type(config)).items()}
    for name in (field.name for field in recipe.fixed_fields):
        was = as_json({name: saved.settings.get(name, defaults.get(name))})[name]
        pairs[name] = (was, wanted.settings[name])
    changes = [f"{name} was {was} and is now {now}" for name, (was, now) in pairs.items() if was != now]
    if not saved.dataset["episodes"] and saved.tasks != wanted.tasks:
        changes.append(f"it played {', '.join(saved.tasks)} and would now play {', '.join(wanted.tasks)}")
    elif saved.dataset["fingerprint"] != wanted.dataset["fingerprint"]:
        changes.append(
            f"the data was {saved.dataset['episodes']} games of {', '.join(saved.tasks)} from "
            f"{saved.dataset['path']} and is now other games"
        )
    kept = run.code(saved, trust_code=True)
    for role in sorted(kept.keys() | recipe.code.keys()):
        if (
            role not in kept
            or role not in recipe.code
            or kept[role].read_bytes() != recipe.code[role].read_bytes()
        ):
            changes.append(f"the code of the {role} has changed")
        elif modules := changed_modules(kept[role], recipe.code[role]):
            changes.append(f"the code of the {role} has changed, in {', '.join(modules)}")
    if not _same_origin(saved.init_from, recipe.init_from):
        changes.append(
            f"init_from was {saved.init_from and saved.init_from['path']} and is now {recipe.init_from}"
        )
    if changes:
        raise UndercroftError(
            f"{run.path} cannot be resumed, because {'; '.join(changes)}. "
            "Use the original settings, or another output folder."
        )


def start_from(source: Path, spec: RunSpec, network: Network, adopts: bool = False) -> dict[str, Any]:
    """Load a run's or a file's weights. Heads that it lacks stay new. Returns a record of where they came from."""
    with open_saved(source) as saved:
        weights = saved.weights()
    theirs, ours = saved.spec, network.state_dict()
    playing, of_ensemble = next(iter(network.heads)), f"{_ENSEMBLE}.weight" in weights
    shift = weights.pop(_PRIOR_SHIFT, None)
    if adopts:
        weights |= _as_playing_head(weights, network)
    # So that it begins by playing as the source does. A run that favours rare actions has a shift of its own.
    if shift is not None and _PRIOR_SHIFT not in ours and (bias := f"heads.{playing}.bias") in weights:
        weights[bias] = weights[bias] - theirs.playing.get("prior_correction", 1) * shift
    fitting = {
        name: tensor for name, tensor in weights.items() if name in ours and ours[name].shape == tensor.shape
    }
    unfilled = ours.keys() - fitting.keys() - {_PRIOR_SHIFT}
    unused = {name for name in weights if name not in fitting}
    if any(not name.startswith(("heads.", "gains.")) for name in unfilled | unused):
        differing = [f"{n} {theirs.settings[n]}" for n in _SHAPING if theirs.settings[n] != spec.settings[n]]
        raise UndercroftError(
            f"The network of {source} does not fit this one: it has {', '.join(differing) or 'other layers'}. "
            f"Use its preset ({theirs.preset}) and those settings."
        )
    network.load_state_dict(fitting, strict=False)
    new_heads = sorted({name.split(".")[1] for name in unfilled})
    say(
        f"Starting from {source} at update {saved.step}"
        + (f", with new heads: {', '.join(new_heads)}." if new_heads else ".")
    )
    same_play = playing not in new_heads and of_ensemble == (f"{_ENSEMBLE}.weight" in ours)
    if not same_play:
        say(
            f"{spec.algorithm} chooses its actions in another way, so it does not begin by playing as that does."
        )
    origin = {
        "path": str(source),
        "step": saved.step,
        "digest": saved.digest,
        "weights": saved.weights_digest,
        "same_play": same_play,
    }
    return origin | {"experiment": experiment_name(saved.code_folder, theirs)}


def _as_playing_head(weights: Mapping[str, Tensor], network: Network) -> dict[str, Tensor]:
    """The head that played, in the form of the one that will.

    CQL's Q is its policy's logits. An ensemble gives the mean of its members, and takes a copy for each.
    """
    ours, playing = network.state_dict(), next(iter(network.heads))
    layers = (*(f"heads.{head}" for head in _PLAYING_HEADS), _ENSEMBLE)
    source = next((layer for layer in layers if f"{layer}.weight" in weights), None)
    target = _ENSEMBLE if f"{_ENSEMBLE}.weight" in ours else f"heads.{playing}"
    if source is None or source == target or target not in layers or f"{target}.weight" not in ours:
        return {}
    actions, adopted = sum(network.action_sizes), {}
    if len(weights[f"{source}.weight"]) % actions:  # it has another action set
        return {}
    for part in ("weight", "bias"):
        if (tensor := weights.get(f"{source}.{part}")) is None:
            continue
        if source == _ENSEMBLE:
            tensor = tensor.unflatten(0, (-1, actions)).mean(0)
        if target == _ENSEMBLE:
            tensor = torch.cat([tensor] * (len(ours[f"{target}.bias"]) // actions))
        adopted[f"{target}.{part}"] = tensor
    if (gain := f"gains.{source.removeprefix('heads.')}") in weights:
        adopted[f"gains.{playing}"] = weights[gain]
    return adopted


def _same_origin(saved: dict[str, Any] | None, source: Path | None) -> bool:
    if saved is None or source is None:
        return saved is None and source is None
    if saved["path"] == str(source):
        return True
    with open_saved(source) as now:
        return saved["digest"] == now.digest

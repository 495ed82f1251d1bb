"""What a run may start from: its own earlier self, or another run's weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from undercroft.errors import UndercroftError
from undercroft.nn.network import Network
from undercroft.runs.agent import Agent
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.code import changed_modules
from undercroft.runs.folder import RunFolder, RunSpec
from undercroft.runs.identity import experiment_name, learned_play_settings
from undercroft.runs.saved import open_saved
from undercroft.system.progress import say
from undercroft.system.settings import as_json, defaults_of
from undercroft.training.adopting import ENSEMBLE, add_to_logits, as_heads_of, head_that_played
from undercroft.training.recipe import Recipe

_SHAPING = ("encoder", "trunk_dim", "core", "rnn_hidden_dim", "rnn_layers", "use_prev_action")
_PRIOR_SHIFT = "prior_shift"
_CORRECTION = "correction"
"""In the record of an origin, until `keep_starting_play` takes it out: what the source's play took off its logits."""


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
    learned = (learned_play_settings(saved) | learned_play_settings(wanted)) & wanted.settings.keys()
    for name in (*(field.name for field in recipe.fixed_fields), *sorted(learned)):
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
    """Load a run's or a file's weights. Heads that it lacks stay new. Returns a record of where they came from.

    `keep_starting_play` must follow, once the network has a prior shift of its own.
    """
    with open_saved(source) as saved:
        weights = saved.weights()
    theirs, ours = saved.spec, network.state_dict()
    shift = weights.pop(_PRIOR_SHIFT, None)
    fitting = {
        name: tensor for name, tensor in weights.items() if name in ours and ours[name].shape == tensor.shape
    }
    heads = as_heads_of(network, weights, adopts)
    fitting |= heads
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
    playing = network.playing_head
    played = head_that_played(weights, network)
    same_head = (adopts or playing == played) and any(name.startswith(f"heads.{playing}.") for name in heads)
    same_form = (f"{ENSEMBLE}.weight" in weights) == (f"{ENSEMBLE}.weight" in ours)
    loses_scores = f"gains.{played}" in weights and playing not in network.gains
    same_play = same_head and same_form and not loses_scores
    if not same_play:
        say(
            f"{spec.algorithm} chooses its actions in another way, so it does not begin by playing as that does."
        )
    origin: dict[str, Any] = {
        "path": str(source),
        "step": saved.step,
        "digest": saved.digest,
        "weights": saved.weights_digest,
        "same_play": same_play,
    }
    if same_head:
        correction = theirs.playing.get("prior_correction", 1)
        origin[_CORRECTION] = 0.0 if shift is None else (correction * shift).tolist()
    return origin | {"experiment": experiment_name(saved.code_folder, theirs)}


def keep_starting_play(agent: Agent) -> None:
    """Play takes a prior shift off the logits. The head makes up the difference between the source's and this run's."""
    origin = agent.spec.init_from
    if not origin or _CORRECTION not in origin:  # a resumed run has done this
        return
    offset = agent.correction() - torch.tensor(origin.pop(_CORRECTION))
    if not add_to_logits(agent, offset) and origin["same_play"]:
        origin["same_play"] = False
        say(
            f"{origin['path']} favoured other rare actions, and no bias of {agent.spec.algorithm}'s head can "
            "make up for that. So it does not begin by playing as that does."
        )


def _same_origin(saved: dict[str, Any] | None, source: Path | None) -> bool:
    if saved is None or source is None:
        return saved is None and source is None
    if saved["path"] == str(source):
        return True
    with open_saved(source) as now:
        return saved["digest"] == now.digest

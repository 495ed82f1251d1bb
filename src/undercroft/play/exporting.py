"""Writing an agent for use elsewhere: as a file for Undercroft, an ONNX graph, or a competition's bot."""

import json
from pathlib import Path

import numpy as np

from undercroft.errors import UndercroftError, require, unknown
from undercroft.game import Environments, Formats
from undercroft.game.registry import game_in
from undercroft.runs.checkpoints import Which
from undercroft.runs.lineage import spec_with_lineage
from undercroft.runs.policy_file import write_policy_file
from undercroft.runs.saved import open_saved, saved_spec
from undercroft.system.files import StrPath, publishing, refuse_existing

_FORMATS = ("safetensors", "onnx")
_WEIGHTS_OF_A_BOT = "policy.safetensors"


def export_policy(
    run: StrPath,
    out: StrPath,
    *,
    checkpoint: Which = None,
    format: str | None = None,
    trust_code: bool = False,
) -> None:
    """Write a run's agent as one file, or as a folder that an arena runs.

    `load_policy`, `evaluate`, `watch` and `train` take a safetensors file, which has the agent's whole lineage.
    An ONNX file has one step of the network, from what `Policy.network_inputs` gives to `logits` and `next_memory`.

    Args:
        checkpoint: An update, or `best`; by default, the newest.
        format: By default `onnx` if `out` ends in .onnx, and otherwise `safetensors`. With `nethackers`, `out` is a
            folder for that NetHack arena.
        trust_code: Allow running the run's own algorithm, encoder or core, which ONNX and a bot need.
    """
    out = Path(out)
    named = out.suffix.lower().removeprefix(".")
    bot_writers = {}
    if format not in (None, *_FORMATS):
        bot_writers = Formats.of(game_in(spec := saved_spec(Path(run)))).bot_writers()
        if format not in bot_writers:
            raise unknown(f"format for an agent of {spec.game}", str(format), (*_FORMATS, *bot_writers))
    require(
        format in (None, named) or named not in _FORMATS, f"A file of {format} cannot be called {out.name}."
    )
    refuse_existing(out)
    if (format or named) == "onnx":
        model = _as_onnx(run, checkpoint, trust_code)
        with publishing(out) as draft:
            draft.write_bytes(model)
        return
    with open_saved(Path(run), checkpoint) as saved:
        code = saved.code_folder.path / "code" if saved.spec.code else None
        contents = (saved.weights(), saved.step, spec_with_lineage(saved), saved.model, code)
        if format not in bot_writers:
            write_policy_file(out, *contents)
            return
        saved.code(trust_code)  # it raises for code that the bot would run untrusted
        with publishing(out) as folder:
            folder.mkdir()
            write_policy_file(folder / _WEIGHTS_OF_A_BOT, *contents)
            bot_writers[format](folder / _WEIGHTS_OF_A_BOT, bool(code))


def _as_onnx(run: StrPath, checkpoint: Which, trust_code: bool) -> bytes:
    from undercroft.nn.onnx_graph import Graph, UntraceableError  # the other format needs no torch
    from undercroft.play.policy import load_policy

    policy = load_policy(run, checkpoint=checkpoint, trust_code=trust_code)
    game = policy._agent.game
    fields = (*game.fields, *Environments.of(game).extra_fields)
    rng = np.random.default_rng(0)
    examples = []
    for games in (2, 3, 1):
        # Any field can hold 0 and 1.
        seen = {
            field.name: rng.integers(2, size=(games, *field.shape)).astype(field.dtype) for field in fields
        }
        examples.append(policy.network_inputs(seen, policy.initial_state(games), scores=np.zeros(games))[0])
    try:
        graph = Graph(policy.network, examples, policy._agent.logits)
    except UntraceableError:
        try:  # its code may fix the number of games
            graph = Graph(policy.network, examples[-1:], policy._agent.logits)
        except UntraceableError as error:
            raise UndercroftError(f"The network of {run} cannot be written as ONNX: {error}") from error
    facts = {
        "game": game.name,
        "actions": {head.name: list(head.options) for head in game.action_heads},
        "action_repeat": Environments.of(game).action_repeat,
        "reader": policy._agent.model_card().reader,
        "greedy": policy.greedy,
        "sample_temperature": policy.temperature,
    }
    return graph.with_metadata({name: json.dumps(value) for name, value in facts.items()})

"""Any network as an ONNX graph: for play, and for export."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import undercroft
from undercroft import UndercroftError, cli
from undercroft.nn.onnx_graph import _session

CURSOR_ENCODER = Path(__file__).parents[2] / "examples/cursor_encoder.py"
TINY = {"update_steps": 2, "batch_size": 4, "eval_every": 0, "rnn_hidden_dim": 16, "use_prev_action": True}
BRANCHING = """
import torch
from undercroft.algorithms import Encoder

class Branching(Encoder):
    width = 1

    def forward(self, features):
        signs = features["sign"].float()
        return -signs if signs.max() > 2 else signs
"""


def steps_of(dataset, names, games):
    """Batches of observations, with each game at another step."""
    for step in range(4):
        yield dataset.read(0, 10 * step, 10 * step + games, names)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("bc", {"encoder": "logbook_tty", "core": "lru"}),
        ("iql", {"encoder": "cells", "core": "lstm", "rnn_layers": 2}),
        ("rem", {"encoder": "cells", "num_heads": 2}),
        ("bc", {"encoder": str(CURSOR_ENCODER)}),
    ],
)
def test_the_graph_plays_as_torch_does_whatever_is_beside_a_game(
    algorithm, settings, nethack_store, tmp_path
):
    run = undercroft.train(algorithm, data=nethack_store, out=tmp_path / "run", **TINY | settings).run
    by_torch, by_graph = (undercroft.load_policy(run, greedy=True, trust_code=True) for _ in range(2))
    by_graph._fix_arithmetic(4, weights_stay=True)
    states = [by_torch.initial_state(3), by_graph.initial_state(3), by_graph.initial_state(1)]
    for seen in steps_of(undercroft.open_dataset(nethack_store), by_torch.observation_names, 3):
        _, wanted, states[0] = by_torch.decide(seen, states[0])
        _, given, states[1] = by_graph.decide(seen, states[1])
        _, alone, states[2] = by_graph.decide({name: array[2:] for name, array in seen.items()}, states[2])
        for name in wanted:
            torch.testing.assert_close(given[name], wanted[name], rtol=1e-4, atol=1e-4)
            assert torch.equal(alone[name], given[name][2:])
    assert (by_graph._wants_graph, by_graph._graph is None) == (True, False)


def test_a_network_that_branches_on_its_inputs_is_left_to_torch_and_not_exported(recall_store, tmp_path):
    (tmp_path / "branching.py").write_text(BRANCHING)
    run = undercroft.train(tmp_path / "branching.py", data=recall_store, out=tmp_path / "run", **TINY).run
    by_torch, playing = (undercroft.load_policy(run, trust_code=True) for _ in range(2))
    playing._fix_arithmetic(1, weights_stay=True)
    for sign in (0, 3):
        seen = {"sign": np.array([[sign]])}
        wanted, given = (
            one.decide(seen, one.initial_state()).outputs["policy"] for one in (by_torch, playing)
        )
        assert torch.equal(given, wanted)
    with pytest.raises(UndercroftError, match=r"cannot be written as ONNX: .*branching.py, line 10"):
        undercroft.export_policy(run, tmp_path / "a.onnx", trust_code=True)
    assert not (tmp_path / "a.onnx").exists()


def test_an_exported_graph_remembers_the_cue_with_nothing_of_ours(recall_run, tmp_path):
    assert cli.main(["export", str(recall_run), "--format", "onnx", "--out", str(tmp_path / "a.onnx")]) == 0
    model = onnx.load(tmp_path / "a.onnx")
    onnx.checker.check_model(model)
    assert {one.key: json.loads(one.value) for one in model.metadata_props}["actions"] == {
        "answer": ["zero", "one"]
    }
    session = _session(model.SerializeToString())
    cues = np.array([0, 1, 1, 0, 1])
    actions, memory = np.full(5, -1), np.zeros((5, 64), np.float32)
    for signs in (cues, *(np.full(5, sign) for sign in (2, 2, 3))):
        feed = {"sign": signs[:, None].astype(np.uint8), "previous_actions": actions, "memory": memory}
        logits, memory = session.run(["logits", "next_memory"], feed)
        actions = logits.argmax(-1)
    assert actions.tolist() == cues.tolist()


def test_the_monk_is_exported_and_gives_its_logits(tmp_path):
    undercroft.export_policy("builtin:monk", tmp_path / "monk.onnx")
    session = _session((tmp_path / "monk.onnx").read_bytes())
    policy = undercroft.load_policy("builtin:monk")
    env, observation, _ = undercroft.restore("builtin", episode=100, step=300)
    env.close()
    seen = {name: array[None] for name, array in observation.items()}
    inputs, _ = policy.network_inputs(seen, policy.initial_state())
    (logits,) = session.run(["logits"], {node.name: inputs[node.name] for node in session.get_inputs()})
    wanted = policy.logits(seen, policy.initial_state())[0].detach().numpy()
    np.testing.assert_allclose(logits, wanted, rtol=1e-4, atol=1e-4)


def test_a_name_that_belies_the_format_is_refused(recall_run, tmp_path):
    with pytest.raises(UndercroftError, match=r"onnx cannot be called a\.safetensors"):
        undercroft.export_policy(recall_run, tmp_path / "a.safetensors", format="onnx")

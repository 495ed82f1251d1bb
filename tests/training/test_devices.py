"""The GPU path. What can be held without a GPU is, and `make gpu-check` runs the rest."""

from contextlib import closing

import pytest
import torch
from makers import make_agent, make_agent_source

import undercroft
from undercroft.training.learner import Learner
from undercroft.training.prefetch import DeviceTransfer, Prefetched
from undercroft.training.process_group import ProcessGroup

PRESETS = ["small", "large", "paper"]
TOY_PPO = {"game": "toy", "core": "none", "certainty": 0.5, "batch_size": 8, "seq_len": 16}
TOY_PPO |= {"update_steps": 3, "online_workers": 1}


def losses(store, device, preset, updates=1, **settings):
    torch.manual_seed(0)
    agent = make_agent("iql", preset=preset, batch_size=4, seq_len=4, rnn_layers=2, **settings)
    learner = Learner(agent, ProcessGroup(torch.device(device)))
    learner.network.encoder.eval()  # dropout draws differently on each device
    with closing(Prefetched(make_agent_source(agent, store), learner.transfer)) as samples:
        samples.start()
        return [learner.update(next(samples), 1e-3)["loss"] for _ in range(updates)]


@pytest.mark.parametrize("preset", PRESETS)
def test_an_update_never_reads_a_value_from_the_device(nethack_store, preset):
    """A meta tensor has no values, so anything that would wait for a GPU raises."""
    assert [loss.device.type for loss in losses(nethack_store, "meta", preset, 2)] == ["meta"] * 2


def test_for_graphs_ppos_minibatches_have_one_shape_and_teach_the_same(tmp_path, monkeypatch):
    """Which steps are learned from is drawn anew for each rollout."""
    shapes = set()

    def noting_shapes(network, mode):
        def forward(inputs, *rest):
            shapes.add(inputs.is_first.shape)
            return network(inputs, *rest)

        return forward

    monkeypatch.setattr(torch, "compile", noting_shapes)
    found = {}
    for name in ("compile", "graphs"):
        shapes.clear()
        run = undercroft.train("ppo", out=tmp_path / name, accelerate=name, **TOY_PPO).run
        found[name] = set(shapes), undercroft.load_policy(run).network.state_dict()
    assert len(found["compile"][0]) > 1
    assert found["graphs"][0] == {(32, 1)}
    torch.testing.assert_close(found["graphs"][1], found["compile"][1], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("preset", PRESETS)
def test_bf16_is_near_float32_but_not_equal(nethack_store, preset):
    exact, rough = (
        losses(nethack_store, "cpu", preset, 2, precision=name)[1] for name in ("float32", "bf16")
    )
    assert 0 < abs(rough - exact) < 0.05 * exact


@pytest.mark.gpu
@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"accelerate": ["fused", "overlap"], "precision": "bf16"},
        {"accelerate": "compile"},
        {"accelerate": "graphs"},
    ],
    ids=str,
)
def test_a_gpu_computes_what_the_cpu_does(nethack_store, preset, settings):
    expected, found = (
        losses(nethack_store, "cpu", preset, 4),
        losses(nethack_store, "cuda", preset, 4, **settings),
    )
    assert [loss.item() for loss in found] == pytest.approx([loss.item() for loss in expected], rel=0.05)


@pytest.mark.gpu
@pytest.mark.parametrize("preset", PRESETS)
def test_an_update_does_not_wait_for_the_gpu(nethack_store, preset):
    quick = {"accelerate": ["fused", "overlap"], "precision": "bf16"}
    agent = make_agent("iql", preset=preset, batch_size=4, **quick)
    learner, source = (
        Learner(agent, ProcessGroup(torch.device("cuda"))),
        make_agent_source(agent, nethack_store),
    )
    first, second = (learner.transfer.send(next(source)) for _ in range(2))
    learner.update(first, 1e-3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        metrics = learner.update(second, 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert metrics["loss"].isfinite()


@pytest.mark.gpu
def test_ppo_learns_with_graphs_and_overlapped_copies_what_it_does_without(tmp_path, monkeypatch):
    send, sent = DeviceTransfer.send, []

    def noted(transfer, trajectory):
        sent.append(send(transfer, trajectory))
        return sent[-1]

    monkeypatch.setattr(DeviceTransfer, "send", noted)
    networks = []
    for name, accelerate in {"plain": [], "quick": ["graphs", "overlap"]}.items():
        run = undercroft.train(
            "ppo", out=tmp_path / name, device="cuda", accelerate=accelerate, **TOY_PPO
        ).run
        networks.append(undercroft.load_policy(run).network.state_dict())
    assert [trajectory.observations["sign"].is_cuda for trajectory in sent] == [True] * 3 * 4
    torch.testing.assert_close(*networks, atol=1e-3, rtol=1e-2)


@pytest.mark.gpu
def test_training_leaves_the_gpus_generator_as_it_was(recall_store, tmp_path):
    before = torch.cuda.get_rng_state()
    undercroft.train("awac", data=recall_store, out=tmp_path, update_steps=2, device="cuda")
    assert torch.cuda.get_rng_state().equal(before)


@pytest.mark.gpu
def test_a_run_made_on_a_gpu_plays_on_either(nethack_store, tmp_path):
    undercroft.train(
        "bc", data=nethack_store, out=tmp_path, update_steps=5, batch_size=4, eval_every=0, device="cuda"
    )
    played = [
        undercroft.evaluate(tmp_path, episodes=1, max_steps=20, device=name) for name in ("cpu", "cuda")
    ]
    assert [result.episodes[0]["steps"] for result in played] == [20, 20]

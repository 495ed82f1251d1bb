import json
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import undercroft
from undercroft import UndercroftError, cli
from undercroft.data.trajectory import Trajectory
from undercroft.runs.folder import RunFolder
from undercroft.runs.lineage import deciding_settings, experiment_name
from undercroft.runs.saved import saved_spec
from undercroft.training.learner import td_targets

LAKE = {"game": "FrozenLake-v1", "game_options": {"is_slippery": False, "desc": ["SFFFG"]}}
LEFT, RIGHT = 0, 2
SMALL = {"encoder_dim": 32, "eval_every": 0, "batch_size": 10, "seq_len": 4, "learning_rate": 1e-2}
SHARES = """
from undercroft.algorithms import Needs
from undercroft.algorithms.bc import BC

class Shares(BC):
    needs = Needs(fields=["dataset"])

    def loss(self, batch):
        return super().loss(batch) | {"second": batch.fields["dataset"].float()}
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def walks(name, count, right, first_seed=0):
    """Along a corridor of five cells, with that chance of a step to the right. The end pays 1."""
    env, rng = gymnasium.make(LAKE["game"], **LAKE["game_options"]), np.random.default_rng(first_seed)

    def walk(seed):
        cells, actions, outcomes = [env.reset(seed=seed)[0]], [], [(0, False, False)]
        while not any(outcomes[-1]) and len(actions) < 12:
            actions.append(RIGHT if rng.random() < right else LEFT)
            cell, *outcome, _ = env.step(actions[-1])
            cells.append(cell)
            outcomes.append(outcome)
        columns = dict(
            zip(("rewards", "terminations", "truncations"), zip(*outcomes[1:], strict=True), strict=True)
        )
        return {"observations": cells, "actions": actions, "seed": seed, **columns}

    undercroft.write_store(name, map(walk, range(first_seed, first_seed + count)), **LAKE)
    return name


def test_datasets_are_mixed_by_weight_and_a_loss_sees_which_is_which(capsys):
    data = [walks("many.store", 50, 0.2), walks("few.store", 2, 1, first_seed=100)]
    Path("shares.py").write_text(SHARES)
    flags = ["--data-weights", "0.3", "0.7", "--batch-size", "10", "--update-steps", "6", "--eval-every", "0"]
    assert (
        cli.main(
            [
                "train",
                "shares.py",
                "--data",
                *data,
                *flags,
                "--checkpoint-every",
                "3",
                "--out",
                "run",
                "--json",
            ]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["metrics"]["train/second"] == pytest.approx(0.7)

    last = Path("run/checkpoints/000000006")
    weights = (last / "network.safetensors").read_bytes()
    last.rename("aside")
    undercroft.train("shares.py", out="run")
    assert (last / "network.safetensors").read_bytes() == weights
    assert (
        undercroft.train("shares.py", data=data, out="even", update_steps=20, **SMALL).metrics["train/second"]
        < 0.1
    )
    for weights, message in (([1], "1 data_weights for 2 datasets"), ([1, 1e-3], "none of 10 rows")):
        with pytest.raises(UndercroftError, match=message):
            undercroft.train("bc", data=data, data_weights=weights, out="bad", **SMALL)


def test_opposite_mixtures_are_not_pooled_and_each_keeps_its_best_games():
    data = [walks("lost.store", 10, 0), walks("won.store", 10, 1, first_seed=100)]
    for seed, order in enumerate((data, data[::-1])):
        undercroft.train(
            "fbc",
            data=order,
            data_weights=[1, 4],
            train_seed=seed,
            out=f"runs/{seed}",
            update_steps=1,
            **SMALL,
        )
        undercroft.evaluate(f"runs/{seed}", episodes=1, workers=1)
    names = {record["algorithm"] for record in undercroft.read_results("runs")}
    assert names == {"fbc (dataset lost.store+won.store)", "fbc (dataset won.store+lost.store)"}


def test_a_run_from_before_a_setting_was_added_is_the_same_experiment():
    run = RunFolder(
        undercroft.train("iql", data=walks("a.store", 2, 1), out="run", update_steps=1, **SMALL).run
    )
    spec = run.read_spec()
    added = ("data_weights", "max_episodes", "n_step")
    earlier = replace(
        spec, settings={name: value for name, value in spec.settings.items() if name not in added}
    )
    assert experiment_name(run, earlier) == experiment_name(run, spec)
    assert deciding_settings(run, earlier) == deciding_settings(run, spec)


def test_datasets_with_other_fields_mix_and_join_on_those_that_they_share(nethack_store):
    undercroft.record(
        "random", "scored.store", observations=["scores"], episodes=1, max_steps=20, seed=7, workers=1
    )
    summary = undercroft.import_data([nethack_store, "scored.store"], "joined.store")
    assert (summary.episodes, summary.notices[0].source) == (5, "scores")
    assert undercroft.verify_store("joined.store") > 5
    settings = {"update_steps": 1, "batch_size": 4, "eval_every": 0, "holdout": 0}
    undercroft.train("bc", data=[nethack_store, "scored.store"], data_weights=[1, 1], out="run", **settings)
    assert saved_spec(Path("run")).dataset["episodes"] == 5


def test_nested_subsets_are_those_of_max_episodes_and_the_report_draws_them():
    walks("all.store", 16, 0.6)
    seeds = []
    for count in (2, 8):
        undercroft.subset_store("all.store", f"{count}.store", episodes=count, sampling="nested")
        seeds.append(
            {episode.metadata["seed"] for episode in undercroft.open_dataset(f"{count}.store").episodes}
        )
    assert seeds[0] < seeds[1]

    Path("spec.yaml").write_text(
        "algorithms: [bc]\ngrid: {data: [all.store], max_episodes: [2, 8]}\n"
        "settings: {update_steps: 1, encoder_dim: 8, eval_every: 0}\n"
        "eval: [{episodes: 8}, {episodes: 8, seeds_from: '{data}'}]"
    )
    runs = undercroft.run_sweep("spec.yaml", "out")["runs"]
    assert [Path(run["name"]).name for run in runs] == [f"bc-max_episodes={n}-data=all-seed0" for n in (2, 8)]
    for run, chosen in zip(runs, seeds, strict=True):
        assert set(saved_spec(Path(run["path"])).dataset["learned_worlds"]) == {
            f"FrozenLake-v1/{s}" for s in chosen
        }
    summary = json.loads(Path("out/report/report.json").read_text())
    sizes = {name: [point["episodes"] for point in points] for name, points in summary["data_curves"].items()}
    assert sizes == {"bc": [2, 8], "bc on seen worlds": [2, 8]}
    assert {"figures/data.png", "figures/seen.png"} <= set(summary["files"])


def test_filtered_cloning_learns_from_the_best_games_alone():
    undercroft.import_data(
        [walks("lost.store", 18, 0), walks("won.store", 2, 1, first_seed=100)], "all.store"
    )
    for algorithm, action in (("bc", LEFT), ("fbc", RIGHT)):
        undercroft.train(algorithm, data="all.store", out=algorithm, update_steps=30, **SMALL)
        assert undercroft.load_policy(algorithm).act(0)[0] == action
    clone, filtered = (saved_spec(Path(name)).dataset for name in ("bc", "fbc"))
    assert (filtered["episodes"], filtered["identity"]) == (2, clone["identity"])


def test_n_step_targets_stop_at_the_ends_of_games():
    """Each row has three steps to learn from, and three more to look ahead to."""
    is_last = torch.tensor([[0] * 6, [0, 1, 0, 0, 0, 0], [0, 0, 1, 1, 1, 1]]).bool()
    rewards = torch.tensor([[1.0, 2, 4, 8, 16, 32]] * 3)
    is_terminal = is_last & torch.tensor([[False], [True], [False]])
    targets = td_targets(Trajectory({}, None, None, rewards, None, is_last, is_terminal, None), 0.5, 3)
    assert targets.rewards.tolist() == [[3, 6, 12], [2, 2, 12], [2, 2, 4]]
    assert targets.discounts.tolist() == [[0.125] * 3, [0, 0, 0.125], [0.25, 0.5, 0]]
    assert (targets.horizons[0].tolist(), targets.horizons[2].tolist()) == ([3, 3, 3], [2, 1, 1])
    assert targets.known.tolist() == [[1, 1, 1], [1, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"core": "lstm", "rnn_hidden_dim": 16},
        {"sampler": "uniform", "data_mode": "in_memory", "seq_len": 1},
    ],
)
def test_n_steps_reach_a_reward_that_one_step_cannot_without_a_target_update(settings):
    walks("won.store", 4, 1)
    frozen = {"tau": 0, "gamma": 0.9, "normalize_rewards": False, "update_steps": 150}
    for n_step, value in ((1, 0), (5, 0.9**3)):
        run = undercroft.train(
            "iql", data="won.store", out=str(n_step), n_step=n_step, **SMALL | frozen | settings
        ).run
        assert undercroft.trace(run, "won.store")["q_values"][0, RIGHT] == pytest.approx(value, abs=0.2)


def test_an_estimate_is_near_the_true_value_of_a_policy_that_did_not_make_the_data(capsys):
    undercroft.train(
        "bc",
        data=walks("keen.store", 40, 0.8),
        out="run",
        update_steps=50,
        greedy=False,
        holdout=0.5,
        **SMALL,
    )
    policy = undercroft.load_policy("run")
    chances = policy.decide(np.arange(4), policy.initial_state(4)).state.probabilities
    moves = np.zeros((4, 5))
    for cell in range(4):
        np.add.at(moves[cell], [max(cell - 1, 0), cell, cell + 1, cell], chances[cell])
    truth = np.linalg.solve(np.eye(4) - 0.9 * moves[:, :4], moves[:, 4])[0]

    data = walks("aimless.store", 200, 0.45, first_seed=100)
    assert (
        cli.main(["estimate", "run", "--data", data, "--update-steps", "400", "--gamma", "0.9", "--json"])
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert result["value"] == pytest.approx(truth, abs=0.02)
    assert result["data_value"] < truth / 2
    assert (
        undercroft.estimate("run", data="keen.store", update_steps=1).episodes == 40
    )  # the held-out games too
    assert undercroft.estimate(
        "run", data=data, update_steps=400, gamma=0.9, greedy=True
    ).value == pytest.approx(0.9**3, abs=0.02)


def test_random_actions_are_a_protocol_and_each_game_names_its_player():
    undercroft.train("bc", data=walks("won.store", 2, 1), out="run", update_steps=30, **SMALL)
    played = undercroft.record("run", "noisy.store", random_actions=0.4, episodes=100, workers=1)
    dataset = undercroft.open_dataset("noisy.store")
    actions = np.concatenate([episode["actions"] for episode in dataset])
    assert (actions == RIGHT).mean() == pytest.approx(0.7, abs=0.06)
    assert (played.protocol["random_actions"], dataset.metadata(0)["player"]) == (
        0.4,
        "bc (greedy, random actions 0.4)",
    )

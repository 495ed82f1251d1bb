"""Restoring a moment of a recorded game, playing on from it, and tracing a policy along it."""

import json
import shutil
import statistics
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import undercroft
from undercroft import UndercroftError, cli
from undercroft.data.tape import read_tape, write_tape
from undercroft.data.tapes import find_tapes
from undercroft.replay.replays import StoredGame, captions
from undercroft.replay.viewer import Playback
from undercroft.runs.saved import saved_spec

BUILTIN = find_tapes(Path("builtin")).tape


@pytest.fixture(scope="module")
def monk_tape(tmp_path_factory):
    path = tmp_path_factory.mktemp("monk") / "monk.tape"
    undercroft.evaluate("builtin:monk", out=path, episodes=2, max_steps=600, greedy=True, workers=1)
    return path


@pytest.fixture(scope="module")
def imported_tape(tmp_path_factory):
    """The opening of a game from a ttyrec, which has the screens before play."""
    path = tmp_path_factory.mktemp("imported") / "imported.tape"
    episode = next(episode for episode in BUILTIN.episodes if "ttyrec_steps" in episode.setup)
    write_tape(path, replace(BUILTIN, episodes=[episode.cut(400)]))
    return path


@pytest.mark.parametrize("step", [0, 1, 130, -2])
@pytest.mark.parametrize("data", ["monk_tape", "imported_tape", "nethack_store", "sandbox_store"])
def test_the_recorded_action_gives_the_recorded_next_observation(data, step, request):
    path = request.getfixturevalue(data)
    recorded = undercroft.open_dataset(path)[0]
    name = "pov" if data == "sandbox_store" else "tty_chars"
    env, observation, info = undercroft.restore(path, episode=0, step=step)
    after, *_ = env.step(recorded["actions"][step])
    env.close()
    assert info["score"] == recorded["rewards"][:step].sum()
    np.testing.assert_array_equal(observation[name], recorded[name][step])
    np.testing.assert_array_equal(after[name], recorded[name][step + 1])


def test_what_cannot_be_restored_is_named(monk_tape, nethack_store, tmp_path):
    tape = read_tape(monk_tape)
    write_tape(tmp_path / "other.tape", replace(tape, episodes=[replace(tape.episodes[0], seed=1)]))
    undercroft.export_data(nethack_store, tmp_path / "a.hdf5", format="katakomba")
    with h5py.File(tmp_path / "a.hdf5", "a") as file:
        for game in file.values():
            game.attrs.pop("seed", None)
    cases = [
        (monk_tape, {"episode": 2}, "episodes 0 to 1, not 2"),
        (monk_tape, {"step": 600}, "steps 0 to 599, not 600"),
        (tmp_path / "other.tape", {"step": 3}, "departs from the tape"),
        (tmp_path / "a.hdf5", {}, "cannot be replayed: it has no seed"),
    ]
    for data, where, message in cases:
        with pytest.raises(UndercroftError, match=message):
            undercroft.restore(data, **where)


def test_a_greedy_agent_that_takes_over_its_own_game_plays_it_again(monk_tape, tmp_path):
    """So its logbook was brought up to the start."""
    options = {"start_from": monk_tape, "start_step": -200, "max_steps": 200, "greedy": True, "workers": 1}
    result = undercroft.evaluate("builtin:monk", out=tmp_path / "again.tape", **options)
    for before, again in zip(
        read_tape(monk_tape).episodes, read_tape(tmp_path / "again.tape").episodes, strict=True
    ):
        assert (again.packed_actions, again.checks) == (before.packed_actions, before.checks)
    assert [(game["start_step"], game["steps"]) for game in result.episodes] == [(400, 600)] * 2
    assert (result.protocol["start_step"], result.score_name) == (-200, "score within 200 steps of the start")


def test_the_memory_is_brought_up_to_the_start(recall_run, recall_store):
    """The cue is long gone when the agent takes over at the question."""
    result = undercroft.evaluate(
        recall_run, start_from=recall_store, start_step=3, episodes=20, greedy=True, workers=1
    )
    assert (len(result.episodes), result.mean_score) == (20, 1)


def test_repeats_have_their_own_samples_and_count_as_one_game(recall_store, tmp_path, capsys):
    words = (
        f"eval random --game toy --start-from {recall_store} --start-step -1 --episodes 4 --repeats 8 --json"
    )
    assert cli.main(words.split()) == 0
    document = json.loads(written := capsys.readouterr().out)
    scores = np.reshape([game["score"] for game in document["episodes"]], (4, 8))
    assert 0 < scores[0].mean() < 1
    assert document["standard_error"] == pytest.approx(statistics.stdev(scores.mean(1)) / 2)
    (tmp_path / "random.json").write_text(written)
    assert [game["score"] for game in undercroft.read_results(tmp_path / "random.json")] == scores.mean(
        1
    ).tolist()


def test_games_from_a_start_are_never_pooled_with_whole_ones(recall_store, tmp_path):
    run = undercroft.train("bc", data=recall_store, out=tmp_path, update_steps=1).run
    for options in (
        {},
        {"start_from": recall_store, "start_step": 1},
        {"start_from": recall_store, "start_step": 2},
    ):
        undercroft.evaluate(run, episodes=2, workers=1, **options)
    assert len({game["algorithm"] for game in undercroft.read_results(run)}) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start_step": 3}, "needs start_from"),
        ({"start_from": True, "start_step": 4}, "needs more than 4 steps"),
        ({"start_from": True, "game": "nethack"}, "games of toy, not of nethack"),
        ({"repeats": 0}, "repeats must be"),
    ],
)
def test_a_start_that_cannot_work_is_refused(options, message, recall_store):
    options = {"game": "toy"} | options | ({"start_from": recall_store} if "start_from" in options else {})
    with pytest.raises(UndercroftError, match=message):
        undercroft.evaluate("random", **options)


def test_a_game_taken_over_from_a_ttyrec_replays_from_its_new_tape(imported_tape, tmp_path):
    undercroft.record("random", tmp_path / "a.tape", start_from=imported_tape, start_step=200, max_steps=50)
    before, after = (undercroft.open_dataset(path) for path in (imported_tape, tmp_path / "a.tape"))
    np.testing.assert_array_equal(after[0]["tty_chars"][:201], before[0]["tty_chars"][:201])
    facts = {name: after.metadata(0)[name] for name in ("player", "start_step", "earlier_players")}
    assert facts == {
        "player": "random",
        "start_step": 200,
        "earlier_players": [{"player": "recording", "start_step": 0}],
    }
    assert after.steps == 250


@pytest.mark.parametrize(
    "settings", [{}, {"sampler": "replay", "core": "none", "seq_len": 1, "use_prev_action": False}]
)
def test_cloning_learns_only_the_actions_after_the_start(tmp_path, settings):
    """The first player always answers 0, and the one who takes over always 1."""
    undercroft.record(lambda seen: 0, tmp_path / "first.tape", game="toy", episodes=20, workers=1)
    undercroft.record(
        lambda seen: 1, tmp_path / "both.tape", game="toy", start_from=tmp_path / "first.tape", start_step=3
    )
    chances = []
    for name, choice in (("default", {}), ("all", {"clone_before_start": True})):
        run = undercroft.train(
            "bc", data=tmp_path / "both.tape", out=tmp_path / name, update_steps=150, **settings | choice
        ).run
        chances.append(undercroft.trace(run, tmp_path / "both.tape")["probabilities"][:, 1])
    assert chances[0][:3].min() > 0.3
    assert chances[1][:3].max() < 0.2 < 0.8 < chances[1][3]


def test_ppo_plays_from_the_starts_has_seen_their_worlds_and_resumes(monk_tape, tmp_path):
    settings = {"init": "builtin:monk", "start_from": monk_tape, "start_step": 300, "online_max_steps": 20}
    settings |= {"batch_size": 2, "seq_len": 16, "online_workers": 1, "checkpoint_every": 1, "out": tmp_path}
    undercroft.train("ppo", update_steps=3, log_every=1, learning_rate=1e-6, **settings)
    weights = (tmp_path / "checkpoints/000000003/network.safetensors").read_bytes()
    shutil.rmtree(tmp_path / "checkpoints/000000003")
    metrics = undercroft.train("ppo", out=tmp_path).metrics
    assert (metrics["online/env_steps"], metrics["online/mean_steps"], metrics["online/lost_games"]) == (
        96,
        320,
        0,
    )
    assert (tmp_path / "checkpoints/000000003/network.safetensors").read_bytes() == weights
    taped = {f"{game.task}/{game.seed}" for game in read_tape(monk_tape).episodes}
    assert set(saved_spec(tmp_path).dataset["learned_worlds"]) == taped
    assert metrics["train/clipped"] == 0


def test_a_trace_has_what_the_policy_gives_step_by_step(nethack_store, tmp_path):
    settings = {"update_steps": 2, "batch_size": 4, "core": "lstm", "use_prev_action": True, "eval_every": 0}
    policy = undercroft.load_policy(undercroft.train("iql", data=nethack_store, out=tmp_path, **settings).run)
    traced = undercroft.trace(policy, nethack_store, episode=1)
    recorded, state = dict(undercroft.open_dataset(nethack_store)[1]), policy.initial_state()
    for step, action in enumerate(recorded["actions"]):
        _, outputs, state = policy.decide({name: array[[step]] for name, array in recorded.items()}, state)
        np.testing.assert_allclose(traced["probabilities"][step], state.probabilities[0], atol=1e-5)
        assert traced["action_probabilities"][step] == traced["probabilities"][step, action]
        state = state.after(np.array([action], np.int64))
    assert traced["values"][-1] == pytest.approx(outputs["value"].item(), abs=1e-4)
    np.testing.assert_allclose(traced["q_values"][-1], outputs["q1"].minimum(outputs["q2"])[0], atol=1e-4)


def test_the_monk_agrees_with_its_own_game_and_a_store_is_replayed_for_its_inventory(
    monk_tape, nethack_store
):
    own = undercroft.trace("builtin:monk", monk_tape, episode=1)
    assert (own["probabilities"].argmax(-1) == own["actions"]).all()
    assert "values" not in own
    assert undercroft.trace("builtin:monk", nethack_store)["probabilities"].shape == (300, 121)


def test_watch_goes_to_the_disagreements_and_saves_one_as_a_picture(nethack_store, tmp_path):
    traced = undercroft.trace("builtin:monk", nethack_store)
    worst = np.argsort(traced["action_probabilities"], kind="stable")
    replay = StoredGame(undercroft.open_dataset(nethack_store), 0, traced | {"values": np.arange(300.0)})
    playback = Playback(replay, 0, 10)
    for key, step in zip("ddD", worst[[0, 1, 0]], strict=True):
        playback.press(key)
        playback.advance(1)
        assert playback.frame.step == step
    assert captions(replay, playback.frame)[-1].endswith(f"value: {worst[0]}")
    for name, flag in (("a", "--disagreement 0"), ("b", f"--start {worst[0]}")):
        assert (
            cli.main(
                f"watch {nethack_store} --policy builtin:monk {flag} --out {tmp_path}/{name}.png".split()
            )
            == 0
        )
    assert Image.open(tmp_path / "a.png").tobytes() == Image.open(tmp_path / "b.png").tobytes()


def test_watch_films_a_policy_from_a_start(monk_tape, tmp_path):
    options = {"start_from": monk_tape, "start_step": 500, "max_steps": 7}
    assert undercroft.watch("builtin:monk", tmp_path / "a.gif", episode=1, **options) == 7

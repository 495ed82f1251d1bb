import json

import numpy as np
import pytest
import torch
from makers import assert_same_arrays

import undercroft
from undercroft import UndercroftError, cli
from undercroft.nethack import NetHackChallenge, label_data, labelling, train_labeller
from undercroft.nethack.fields import ACTION_OF_KEY, KEYS, OBSERVATIONS
from undercroft.nethack.labeller import SHIPPED, load_labeller


def test_the_shipped_model_labels_real_games_that_it_never_met(real_data, tmp_path):
    accuracy = label_data(real_data / "hihack/22", tmp_path / "out.store", overwrite_actions=True)["accuracy"]
    assert accuracy["all"]["steps"] == 8048
    assert accuracy["all"]["labelled"] > 0.85
    assert min(accuracy[kind]["right"] for kind in ("all", "moves", "other commands", "typed text")) > 0.95


def test_only_the_keys_change_and_the_summary_counts_them(nethack_store, tmp_path, capsys):
    out = tmp_path / "out.store"
    assert (
        cli.main(f"data label {nethack_store} --out {out} --overwrite-actions --workers 1 --json".split())
        == 0
    )
    summary = json.loads(capsys.readouterr().out)
    true, labelled = undercroft.open_dataset(nethack_store), undercroft.open_dataset(out)
    for number, game in enumerate(true):
        assert_same_arrays(labelled[number], {name: game[name] for name in game if name != "actions"})
        assert_same_arrays(labelled.final_observation(number), true.final_observation(number))
        assert labelled.metadata(number).items() > true.metadata(number).items()
    keys, guesses = (np.concatenate([game["actions"] for game in games]) for games in (true, labelled))
    counted = {
        "steps": len(keys),
        "labelled": (guesses >= 0).mean(),
        "right": (guesses == keys)[guesses >= 0].mean(),
    }
    assert summary["accuracy"]["all"] == pytest.approx(counted)
    assert counted["right"] > 0.9
    assert undercroft.store_info(out)["model_labelled_episodes"] == len(true)
    with pytest.raises(UndercroftError, match="cannot be replayed"):
        undercroft.restore(out, episode=0, step=-1)


def test_known_keys_are_kept(nethack_store, tmp_path):
    assert label_data(nethack_store, tmp_path / "out.store", workers=1)["labelled"] == 1
    assert undercroft.store_info(tmp_path / "out.store") == undercroft.store_info(nethack_store)


def test_a_long_game_is_labelled_in_spans_as_it_is_whole(nethack_store, tmp_path, monkeypatch):
    monkeypatch.setattr(labelling, "_SPAN_STEPS", 70)
    label_data(nethack_store, tmp_path / "out.store", overwrite_actions=True, workers=1)
    whole = load_labeller(SHIPPED).infer(undercroft.open_dataset(nethack_store).read(0))
    assert undercroft.open_dataset(tmp_path / "out.store")[0]["actions"].tolist() == whole.tolist()


def test_a_run_and_a_count_stay_unknown_among_peoples_commands():
    env = NetHackChallenge(character="val-dwa-law", observation_keys=OBSERVATIONS)
    screens = [env.reset(seed=0)[0]]
    typed = b"i\x1bHLl20sd\x1b#pray\rn"
    screens += [env.step(ACTION_OF_KEY[key])[0] for key in typed]
    env.close()
    arrays = {name: np.array([screen[name] for screen in screens]) for name in OBSERVATIONS}
    inferred = bytes(
        KEYS[action] if action >= 0 else ord("?") for action in load_labeller(SHIPPED).infer(arrays)
    )
    assert arrays["tty_cursor"][3:5].tolist() == [[7, 3], [7, 15]]
    assert (inferred[:1], inferred[3:4], inferred[6:9], inferred[10:16]) == (b"i", b"?", b"??d", b"#pray\r")


def test_a_model_of_ones_own_learns_and_leaves_the_callers_generator_alone(nethack_store, tmp_path):
    before = torch.get_rng_state()
    model = tmp_path / "own.safetensors"
    assert cli.main(["data", "train-labeller", str(nethack_store), "--out", str(model)]) == 0
    summary = label_data(
        nethack_store, tmp_path / "out.store", model=model, overwrite_actions=True, workers=1
    )
    assert summary["accuracy"]["moves"]["right"] > 0.95
    assert summary["labelled"] > 0.8
    assert torch.equal(before, torch.get_rng_state())
    with pytest.raises(UndercroftError, match="learns from true keys"):
        train_labeller(tmp_path / "out.store", tmp_path / "second.safetensors")


def test_wrong_input_is_refused_and_nothing_is_written(nethack_store, recall_store, tmp_path):
    cut = tmp_path / "cut.safetensors"
    cut.write_bytes(SHIPPED.read_bytes()[:-9])
    policy = SHIPPED.parent / "agents/monk.safetensors"
    for data, name, model, message in [
        (recall_store, "out.store", None, "Only NetHack's keys"),
        (nethack_store, "out.tape", None, "not a tape"),
        (nethack_store, "out.store", cut, "not a whole labeller"),
        (nethack_store, "out.store", policy, "is not a labeller"),
        (nethack_store, "out.store", tmp_path / "missing", "is not a file"),
    ]:
        with pytest.raises(UndercroftError, match=message):
            label_data(data, tmp_path / name, model=model)
    assert list(tmp_path.iterdir()) == [cut]

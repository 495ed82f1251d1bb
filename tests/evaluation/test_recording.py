import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.evaluation.worlds import game_seeds
from undercroft.system.files import claimed
from undercroft.system.workers import WorkerFailedError

SEEDS = game_seeds("record", 0, 6)


@pytest.fixture
def faults(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("faults")
    monkeypatch.setenv("TOY_FAULTS", str(folder))
    return folder


def record(out, **options):
    return undercroft.record("demonstrator", out, **{"game": "toy", "episodes": 6, "workers": 1} | options)


def stop_at_the_fifth_game(out, faults):
    (faults / f"raise-once-{SEEDS[4]}").touch()
    with pytest.raises(WorkerFailedError):
        record(out)
    assert not out.exists()


@pytest.mark.parametrize("name", ["games.store", "games.tape"])
def test_a_recording_goes_on_from_its_finished_games(name, faults, recall_store, tmp_path):
    stop_at_the_fifth_game(tmp_path / name, faults)
    (faults / f"raise-{SEEDS[0]}").touch()  # it would fail if it were played again
    assert len(record(tmp_path / name).episodes) == 6
    (faults / f"raise-{SEEDS[0]}").unlink()
    assert [path.name for path in tmp_path.iterdir()] == [name]
    with undercroft.open_dataset(tmp_path / name) as resumed, undercroft.open_dataset(recall_store) as whole:
        assert resumed.fingerprint == whole.select(range(6)).fingerprint


def test_finished_games_that_are_damaged_or_of_other_seeds_are_not_used(faults, recall_store, tmp_path):
    stop_at_the_fifth_game(tmp_path / "a.store", faults)
    (second,) = tmp_path.glob(".a.store.unfinished/*/1.store")
    second.write_bytes(second.read_bytes()[:40])
    record(tmp_path / "a.store")
    with (
        undercroft.open_dataset(tmp_path / "a.store") as resumed,
        undercroft.open_dataset(recall_store) as whole,
    ):
        assert resumed.fingerprint == whole.select(range(6)).fingerprint

    stop_at_the_fifth_game(tmp_path / "b.store", faults)
    record(tmp_path / "b.store", seed=1)
    with undercroft.open_dataset(tmp_path / "b.store") as other:
        assert [episode.metadata["seed"] for episode in other.episodes] == list(game_seeds("record", 1, 6))


def test_two_recordings_cannot_share_an_output(tmp_path):
    with (
        claimed(tmp_path / ".a.tape.unfinished/lock", ""),
        pytest.raises(UndercroftError, match="Another process"),
    ):
        record(tmp_path / "a.tape")


@pytest.mark.parametrize("name", ["games.store", "games.tape"])
def test_a_player_that_gives_up_cuts_one_game(name, faults, tmp_path):
    (faults / "give-up").touch()
    played = record(tmp_path / name).episodes
    with undercroft.open_dataset(tmp_path / name) as dataset:
        cues = [int(episode["sign"][0, 0]) for episode in dataset]
        assert set(cues) == {0, 1}
        for cue, result, stored, arrays in zip(cues, played, dataset.episodes, dataset, strict=True):
            expected = ("cut", "no answer", 3) if cue else ("finished", None, 4)
            assert (result["end"], result.get("reason"), result["steps"]) == expected
            assert (stored.end, stored.metadata.get("reason"), stored.steps) == expected
            assert (stored.terminal, arrays["dones"].nonzero()[0].tolist()) == (not cue, [stored.steps - 1])


def test_a_smaller_recording_deletes_no_finished_game(faults, tmp_path, capfd):
    stop_at_the_fifth_game(tmp_path / "a.tape", faults)
    assert len(record(tmp_path / "a.tape", episodes=2).episodes) == 2
    (tmp_path / "a.tape").unlink()
    record(tmp_path / "a.tape")
    assert "4 of these games were finished earlier" in capfd.readouterr().err


@pytest.mark.parametrize("changed", ["mine.py", "action.txt"])
def test_a_recording_never_mixes_in_another_policys_games(faults, tmp_path, changed):
    (tmp_path / "action.txt").write_text("0")
    source = f"def act(observation):\n    return int(open({str(tmp_path / 'action.txt')!r}).read())"
    (tmp_path / "mine.py").write_text(source)
    options = {"game": "toy", "character": "chain", "episodes": 6, "workers": 1}
    (faults / f"raise-once-{SEEDS[4]}").touch()
    with pytest.raises(WorkerFailedError):
        undercroft.record(tmp_path / "mine.py", tmp_path / "a.tape", **options)
    (tmp_path / changed).write_text(source + " + 1" if changed == "mine.py" else "1")
    played = undercroft.record(tmp_path / "mine.py", tmp_path / "a.tape", **options)
    assert [game["score"] for game in played.episodes] == [1] * 6

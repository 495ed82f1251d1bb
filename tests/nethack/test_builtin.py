from collections import Counter
from pathlib import Path

import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.data.tape import write_tape
from undercroft.data.tapes import find_tapes
from undercroft.evaluation.worlds import game_seeds
from undercroft.nethack import TASKS

BUILTIN = find_tapes(Path("builtin"))


def test_the_games_are_distinct_small_and_never_evaluated():
    episodes = BUILTIN.tape.episodes
    assert len({(episode.task, episode.seed) for episode in episodes}) == len(episodes)
    played = range(game_seeds("eval", 0, 1)[0], game_seeds("training", 10**9 - 1, 10**6)[-1] + 1)
    assert not [episode.seed for episode in episodes if episode.seed in played]
    assert undercroft.store_info("builtin")["bytes"] < 6e6


def test_there_are_enough_games_of_every_task():
    counted = Counter(episode.task for episode in BUILTIN.tape.episodes)
    assert counted["mon-hum-neu"] >= 120
    assert min(counted[task] for task in TASKS) >= 5


def test_the_list_of_data_counts_them():
    counted = Counter(episode.task for episode in BUILTIN.tape.episodes)
    assert {row["task"]: row["builtin_episodes"] for row in undercroft.list_data()} == {
        t: counted[t] for t in TASKS
    }


def test_a_game_of_every_task_begins_as_it_was_taped(tmp_path):
    firsts = {episode.task: episode.cut(128) for episode in BUILTIN.tape.episodes}
    firsts["with a reward at its cut"] = BUILTIN.tape.episodes[1].cut(128)
    write_tape(tmp_path / "openings.tape", BUILTIN.keeping(list(firsts.values())).tape)
    assert undercroft.verify_store(tmp_path / "openings.tape") == len(firsts)


def test_it_is_refused_for_another_game_and_gives_way_to_a_file_of_its_name(
    tmp_path, monkeypatch, recall_store
):
    with pytest.raises(UndercroftError, match="builtin holds games of nethack, not of toy"):
        undercroft.train("bc", data="builtin", game="toy", out=tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    Path("builtin").symlink_to(recall_store)
    assert undercroft.store_info("builtin")["game"] == "toy"


def test_a_sweep_takes_it(tmp_path):
    (tmp_path / "spec.yaml").write_text("{algorithms: [bc], tasks: [mon-hum-neu], seeds: [0], data: builtin}")
    (run,) = undercroft.run_sweep(tmp_path / "spec.yaml", tmp_path / "out", dry_run=True)["runs"]
    assert run["name"] == "mon-hum-neu/bc-seed0"


@pytest.mark.parametrize(
    ("name", "games", "players"), [("medium", 100, 1), ("noisy", 240, 1), ("mixed", 405, 4)]
)
def test_the_sets_of_mixed_quality_are_listed_and_replay(name, games, players, tmp_path):
    source = f"builtin:{name}"
    (listed,) = (
        one for task in undercroft.list_data() for one in task["builtin_sets"] if one["name"] == source
    )
    episodes = find_tapes(Path(source)).tape.episodes
    assert (listed["episodes"], listed["steps"] >= 2e6) == (games, True)
    assert len({episode.metadata["player"] for episode in episodes}) == players
    assert undercroft.watch(source, tmp_path / "a.png", worst=True) == 1


def test_an_unknown_set_is_named():
    with pytest.raises(UndercroftError, match="Did you mean 'builtin:medium'"):
        undercroft.open_dataset("builtin:medum")

import pytest

from undercroft.report.analysis import Options, analyse
from undercroft.report.behaviour import survival_curve
from undercroft.report.inputs import read_inputs
from undercroft.report.tables import causes_table, rates_table
from undercroft.system.files import write_json


def scripted(path, games):
    usual = {"task": "mon-hum-neu", "score": 1, "end": "death"}
    episodes = [usual | {"seed": seed} | game for seed, game in enumerate(games)]
    document = {
        "format": "undercroft-evaluation",
        "version": 1,
        "purpose": "eval",
        "step": None,
        "store": None,
    }
    write_json(path, document | {"policy": path.stem, "protocol": {}, "episodes": episodes})
    return path


def failures(*sources):
    return analyse(read_inputs(sources), None, Options()).failures


def test_a_game_stopped_at_the_limit_is_no_death():
    ends = [(10, "death"), (20, "step_limit"), (30, "death"), (30, "no_progress"), (40, "cut")]
    curve = survival_curve([{"turns": turns, "end": end} for turns, end in ends], "turns")
    assert curve["time"] == [10, 20, 30, 40]
    assert curve["still_going"] == pytest.approx([4 / 5, 4 / 5, 4 / 15, 4 / 15])


def test_causes_and_rates_where_only_some_games_have_them(tmp_path):
    counted = {"turns": 250, "steps": 100, "idle_steps": 25, "behaviour": {"eat": 1, "pray": 0}}
    causes = [
        "killed by a newt while fainted from lack of food",
        "died of starvation while fainted",
        "killed by a newt",
    ]
    new = scripted(tmp_path / "new.json", [counted | {"cause": cause} for cause in causes] + [{"turns": 9}])
    old = scripted(tmp_path / "old.json", [{"turns": 5}] * 2)
    found = failures(new, old)
    assert causes_table(found).rows == [
        ["killed by a newt", "50.0%"],
        ["while fainted", "50.0%"],
        ["died of starvation", "25.0%"],
        ["death, of a cause that was not recorded", "25.0%"],
    ]
    assert found.rates == {"new": {"eat": 4, "pray": 0, "idle": 0.25}}
    assert rates_table(found, False).rows[0] == ["eat, per 1,000 turns", "4.0"]
    assert list(found.survival) == ["new", "old"]
    alone = failures(old, "builtin")
    assert (alone.causes, alone.rates, list(alone.survival)) == ({}, {}, ["old", "teacher"])

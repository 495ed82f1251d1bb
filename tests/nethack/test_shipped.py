"""The trained agents that come with the package."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from nethack_screens import screen

import undercroft
from undercroft import UndercroftError, cli
from undercroft.game.registry import load_game
from undercroft.nethack import TASKS
from undercroft.nethack.fields import INVENTORY
from undercroft.runs.lineage import lineage_of
from undercroft.runs.saved import open_saved, saved_spec

GAME = load_game("nethack")
BASELINES = json.loads((GAME.builtin_folder / "baselines.json").read_text())["results"]


def test_they_are_small_and_know_their_tasks():
    assert sum(file.stat().st_size for file in GAME.builtin_folder.glob("agents/*")) < 15e6
    assert saved_spec(Path("builtin:monk")).tasks == ["mon-hum-neu"]
    assert saved_spec(Path("Builtin:ALL")).tasks == sorted(TASKS)


@pytest.mark.parametrize("name", ["builtin:monk", "builtin:all"])
def test_they_play_well_by_the_protocol_of_their_baselines(name):
    """So a change to the logbook that their weights do not expect shows here. Their teacher has about 450 by then."""
    played = undercroft.evaluate(name, character="mon-hum-neu", episodes=6, max_steps=4000, workers=1)
    assert (played.policy, played.step) == (name, None)
    assert played.mean_score > 300
    (baseline,) = (result for result in BASELINES if result["name"] == name)
    assert played.protocol | {"max_steps": 1_000_000} == baseline["protocol"]


def test_they_carry_their_whole_lineage():
    with open_saved(Path("builtin:all")) as saved:
        lineage = lineage_of(saved)
    stages = [(stage.algorithm, stage.updates, stage.env_steps) for stage in lineage.stages]
    assert stages == [("bc", 30_000, 0), ("ppo", 4689, 38_412_288)]
    assert len(lineage.learned | lineage.held_out) == undercroft.store_info("builtin")["episodes"]


def test_the_monks_recipe_makes_an_agent_play_at_experience_levels_8_and_9_as_it_does_at_7(tmp_path):
    recipe = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/train_agents.py"))
    recipe["write_patient"]("builtin:all", tmp_path / "patient.safetensors")

    def chances(agent, level):
        policy = undercroft.load_policy(agent)
        seen = screen(lines={23: f"Dlvl:1 $:0 HP:50(50) Pw:5(5) AC:4 Xp:{level}/900 T:10"})
        seen |= {
            field.name: np.zeros(field.shape, field.dtype)
            for field in GAME.extra_fields
            if field.name in INVENTORY
        }
        return policy.act(seen)[1].probabilities

    at_seven = chances("builtin:all", 7)
    assert not np.allclose(chances("builtin:all", 8), at_seven)
    alike = [
        np.allclose(chances(tmp_path / "patient.safetensors", level), at_seven) for level in (7, 8, 9, 10)
    ]
    assert alike == [True, True, True, False]


def test_the_commands_take_their_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["watch", "builtin:monk", "--out", "monk.gif", "--frames", "3"]) == 0
    tiny = "--update-steps 1 --batch-size 2 --seq-len 8 --online-workers 1 --eval-every 0"
    assert cli.main(f"train ppo --init builtin:all --out run {tiny}".split()) == 0
    spec = saved_spec(Path("run"))
    assert (spec.init_from["path"], len(spec.tasks)) == ("builtin:all", len(TASKS))
    Path("spec.yaml").write_text(
        "{algorithms: ppo, tasks: val-hum-law, seeds: [0], settings: {init: 'builtin:all'}}"
    )
    assert len(undercroft.run_sweep("spec.yaml", "sweep", dry_run=True)["runs"]) == 1


def test_a_wrong_name_is_corrected_and_a_file_of_ones_own_comes_first(tmp_path, monkeypatch, recall_run):
    with pytest.raises(UndercroftError, match="Did you mean 'builtin:monk'"):
        undercroft.evaluate("builtin:mnok")
    with pytest.raises(UndercroftError, match="builtin:monk is an exported policy"):
        undercroft.load_policy("builtin:monk", checkpoint="best")
    monkeypatch.chdir(tmp_path)
    undercroft.export_policy(recall_run, "builtin:monk")
    assert saved_spec(Path("builtin:monk")).game == "toy"

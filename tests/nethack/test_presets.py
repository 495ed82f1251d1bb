"""Which form of the logbook a preset gives a run."""

import json
from pathlib import Path

import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.nethack.fields import INVENTORY
from undercroft.training.configure import resolve_config

TAPE = Path(__file__).parents[1] / "fixtures/version-1/games.tape"
RELEASED = json.loads((TAPE.parent / "presets.json").read_text())
TINY = {"update_steps": 2, "batch_size": 2, "eval_every": 0, "encoder_dim": 16, "trunk_dim": 16}


def chosen(algorithm="bc", **given):
    config = resolve_config(algorithm, None, given).groups.common
    return config.encoder, config.sample_temperature


def test_a_new_run_reads_the_inventory_if_its_data_can_give_it(nethack_store):
    assert chosen(data="builtin") == chosen(data=TAPE) == chosen("ppo") == ("logbook", 0.5)
    assert chosen(data=nethack_store) == chosen() == ("logbook_tty", 0.5)
    assert chosen(data="builtin", encoder="cells") == ("cells", 0.5)


def test_the_published_preset_is_as_it_was_released():
    settings = resolve_config("rem", None, {"preset": "paper"}).settings
    assert {name: settings[name] for name in RELEASED["paper"]} == RELEASED["paper"]


def test_an_agent_that_reads_the_inventory_says_so_and_asks_for_it(tmp_path, nethack_store):
    run = undercroft.train("bc", data=TAPE, out=tmp_path / "run", **TINY).run
    played = undercroft.evaluate(run, episodes=1, max_steps=10, workers=1)
    assert played.protocol["observations"].split() == list(INVENTORY)
    terminal = {name: array[0] for name, array in undercroft.open_dataset(nethack_store)[0].items()}
    with pytest.raises(UndercroftError, match="lacks inv_strs, inv_letters, inv_oclasses"):
        undercroft.load_policy(run).act(terminal)

    further = {"data": nethack_store, "init": run, "out": tmp_path / "further", **TINY}
    with pytest.raises(UndercroftError, match=r"has no inv_strs, .* or use --encoder logbook_tty"):
        undercroft.train("bc", **further)
    assert undercroft.train("bc", encoder="logbook_tty", **further).step == 2

import json
from pathlib import Path

import numpy as np

import undercroft
from undercroft.minecraft.encoders import Gist
from undercroft.minecraft.rules import HELD, ITEMS
from undercroft.training.configure import resolve_config

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/version-1/minecraft-presets.json").read_text())


def test_the_published_preset_is_as_it_was_released():
    settings = resolve_config("bc", None, {"game": "minecraft", "preset": "paper"}).settings
    assert settings | RELEASED["paper"] == settings


def test_a_run_with_no_recorded_games_needs_no_word_about_rare_actions(tmp_path):
    sizes = {"update_steps": 1, "batch_size": 2, "rollout_steps": 2, "online_workers": 1}
    undercroft.train("iql", game="minecraft", online_share=1, out=tmp_path, **sizes)
    assert not undercroft.load_policy(tmp_path).network.prior_shift.any()


def test_a_new_run_favours_rare_actions_and_can_still_be_assisted(sandbox_store, tmp_path):
    undercroft.train("bc", data=sandbox_store, out=tmp_path, update_steps=2, batch_size=2)
    network = undercroft.load_policy(tmp_path).network
    assert isinstance(network.encoder, Gist)
    assert network.prior_shift.max() > 0
    played = undercroft.evaluate(tmp_path, episodes=1, max_steps=8, workers=1, assist=True)
    assert played.protocol.items() >= {"assist": "on", "prior_correction": 1, "random_moves": 0.02}.items()


def test_gist_tells_apart_what_the_recipes_do_and_no_more():
    def features(wear=0, **counts):
        inventory = np.array([[counts.get(item, 0) for item in ITEMS]])
        held = np.array([[HELD.index("stone_pickaxe"), wear, 131]])
        return Gist().prepare({"pov": None, "inventory": inventory, "held": held})["direct"].tobytes()

    assert features(dirt=1, cobblestone=8) == features(wear=100, dirt=60, cobblestone=200)
    assert len({features(cobblestone=count) for count in (0, 2, 3, 8)}) == 4

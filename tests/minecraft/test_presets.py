"""What `small` is for a new run, and for one that a release began."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import undercroft
from undercroft.minecraft.encoders.gist import Gist
from undercroft.minecraft.names import HELD, ITEMS
from undercroft.training.recipe import make_recipe

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/version-1/minecraft-presets.json").read_text())
TINY = {"update_steps": 2, "batch_size": 2, "buffer_size": 50}


@pytest.mark.parametrize("preset", RELEASED)
@pytest.mark.parametrize("encoder", ["glance", "impala"])
def test_the_released_encoders_keep_the_presets_that_they_had(preset, encoder):
    settings = make_recipe("bc", None, {"game": "minecraft", "preset": preset, "encoder": encoder}).settings
    assert settings | RELEASED[preset] | {"encoder": encoder} == settings
    assert (settings["rare_share"], settings["random_moves"]) == (0, 0)


def test_asking_for_a_buffer_still_gives_one():
    def sampler(**given):
        return make_recipe("bc", None, {"game": "minecraft", **given}).settings["sampler"]

    assert (sampler(), sampler(buffer_size=1000), sampler(buffer_readers=2)) == ("clips", "replay", "replay")


def test_a_run_with_no_recorded_games_favours_none_of_their_actions():
    assert make_recipe("iql", None, {"game": "minecraft", "online_share": 1}).settings["rare_share"] == 0


def test_the_command_that_began_a_run_of_glance_resumes_it(sandbox_store, tmp_path):
    undercroft.train("bc", data=sandbox_store, out=tmp_path, encoder="glance", checkpoint_every=1, **TINY)
    last = tmp_path / "checkpoints/000000002"
    weights = (last / "network.safetensors").read_bytes()
    shutil.rmtree(last)
    undercroft.train("bc", data=sandbox_store, out=tmp_path, **TINY)
    assert (last / "network.safetensors").read_bytes() == weights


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

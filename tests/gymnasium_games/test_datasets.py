import json
from pathlib import Path

import gymnasium
import minari
import numpy as np
import odd_envs
import pytest
from minari.data_collector import EpisodeBuffer

import undercroft
from undercroft import UndercroftError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")

TINY = {"update_steps": 1, "encoder_dim": 8, "eval_every": 0}


def episodes_of(env, count):
    env.action_space.seed(0)
    for seed in range(count):
        episode = {"observations": [env.reset(seed=seed)[0]], "seed": seed}
        episode |= {name: [] for name in ("actions", "rewards", "terminations", "truncations")}
        while not any(episode["terminations"] + episode["truncations"]):
            action = env.action_space.sample()
            *outcome, _ = env.step(action)
            for name, value in zip(
                ("observations", "rewards", "terminations", "truncations"), outcome, strict=True
            ):
                episode[name].append(value)
            episode["actions"].append(action)
        yield episode


def as_minari(name, env, episodes, **options):
    buffers = [EpisodeBuffer(id=number, **episode) for number, episode in enumerate(episodes)]
    return minari.create_dataset_from_buffers(name, buffers, env, **options)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_a_minari_dataset_survives_the_trip_in_both_directions(data_format, minari_folder):
    env = gymnasium.make("CartPole-v1", max_episode_steps=16)
    scores = {"ref_min_score": 4.0, "ref_max_score": 14.0}
    original = as_minari("mine/pole-v0", env, episodes_of(env, 8), data_format=data_format, **scores)
    for source in ("mine/pole-v0", minari_folder / "mine/pole-v0"):
        dataset = undercroft.open_dataset(source)
        assert (dataset.game, len(dataset)) == ("CartPole-v1", 8)
    assert {episode.end for episode in dataset.episodes} == {"terminated", "step_limit"}

    undercroft.export_data("mine/pole-v0", "minari/back-v0", format="minari")
    back = minari.load_dataset("back-v0")
    for number, (before, after) in enumerate(zip(original, back, strict=True)):
        assert dataset.episodes[number].terminal == before.terminations[-1]
        np.testing.assert_array_equal(
            dataset.final_observation(number)["observations"], before.observations[-1]
        )
        for name in ("observations", "actions", "rewards", "terminations", "truncations"):
            np.testing.assert_array_equal(getattr(before, name), getattr(after, name), name)
    assert (back.recover_environment().spec.max_episode_steps, minari.get_normalized_score(back, 9)) == (
        16,
        0.5,
    )


def test_its_reference_scores_normalise_every_result_of_the_task():
    env = gymnasium.make("CartPole-v1")
    as_minari("pole-v0", env, episodes_of(env, 2), ref_min_score=4.0, ref_max_score=14.0)
    undercroft.train("bc", data="pole-v0", out="run", **TINY)
    clone = undercroft.evaluate("run", episodes=2, workers=1)
    assert clone.means()["mean_normalized_score"] == pytest.approx(10 * (clone.mean_score - 4))
    random = undercroft.evaluate("random", game="CartPole-v1", episodes=2, workers=1)
    Path("random.json").write_text(json.dumps(random.to_json()))
    records = undercroft.read_results(["run", "random.json"], "normalized")
    assert [record["score"] for record in records] == pytest.approx(
        [10 * (r["raw_score"] - 4) for r in records]
    )
    assert (len(records), {record["step_limit"] for record in records}) == (4, {None})


def test_nested_spaces_and_shifted_actions_survive_too(minari_folder, capsys):
    env = gymnasium.make("Echo-v0", actions="grid")
    episodes = list(episodes_of(env, 2))
    undercroft.write_store("games.store", episodes, game=env)
    undercroft.export_data("games.store", minari_folder / "echo-v0", format="minari")
    exported = minari.load_dataset("echo-v0")[1]
    np.testing.assert_array_equal(exported.actions, episodes[1]["actions"])
    np.testing.assert_array_equal(
        exported.observations["parts"][1], [o["parts"][1] for o in episodes[1]["observations"]]
    )
    assert (
        undercroft.open_dataset("echo-v0").fingerprint == undercroft.open_dataset("games.store").fingerprint
    )


def test_nethack_comes_back_from_minari_as_nethack(nethack_store, minari_folder):
    undercroft.export_data(nethack_store, minari_folder / "monk-v0", format="minari")
    before, after = map(undercroft.open_dataset, (nethack_store, "monk-v0"))
    assert (after.game, after.fingerprint) == ("nethack", before.fingerprint)
    assert [(e.end, e.metadata) for e in after.episodes] == [(e.end, e.metadata) for e in before.episodes]


def test_data_with_no_environment_trains_and_plays_once_one_is_named():
    env = gymnasium.make("CartPole-v1")
    undercroft.write_store("games.store", episodes_of(env, 2), game=(env.observation_space, env.action_space))
    undercroft.train("bc", data="games.store", out="run", update_steps=1)
    with pytest.raises(UndercroftError, match="Name one by --game"):
        undercroft.evaluate("run")
    assert undercroft.evaluate("run", game="CartPole-v1", episodes=1).episodes[0]["task"] == "CartPole-v1"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"id": "Other-v0", "entry_point": "os:mkdir", "kwargs": {"path": "made"}},
            "os is not a module of env",
        ),
        (
            {"id": "Other-v0", "entry_point": "numpy:savez", "kwargs": {"file": "made"}},
            "is not registered here",
        ),
        ({"id": "Other-v0", "entry_point": "download.code:Env"}, "code that has not been run here"),
        (
            {
                "additional_wrappers": [
                    {"name": "X", "entry_point": "numpy:savez", "kwargs": {"file": "made"}}
                ]
            },
            "is not a Gymnasium wrapper",
        ),
    ],
)
def test_a_datasets_spec_cannot_call_what_it_likes(change, message, minari_folder, monkeypatch):
    env = gymnasium.make("CartPole-v1")
    as_minari("pole-v0", env, episodes_of(env, 1))
    path = minari_folder / "pole-v0/data/metadata.json"
    facts = json.loads(path.read_text())
    path.write_text(json.dumps(facts | {"env_spec": json.dumps(json.loads(facts["env_spec"]) | change)}))
    Path("download").mkdir()
    Path("download/code.py").write_text("open('made', 'w')")
    monkeypatch.syspath_prepend(".")
    undercroft.train("bc", data="pole-v0", out="run", update_steps=1)
    with pytest.raises(UndercroftError, match=message):
        undercroft.evaluate("run")
    assert not list(Path().glob("made*"))


def test_an_id_that_is_not_here_says_how_to_get_it():
    with pytest.raises(UndercroftError, match="run: minari download D4RL/minigrid/fourrooms-v0"):
        undercroft.open_dataset("D4RL/minigrid/fourrooms-v0")


def test_episodes_that_repeat_by_chance_are_all_kept():
    step = {
        "observations": [0, 4],
        "actions": [1],
        "rewards": [0],
        "terminations": [False],
        "truncations": [True],
    }
    for name in ("a.store", "b.store"):
        undercroft.write_store(name, [step] * 3, game="FrozenLake-v1")
    assert undercroft.import_data(["a.store", "b.store"], "both.store").episodes == 6
    undercroft.write_store("dry.store", [step], game="FrozenLake-v1", game_options={"is_slippery": False})
    with pytest.raises(UndercroftError, match=r"holds one game.*is_slippery=False"):
        undercroft.import_data(["a.store", "dry.store"], "mixed.store")


def test_a_list_of_observations_is_by_step_whatever_its_entries():
    pair = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(5)] * 2)
    flags = {"terminations": [0, 1], "truncations": [0, 1]}
    episode = {"observations": [[0, 1], [2, 3]], "actions": [0, 1], "rewards": [0, 0], **flags}
    undercroft.write_store("games.store", [episode], game=(pair, gymnasium.spaces.Discrete(2)))
    assert undercroft.open_dataset("games.store")[0]["observations.0"].tolist() == [0, 2]
    undercroft.export_data("games.store", "minari/pairs-v0", format="minari")
    assert minari.load_dataset("pairs-v0")[0].truncations.tolist() == [False, True]


def pole(**changes):
    flags = {"terminations": [False, False, True], "truncations": [False] * 3}
    return {"observations": np.ones((4, 4)), "actions": [0, 1, 0], "rewards": [1, 1, 0.5], **flags} | changes


def test_observations_may_number_the_steps_or_one_more():
    episodes = [
        pole(metadata={"player": np.str_("me"), "score": 99}),
        pole(observations=np.ones((3, 4)), terminations=[0] * 3),
    ]
    assert undercroft.write_store("games.store", iter(episodes), game="CartPole-v1").steps == 6
    dataset = undercroft.open_dataset("games.store")
    assert [(e.end, e.terminal, bool(e.final)) for e in dataset.episodes] == [
        ("terminated", True, True),
        ("cut", False, False),
    ]
    assert dataset.metadata(0) == {"score": 2.5, "player": "me"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": np.ones((4, 5))}, r"observations has the shape \[4, 5\], and must have \[4, 4\]"),
        ({"observations": np.ones((6, 4))}, "observations has 6 rows"),
        ({"observations": [[1] * 4, [1] * 4, [1, np.nan, 1, 1]]}, "observations has NaN at step 2"),
        ({"observations": np.full((4, 4), 1e60)}, "observations has values that float32 cannot hold"),
        ({"rewards": [1, np.inf, 1]}, "rewards has infinity at step 1"),
        ({"rewards": [1, 1]}, r"rewards has the shape \[2\]"),
        ({"actions": [0, 2, 0]}, "actions has 2 at step 1, which is out of range"),
        ({"actions": [0, 0, -1]}, "actions has -1 at step 2"),
        ({"actions": [0, 0.5, 0]}, "actions, from step 1, has values that int32 cannot hold"),
        ({"terminations": [False, True, True]}, "terminations is true at step 1, before the last"),
        ({"truncation": True}, "Unknown key 'truncation'. Did you mean 'truncations'"),
        ({"metadata": {"env": odd_envs}}, "metadata cannot be kept as JSON"),
    ],
)
def test_a_bad_episode_is_refused_by_its_number_and_field(change, message):
    with pytest.raises(UndercroftError, match=f"In episode 1: {message}"):
        undercroft.write_store("games.store", [pole(), pole(**change)], game="CartPole-v1")
    assert not list(Path().iterdir())


def test_nethack_can_be_relabelled_and_trained_on(nethack_store):
    source = undercroft.open_dataset(nethack_store)

    def relabelled(change):
        for arrays, episode in zip(source, source.episodes, strict=True):
            yield {
                "observations": {name: arrays[name] for name in ("tty_chars", "tty_colors", "tty_cursor")},
                "actions": arrays["actions"],
                "rewards": change(arrays["rewards"]),
                "terminations": arrays["dones"] & episode.terminal,
                "truncations": arrays["dones"] & (not episode.terminal),
                "metadata": episode.metadata,
            }

    undercroft.write_store("same.store", relabelled(lambda rewards: rewards), game="nethack")
    assert undercroft.open_dataset("same.store").fields == source.fields
    undercroft.write_store("halved.store", relabelled(lambda rewards: rewards - 0.5), game="nethack")
    np.testing.assert_array_equal(
        undercroft.open_dataset("halved.store")[1]["rewards"], source[1]["rewards"] - 0.5
    )
    result = undercroft.train(
        "iql", data="halved.store", out="run", update_steps=2, batch_size=4, eval_every=0
    )
    assert np.isfinite(result.metrics["train/td_error"])

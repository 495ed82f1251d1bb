"""Every environment and wrapper of ours, with Gymnasium's and Minari's own tools."""

from contextlib import closing
from functools import partial

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate
from minerl_files import make_minerl_python

from undercroft.minecraft import AgentView
from undercroft.minecraft.agent_view import JointView
from undercroft.minecraft.joint_actions import PACES
from undercroft.minecraft.sandbox.env import world_of
from undercroft.nethack import OfflineNetHackChallengeWrapper

STEPS = 3
EXPORTED = EnvSpec("undercroft/dataset-v0", "undercroft.sources.exported_env:ExportedEnv")

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*WARN.*(different from the unwrapped|symmetric and normalized)"
)


@pytest.fixture(
    params=[
        "nethack",
        "katakomba",
        "sandbox",
        "agent",
        "joint",
        "minerl",
        "exported nethack",
        "exported sandbox",
    ]
)
def make(request, tmp_path):
    """Each game lasts `STEPS`, by a limit of the environment's own, so that its last `info` has `end`."""
    limit = {"max_episode_steps": STEPS}

    def limited(name, **options):
        return gymnasium.make(
            EnvSpec(
                f"limited/{name}", gymnasium.spec(f"undercroft/{name}").entry_point, kwargs=limit | options
            )
        )

    nethack = partial(limited, "NetHackChallenge-v0", character="mon-hum-neu")
    sandbox = partial(limited, "Sandbox-v0")
    exported = partial(gymnasium.make, EXPORTED, max_steps=STEPS)
    return {
        "nethack": nethack,
        "katakomba": lambda: OfflineNetHackChallengeWrapper(nethack()),
        "sandbox": sandbox,
        "agent": lambda: AgentView(sandbox(), assist=True),
        "joint": lambda: JointView(sandbox(), next(iter(PACES.values()))),
        "minerl": partial(limited, "MineRL-v0", python=str(make_minerl_python(tmp_path))),
        "exported nethack": partial(exported, game="nethack", task="mon-hum-neu"),
        "exported sandbox": partial(exported, game="minecraft", task="sandbox"),
    }[request.param]


def play(env, seed):
    """A whole game's observations and actions."""
    env.action_space.seed(seed)
    actions = [env.action_space.sample() for _ in range(STEPS)]
    first = env.reset(seed=seed)[0]
    steps = [env.step(action) for action in actions]
    assert steps[-1][4]["end"] == "step_limit"
    return [first, *(step[0] for step in steps)], actions


def stacked(space, values):
    return concatenate(space, values, create_empty_array(space, len(values)))


def test_gymnasiums_checks_pass_and_a_spec_rebuilds_the_same_game(make):
    with make() as env, gymnasium.make(EnvSpec.from_json(env.spec.to_json())) as rebuilt:
        check_env(env, skip_close_check=True)
        assert type(rebuilt) is type(env)
        assert data_equivalence(play(rebuilt, 1), play(env, 1), exact=True)


@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
def test_a_vector_environment_plays_the_games_that_one_would(make, vector):
    with make() as env:
        games = [play(env, seed) for seed in (1, 2)]
    with closing(vector([make, make])) as envs:
        seen = [envs.reset(seed=[1, 2])[0]]
        for actions in zip(*(actions for _, actions in games), strict=True):
            observation, _, _, truncated, info = envs.step(stacked(env.action_space, actions))
            seen.append(observation)
        assert (truncated.tolist(), info["end"].tolist()) == ([True] * 2, ["step_limit"] * 2)
        for observation, expected in zip(seen, zip(*(game for game, _ in games), strict=True), strict=True):
            np.testing.assert_equal(list(iterate(envs.observation_space, observation)), list(expected))
        assert envs.step(envs.action_space.sample())[0] in envs.observation_space  # it resets by itself


def test_observation_wrappers(make):
    with make() as env:
        stack = wrappers.FrameStackObservation(env, 2)
        first_key = wrappers.FilterObservation(env, list(env.observation_space)[:1])
        for wrapped in (
            stack,
            first_key,
            wrappers.FlattenObservation(env),
            wrappers.TimeAwareObservation(wrappers.TimeLimit(env, 9)),
        ):
            assert all(observation in wrapped.observation_space for observation in play(wrapped, 1)[0])


def collected(env, tmp_path, monkeypatch, playing):
    pytest.importorskip("jax", reason="Minari's DataCollector needs jax")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    with minari.DataCollector(env, record_infos=True) as collector:
        played = playing(collector)
        collector.create_dataset("games-v0")
    return played, minari.load_dataset("games-v0")


@pytest.mark.filterwarnings("ignore:`.*` is set to None")
def test_minari_collects_games_with_their_infos(make, tmp_path, monkeypatch):
    games, dataset = collected(
        make(), tmp_path, monkeypatch, lambda env: [play(env, seed) for seed in (1, 2)]
    )
    with dataset.recover_environment() as env:
        first, info = env.reset(seed=2)
    np.testing.assert_equal(first, games[1][0][0])
    episode = dataset[1]
    assert (len(dataset), episode.truncations.tolist()) == (2, [False, False, True])
    assert {name: len(values) for name, values in (episode.infos or {}).items()} == dict.fromkeys(
        info, STEPS + 1
    )
    expected = stacked(env.observation_space, games[1][0])
    for name in expected.keys() - {"pov"}:  # Minari stores pictures as JPEGs
        np.testing.assert_equal(episode.observations[name], expected[name])


@pytest.mark.filterwarnings("ignore:`.*` is set to None")
def test_minari_stores_milestones_as_flags(tmp_path, monkeypatch):
    def find_a_log(env):
        env.reset(options={"minari_autoseed": True})
        world_of(env).inventory.add("log")
        return env.step(np.zeros(10, np.int64))[4]

    info, dataset = collected(
        AgentView(gymnasium.make("undercroft/Sandbox-v0")), tmp_path, monkeypatch, find_a_log
    )
    assert info["milestones"] == ["log"]
    assert np.argwhere(dataset[0].infos["milestones"]).tolist() == [[1, 0]]

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from nle import nethack

from undercroft import UndercroftError
from undercroft.nethack import TASKS, NetHackChallenge
from undercroft.nethack.demonstrator import Demonstrator
from undercroft.nethack.fields import OBSERVATIONS
from undercroft.nethack.keys import ACTION_OF_KEY, KEYS
from undercroft.nethack.tasks import task_name

ESCAPE, SEARCH = ACTION_OF_KEY[27], ACTION_OF_KEY[ord("s")]


def make(character="mon-hum-neu", **options):
    return NetHackChallenge(character=character, observation_keys=OBSERVATIONS, **options)


def screens(env, seed):
    return np.stack(
        [env.reset(seed=seed)[0]["tty_chars"], *(env.step(n % 8)[0]["tty_chars"] for n in range(60))]
    )


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_gymnasium_accepts_it():
    env = make(render_mode="ansi")
    check_env(env)
    env.reset(seed=1)
    assert "Dlvl:1" in env.render()


@pytest.mark.filterwarnings("error:Not in moveloop")
def test_a_game_that_opens_by_asking_for_a_scrolls_name_begins():
    env = make()
    assert env.reset(seed=10**15 + 3506)[1]["turns"] == 1
    assert env.step(SEARCH)[4]["turns"] == 2


def test_the_seed_decides_the_game_whatever_was_played_before():
    env = make()
    first, other = screens(env, 5), screens(env, 6)
    assert not np.array_equal(first, other)
    np.testing.assert_array_equal(screens(env, 5), first)
    fresh = make()
    fresh.seed(5, 5)
    np.testing.assert_array_equal(screens(fresh, None), first)


def test_the_no_progress_limit_is_a_true_thousand_steps_and_a_truncation():
    env = make()
    env.reset(seed=1)
    env.step(SEARCH)
    for _ in range(999):
        assert env.step(ESCAPE)[2:4] == (False, False)
    observation, _, terminated, truncated, info = env.step(ESCAPE)
    assert (terminated, truncated, info["end"], info["depth"]) == (False, True, "no_progress", 1)
    assert b"Dlvl:1" in observation["tty_chars"].tobytes()
    with pytest.raises(UndercroftError, match="reset"):
        env.step(ESCAPE)


def test_the_step_limit_is_a_truncation():
    env = make(max_episode_steps=3)
    env.reset(seed=1)
    assert [env.step(SEARCH)[4].get("end") for _ in range(3)] == [None, None, "step_limit"]


def test_quitting_is_told_apart_from_death():
    env = make()
    env.reset(seed=1)
    env.step(ACTION_OF_KEY[0x80 | ord("q")])
    _, _, terminated, _, info = env.step(ACTION_OF_KEY[ord("y")])
    assert (terminated, info["end"]) == (True, "quit")


def test_a_death_reports_the_last_live_score_and_depth():
    env = NetHackChallenge(character="val-dwa-law", observation_keys=[*OBSERVATIONS, "blstats"])
    observation, info = env.reset(seed=3)
    player, total = Demonstrator(np.random.default_rng(0)), info["score"]
    while "end" not in info:
        live = observation["blstats"]
        observation, reward, _, _, info = env.step(player.act(observation))
        total += reward
    assert info["end"] == "death"
    assert not observation["blstats"].any()
    assert info["depth"] == live[nethack.NLE_BL_DEPTH] > 1
    assert info["score"] == live[nethack.NLE_BL_SCORE] == total > 0


def test_a_real_game_replays_from_its_seed(real_data):
    live = np.load(real_data / "autoascend/live/wiz-elf-cha-seed201.npz")
    env = make(str(live["character"]))
    env.reset(seed=int(live["seed"]))
    steps = [env.step(action) for action in live["actions"]]
    np.testing.assert_array_equal([step[0]["tty_chars"] for step in steps[:-1]], live["tty_chars"][1:-1])
    assert [step[1] for step in steps] == live["rewards"].tolist()
    assert steps[-1][4]["end"] == "death"


def test_the_keys_are_nles():
    assert list(KEYS) == [int(action) for action in nethack.ACTIONS]
    assert ACTION_OF_KEY[list(b'"$+k\0')].tolist() == [109, 120, 105, 0, -1]


def test_the_tasks_are_the_papers():
    categories = [task.category for task in TASKS.values()]
    assert [categories.count(name) for name in ("base", "extended", "complete")] == [13, 15, 10]
    assert (TASKS["mon-hum-neu"].mean_score, TASKS["wiz-hum-cha"].mean_score) == (17456.05, 5316.82)


def test_task_names_as_people_type_them():
    assert task_name(" MON-HUM-NEU") == task_name("mon-hum-neu-mal") == "mon-hum-neu"
    with pytest.raises(UndercroftError, match="Did you mean 'mon-hum-neu'"):
        make("mon-hum-nue")

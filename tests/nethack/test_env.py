import gc
import pickle
import re
import resource
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from makers import run_python
from nle import nethack

from undercroft import UndercroftError
from undercroft.game import GameInterruptedError
from undercroft.nethack import TASKS, NetHackChallenge
from undercroft.nethack.demonstrator import Demonstrator
from undercroft.nethack.fields import ACTION_OF_KEY, KEYS, OBSERVATIONS
from undercroft.nethack.pictures import draw_terminal
from undercroft.nethack.tasks import task_name

ESCAPE, SEARCH = ACTION_OF_KEY[27], ACTION_OF_KEY[ord("s")]


def make(character="mon-hum-neu", **options):
    return NetHackChallenge(character=character, observation_keys=OBSERVATIONS, **options)


def screens(env, seed):
    return np.stack(
        [env.reset(seed=seed)[0]["tty_chars"], *(env.step(n % 8)[0]["tty_chars"] for n in range(60))]
    )


def test_importing_undercroft_after_gymnasium_registers_the_ids():
    script = """
import gymnasium, undercroft
print(*sorted(name for name in gymnasium.registry if name.startswith("undercroft/")))
"""
    assert run_python(script) == "undercroft/MineRL-v0 undercroft/NetHackChallenge-v0 undercroft/Sandbox-v0\n"


def test_rendering_does_not_depend_on_what_is_observed(capsys):
    def rendered(mode):
        env = NetHackChallenge(character="mon-hum-neu", observation_keys=["blstats"], render_mode=mode)
        assert list(env.reset(seed=1)[0]) == list(env.observation_space) == ["blstats"]
        return env.render()

    np.testing.assert_array_equal(rendered("rgb_array"), draw_terminal(make().reset(seed=1)[0]))
    rendered("full")
    printed = capsys.readouterr().out
    assert printed.startswith("Hello Agent")
    assert "\nb an uncursed +1 robe (being worn)\n" in printed
    assert "m@" in printed
    assert "Dlvl:1" in rendered("ansi")
    with pytest.raises(UndercroftError, match="Did you mean 'rgb_array'"):
        rendered("rgb-array")


@pytest.mark.parametrize(
    ("character", "welcome"),
    [("val-dwa-law", b"lawful dwarven Valkyrie"), ("wiz-elf-cha-fem", b"chaotic female elven Wizard")],
)
def test_wizard_mode_plays_the_character_asked_for(character, welcome):
    env = NetHackChallenge(character=character, wizard=True)
    message = env.reset(seed=1)[0]["message"].tobytes()
    assert message.startswith(b"Hello wizard" if b"elven" in welcome else b"Velkommen wizard")
    assert welcome in message


def test_actions_choose_the_keys():
    env = make(actions=[nethack.Command.ESC, nethack.Command.SEARCH])
    env.reset(seed=1)
    assert env.action_space.n == 2
    assert [env.step(action)[4]["turns"] for action in (0, 1, 0)] == [1, 2, 2]
    for actions in ([], ["s"], [256]):
        with pytest.raises(UndercroftError, match="key codes"):
            make(actions=actions)


def test_a_level_seed_fixes_the_next_games_level_whatever_the_other_seeds():
    env = make()

    def place(seed):
        return env.reset(seed=seed)[0]["tty_cursor"].tolist()

    plain = [place(1), place(2)]
    assert env.seed(1, lgen=7) == (1, 1, False, 7)
    fixed = place(None)
    env.seed(lgen=7)
    assert place(2) == fixed
    assert plain[0] != plain[1]
    assert [place(1), place(2)] == plain


def test_a_pickle_has_the_settings_and_the_games_to_come():
    env = make(actions=nethack.ACTIONS[:8], no_progress_timeout=77, wizard=True)
    env.reset(seed=5)
    twin = pickle.loads(pickle.dumps(env))
    gc.collect()
    assert (twin.action_space.n, twin.no_progress_timeout) == (8, 77)
    with pytest.raises(UndercroftError, match="reset"):
        twin.step(0)
    np.testing.assert_array_equal(screens(twin, None), screens(env, None))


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


def test_the_start_time_follows_the_seed_and_not_the_clock(tmp_path):
    env = make(savedir=tmp_path, save_ttyrec_every=1, max_episode_steps=1)
    for seed, options in [(5, None), (6, None), (5, None), (5, {"start_time": 1_234_567_890})]:
        env.reset(seed=seed, options=options)
        env.step(SEARCH)
    env.close()
    xlogfile = next(tmp_path.glob("*xlogfile")).read_text()  # NetHack's own account of each game
    start_times = [int(seconds) for seconds in re.findall(r"starttime=(\d+)", xlogfile)]
    assert start_times == [1_626_203_566, 1_698_629_140, 1_626_203_566, 1_234_567_890]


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


def press(env, keys):
    return [env.step(ACTION_OF_KEY[key]) for key in keys][-1][4]


def go_downstairs(env, first=None):
    observation, info = first or env.reset(seed=3)
    player = Demonstrator(np.random.default_rng(0))
    while info["depth"] == 1:
        assert "end" not in info
        observation, _, _, _, info = env.step(player.act(observation))
    return info


@contextmanager
def full_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_loses_the_game_and_the_next_is_played_once_there_is_room():
    env = make("val-dwa-law")
    expected = go_downstairs(env)
    with full_disk():
        with pytest.raises(GameInterruptedError, match=r"could not write.*TMPDIR"):
            go_downstairs(env)
        with pytest.raises(GameInterruptedError, match="cannot make its files"):
            env.reset()
    assert go_downstairs(env) == expected


@pytest.mark.parametrize(
    ("go_on", "max_steps"),
    [(go_downstairs, 999), (lambda env, _: press(env, b"\xf1y"), 999), (lambda env, _: press(env, b"ss"), 2)],
    ids=["stairs", "quit", "step limit"],
)
def test_a_game_whose_folder_is_removed_is_lost_however_it_goes_on(tmp_path, monkeypatch, go_on, max_steps):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    env = make("val-dwa-law", max_episode_steps=max_steps)
    first = env.reset(seed=3)
    shutil.rmtree(tmp_path / "temporary")
    with pytest.raises(GameInterruptedError, match="temporary folder"):
        go_on(env, first)
    np.testing.assert_equal(env.reset(seed=3), first)
    assert press(env, b"\xf1y")["end"] == "quit"


def teleport(env, depth):
    """In wizard mode, with Ctrl-V as the last action."""
    env.step(len(KEYS))
    return press(env, b"%d\r" % depth)


def test_a_panic_is_an_ending_only_if_it_is_no_fault_of_the_disks():
    env = make()
    log = Path(env.nethack._vardir, "paniclog")
    verdicts = []
    for reason in ("relmon: mon not in list.\n", "cannot write 13440 bytes to file #5\n", "can"):
        log.write_text(f"3.6.7 20261231 124028 0 -: panic {reason}")
        verdicts.append(env._folder.logs_a_bug())
    assert verdicts == [True, False, False]


@pytest.mark.skipif(sys.platform != "linux", reason="only there is the loaded library changed")
def test_the_rogue_level_prints_no_warning(capfd):
    env = NetHackChallenge(character="val-dwa-law", wizard=True, actions=[*KEYS, 22])
    env.reset(seed=1)
    for depth in range(15, 19):  # it is one of these
        assert teleport(env, depth)["depth"] == depth
        press(env, b"\x1b\x1b")
    assert "ROGUEOPTS" not in capfd.readouterr().err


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

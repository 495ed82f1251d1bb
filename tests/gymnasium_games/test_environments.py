import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import odd_envs
import onnxruntime
import pytest
from PIL import Image

import undercroft
from undercroft import UndercroftError, cli
from undercroft.config.files import parse_keywords
from undercroft.game.registry import choose_game, load_game
from undercroft.gym.crafter import ACHIEVEMENTS, ACTIONS, CrafterEnv

SMALL = {"encoder_dim": 32, "batch_size": 16, "seq_len": 4, "eval_every": 0, "learning_rate": 1e-2}
ECHO = "odd_envs:Echo-v0"
WRAPPED = """
import gymnasium
from pay import FACTOR

def make_env(length=7):
    env = gymnasium.make("CartPole-v1", max_episode_steps=length)
    return gymnasium.wrappers.TransformReward(env, lambda reward: FACTOR * reward)
"""


def run_json(capsys, *words):
    capsys.readouterr()
    assert cli.main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def score_in(env, policy, games=5):
    """By a user's own loop, in the environment's own forms."""
    total = 0
    for seed in range(games):
        (observation, _), state, is_over = env.reset(seed=seed), None, False
        while not is_over:
            action, state = policy.act(observation, state)
            observation, reward, terminated, truncated, _ = env.step(action)
            total += reward
            is_over = terminated or truncated
    return total / games


def test_a_clone_balances_the_pole_and_goes_through_every_command(cartpole_store, capsys):
    undercroft.train("bc", data=cartpole_store, out="run", update_steps=300, **SMALL)
    result = run_json(capsys, "eval", "run", "--episodes", 3, "--workers", 1)
    assert (result["game"], result["mean_score"], result["whole_games"]) == ("CartPole-v1", 500, True)
    assert [game["seen"] for game in result["episodes"]] == [False] * 3

    undercroft.export_policy("run", "agent.safetensors")
    undercroft.export_policy("run", "agent.onnx")
    policy = undercroft.load_policy("agent.safetensors")
    assert score_in(gymnasium.make("CartPole-v1"), policy, games=1) == 500
    with pytest.raises(UndercroftError, match=r"has the shape \[3\], and its space \[4\]"):
        policy.act(np.zeros(3))
    states = undercroft.open_dataset(cartpole_store)[0]["observations"]
    graph = onnxruntime.InferenceSession("agent.onnx")
    (logits, *_) = graph.run(None, policy.network_inputs(states, policy.initial_state(200))[0])
    np.testing.assert_array_equal(logits.argmax(-1), policy.decide(states, policy.initial_state(200)).actions)

    undercroft.make_report(["run", cartpole_store], "report")
    page = Path("report/index.html").read_text()
    assert ("CartPole-v1" in page, "within 500" in page, Path("report/figures/replay-1.gif").exists()) == (
        True,
        False,
        True,
    )


def test_ppo_learns_from_nothing_and_resumes_only_with_its_options(capsys):
    flags = [
        "--encoder-dim",
        32,
        "--batch-size",
        8,
        "--online-workers",
        1,
        "--learning-rate",
        0.01,
        "--out",
        "run",
    ]
    run_json(
        capsys, "train", "ppo", "--game", ECHO, "--game-options", "actions=grid", "--update-steps", 15, *flags
    )
    assert score_in(odd_envs.Echo("grid"), undercroft.load_policy("run", greedy=True)) == 3
    assert run_json(capsys, "train", "ppo", "--out", "run")["step"] == 15
    with pytest.raises(
        UndercroftError, match=r"cannot be resumed, because variant was options actions='grid', "
    ):
        undercroft.train("ppo", out="run", game_options={"pay": 2})
    doubled = undercroft.evaluate("run", game_options={"pay": 2}, greedy=True, episodes=2, workers=1)
    assert (doubled.mean_score, doubled.protocol["options"]) == (6, "actions='grid' pay=2")


@pytest.mark.parametrize(
    ("algorithm", "actions", "settings"),
    [
        ("cql", "grid", {"alpha": 10}),
        ("iql", "switches", {"sampler": "uniform", "data_mode": "in_memory", "seq_len": 1, "batch_size": 64}),
        ("awac", "shifted", {"core": "lstm", "rnn_hidden_dim": 16}),
        ("rem", "shifted", {"core": "lru", "rnn_hidden_dim": 16}),
    ],
)
def test_values_are_learned_from_random_play_with_each_kind_of_action(algorithm, actions, settings, capsys):
    undercroft.record(
        "random", "games.store", game=ECHO, game_options={"actions": actions}, episodes=150, workers=1
    )
    undercroft.train(
        algorithm, data="games.store", out="run", update_steps=200, gamma=0.5, **SMALL | settings
    )
    assert "The agent does not see the text of Echo-v0: mission." in capsys.readouterr().err
    assert score_in(odd_envs.Echo(actions), undercroft.load_policy("run")) == 3
    if actions == "grid":  # its joint actions go on a tape, and into a store as the usual ones
        assert undercroft.evaluate("run", episodes=2, workers=1, out="own.tape").mean_score == 3
        assert undercroft.open_dataset("own.tape")[0]["actions"].shape == (3, 2)


def test_numbers_are_standardised_by_the_data_and_not_again_by_a_later_run():
    undercroft.record("random", "games.store", game=ECHO, episodes=100, workers=1)
    undercroft.record("random", "few.store", game=ECHO, episodes=2, seed=1, workers=1)
    undercroft.train("bc", data="games.store", out="run", update_steps=1, **SMALL)
    undercroft.train("bc", data="few.store", init="run", out="later", update_steps=1, **SMALL)
    values = np.concatenate([game["parts.1"] for game in undercroft.open_dataset("games.store")])
    for run in ("run", "later"):
        numbers = undercroft.load_policy(run).network.encoder.parts[1]
        np.testing.assert_allclose(numbers.mean, values.mean(0))
        np.testing.assert_allclose(numbers.scale, values.std(0), rtol=1e-5)


@pytest.mark.parametrize("channels_first", [False, True])
def test_pictures_are_read_by_convolutions(channels_first):
    options = {"game": "odd_envs:Lamp-v0", "game_options": {"channels_first": channels_first}}
    undercroft.record(lambda picture: int(picture.any()), "games.store", episodes=20, workers=1, **options)
    undercroft.train("bc", data="games.store", out="run", update_steps=20, **SMALL | {"learning_rate": 1e-3})
    policy = undercroft.load_policy("run")
    assert policy.network.encoder.parts[0].layers[0].in_channels == 3
    assert score_in(odd_envs.Lamp(channels_first), policy, games=10) == 1


def test_minigrid_is_named_with_its_module_and_a_script_sees_its_mission():
    def forward(observation):
        return 2 if "green goal" in observation["mission"] and observation["image"][3, 5, 0] != 2 else 1

    played = undercroft.record(
        forward, "games.store", game="minigrid:MiniGrid-Empty-5x5-v0", episodes=1, workers=1
    )
    assert played.mean_score == pytest.approx(0.955)
    assert list(undercroft.open_dataset("games.store").fields)[:2] == ["direction", "image"]


def test_an_id_that_a_script_has_registered_reaches_the_workers(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Mine-v0", lambda: odd_envs.Echo(pay=0.5))
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", spec)
    assert (
        undercroft.evaluate(lambda seen: seen["parts"][0] + 2, game="Mine-v0", episodes=1).mean_score == 1.5
    )


def test_a_file_makes_the_environment_and_a_strangers_runs_only_when_trusted(cache, capsys):
    Path("wrapped.py").write_text(WRAPPED)
    Path("pay.py").write_text("FACTOR = 10")
    named = ["--game", "wrapped.py", "--game-options", '{"length": 5}', "--episodes", 2, "--workers", 1]
    assert (
        run_json(capsys, "record", "--policy", "random", "--out", "games.store", *named)["mean_score"] == 50
    )
    undercroft.train("bc", data="games.store", out="run", update_steps=1, **SMALL)
    Path("pay.py").write_text("FACTOR = 1")
    assert undercroft.evaluate("run", episodes=1).mean_score == 50  # the code that it was trained with

    shutil.rmtree(cache / "games")  # as on another machine
    with pytest.raises(UndercroftError, match="code that has not been run here"):
        undercroft.evaluate(undercroft.load_policy("run"), episodes=1)
    undercroft.train("bc", data="games.store", out="other", update_steps=1, **SMALL | {"eval_every": 0})
    assert undercroft.evaluate("run", episodes=1, trust_code=True).mean_score == 50
    assert undercroft.evaluate("run", episodes=1, game="wrapped.py").mean_score == 5


def test_a_game_that_no_seed_fixes_is_scored_but_never_taped():
    with pytest.raises(UndercroftError, match="A seed does not fix a game of Drifting-v0"):
        undercroft.record("random", "games.tape", game="odd_envs:Drifting-v0", episodes=1)
    assert (
        len(undercroft.record("random", "games.store", game="odd_envs:Drifting-v0", episodes=1).episodes) == 1
    )


def test_films_are_the_environments_own_rendering(cartpole_store):
    assert undercroft.watch("random", "live.gif", game="CartPole-v1", frames=3) == 3
    undercroft.watch(cartpole_store, "stored.png", start=50)
    env, *_ = undercroft.restore(cartpole_store, step=50)
    env.env.unwrapped.render_mode = "rgb_array"
    np.testing.assert_array_equal(np.array(Image.open("stored.png"))[:400], env.env.render())
    with pytest.raises(UndercroftError, match="no render mode rgb_array"):
        undercroft.watch("random", "none.gif", game=ECHO)


def test_a_sweep_takes_several_games():
    Path("spec.yaml").write_text(
        f"game: [CartPole-v1, '{ECHO}']\nalgorithms: [ppo]\neval: {{episodes: 2}}\n"
        "settings: {update_steps: 1, batch_size: 2, encoder_dim: 8}"
    )
    runs = undercroft.run_sweep("spec.yaml", "out", dry_run=True)["runs"]
    assert [run["name"] for run in runs] == ["CartPole-v1/ppo-seed0", "Echo-v0/ppo-seed0"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train ppo --game Pendulum-v1", "continuous actions (Box), and only discrete ones are supported"),
        ("train ppo --game Cartpole-v1", "Did you mean 'CartPole-v1'?"),
        ("train ppo --game nowhere:Thing-v0", "No module named 'nowhere'"),
        ("train ppo --game CartPole-v1 --game-options speed=3", "unexpected keyword argument 'speed'"),
        ("train ppo --game CartPole-v1 --game-options fast", "takes KEY=VALUE or a JSON object, not 'fast'"),
        ("train ppo --game FrozenLake-v1 --game-options is_slippery=no", "Write true or false"),
        ("train ppo --game nethack --game-options speed=3", "nethack takes no game_options"),
        ("train bc --game CartPole-v1", "Name your own by --data"),
        (
            "train bc --game Acrobot-v1 --data STORE",
            "games of CartPole-v1, not of Acrobot-v1, whose observations",
        ),
        ("eval builtin:monk --game CartPole-v1", "plays nethack, not CartPole-v1"),
        ("eval random --game missing.py", "missing.py does not exist"),
    ],
)
def test_mistakes_are_named(words, message, cartpole_store, capsys):
    assert cli.main(words.replace("STORE", str(cartpole_store)).split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_options_are_read_as_people_type_them():
    words = ["a=false", "b=False", "c=4x4", "d=1e-3", "e=None", "f=[SF,HG]", '{"g": null}', "h='5'"]
    expected = {
        "a": False,
        "b": False,
        "c": "4x4",
        "d": 0.001,
        "e": None,
        "f": ["SF", "HG"],
        "g": None,
        "h": "5",
    }
    assert parse_keywords(words, "options") == expected
    assert choose_game("FrozenLake-v1", ["map_name=8x8"]).spaces.leaves[0].space["n"] == 64


def test_crafter_follows_its_seed_and_has_its_own_score():
    import crafter

    assert (tuple(crafter.constants.actions), set(crafter.constants.achievements)) == (
        ACTIONS,
        set(ACHIEVEMENTS),
    )
    first, second = CrafterEnv(), CrafterEnv()
    second.reset(seed=1)
    np.testing.assert_array_equal(first.reset(seed=2**50)[0], second.reset(seed=2**50)[0])
    for action in np.random.default_rng(0).integers(5, size=250).tolist():
        np.testing.assert_array_equal(first.step(action)[0], second.step(action)[0])

    results = [{"milestones": ["wake_up", "collect_wood"]}, {"milestones": ["wake_up"]}]
    summary = load_game("crafter").summarise(results)
    assert summary["crafter_score"] == pytest.approx((101 * 51) ** (1 / 22) - 1)
    assert summary["crafter_score_error"] == pytest.approx((101 ** (2 / 22) - 101 ** (1 / 22)) / 2)

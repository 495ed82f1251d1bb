import numpy as np
import pytest
import yaml
from makers import assert_same_arrays, game_arrays, make_hdf5

from undercroft import SequentialBuffer, UndercroftError
from undercroft.cli import main
from undercroft.nethack import NetHackChallenge, OfflineNetHackChallengeWrapper
from undercroft.runs.folder import RunFolder
from undercroft.training.configure import resolve_config


@pytest.fixture
def env(cache):
    make_hdf5(cache / "katakomba/data-mon-hum-neu-any.hdf5", (40, 50))
    keys = ["tty_chars", "tty_colors", "tty_cursor"]
    return OfflineNetHackChallengeWrapper(NetHackChallenge(character="mon-hum-neu", observation_keys=keys))


@pytest.mark.parametrize("mode", ["in_memory", "compressed", "memmap"])
def test_get_dataset_and_a_buffer_loop(env, mode):
    dataset = env.get_dataset(mode=mode, scale="small")
    assert (len(dataset), dataset.gameids, dataset.metadata(1)["points"]) == (2, ["1", "2"], 10)
    assert_same_arrays(dataset[1], game_arrays(50, 1))
    buffer = SequentialBuffer(dataset=dataset, seq_len=16, batch_size=4, seed=42, add_next_step=True)
    first, second = buffer.sample(), buffer.sample()
    np.testing.assert_array_equal(first["tty_chars"][:, -1], second["tty_chars"][:, 0])
    buffer.close(clear_cache=True)


def test_the_big_dataset_is_nles_loader_for_that_character(env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UndercroftError, match="has no NLD recordings"):
        env.get_dataset(scale="big")
    for character in ("val-dwa-law", "mon-hum-neu"):
        recorder = NetHackChallenge(
            character=character, max_episode_steps=1, savedir=f"nle_data/{character}", save_ttyrec_every=1
        )
        recorder.reset(seed=1)
        recorder.step(0)
        recorder.close()
    batch = next(iter(env.get_dataset(scale="big")))
    assert batch["tty_chars"].shape == (64, 16, 24, 80)
    assert b"Monk" in batch["tty_chars"].tobytes()
    assert b"Valkyrie" not in batch["tty_chars"].tobytes()
    (tmp_path / "mine.db").write_text("somebody's work")
    with pytest.raises(UndercroftError, match="not an index"):
        env.get_dataset(scale="big", data_path="nle_data", db_path="mine.db", seq_len=2, batch_size=2)
    assert (tmp_path / "mine.db").read_text() == "somebody's work"


def test_scores_depth_and_seeds(env):
    assert env.get_normalized_score(np.array([0, 17456.05])).tolist() == [0, 1]
    assert env.seed(3, 4) == (3, 4, False)
    first = env.reset()[0]
    assert env.step(0)[4]["current_depth"] == env.get_current_depth() == 1
    env.seed(3, 4)
    assert_same_arrays(env.reset()[0], first)


SAVED_CONFIG = """
alpha: 0.0001
batch_size: 2
character: mon-hum-neu
checkpoints_path: checkpoints
clip_grad_norm: null
clip_range: 10.0
data_mode: memmap
eval_episodes: 50
eval_every: 10000
eval_processes: 14
eval_seed: 50
gamma: 0.999
group: small_scale_cql-v0
learning_rate: 3e-4
name: cql-mon-hum-neu-1a2b3c4d
project: NetHack
render_processes: 14
rnn_dropout: 0.0
rnn_hidden_dim: 2048
rnn_layers: 2
seq_len: 16
tau: 0.005
train_seed: 1
update_steps: 2
use_prev_action: true
version: 0
weight_decay: 0.0
"""


def test_its_config_file_and_flags_work_as_spelled(env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text(SAVED_CONFIG)
    flags = "--rnn_hidden_dim 8 --use_prev_action False --eval_every=0 --render_processes 3 --alpha=0.5"
    assert main(["train", "cql", "--config", "config.yaml", *flags.split()]) == 0
    spec = RunFolder(tmp_path / "checkpoints/cql-mon-hum-neu-paper-seed1").read_spec()
    expected = {
        "encoder": "chaotic_dwarf",
        "rnn_hidden_dim": 8,
        "use_prev_action": False,
        "learning_rate": 3e-4,
        "alpha": 0.5,
    }
    assert {name: spec.settings[name] for name in expected} == expected


def test_a_config_as_wandb_saves_it(tmp_path):
    wrapped = {name: {"desc": None, "value": value} for name, value in yaml.safe_load(SAVED_CONFIG).items()}
    (tmp_path / "a.yaml").write_text(yaml.dump(wrapped | {"wandb_version": 1, "_wandb": {"value": {}}}))
    (tmp_path / "b.yaml").write_text(SAVED_CONFIG, encoding="utf-16")
    assert resolve_config("cql", tmp_path / "a.yaml", {}) == resolve_config("cql", tmp_path / "b.yaml", {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rnn_hiden_dim: 5", "Did you mean 'rnn_hidden_dim'"),
        ("seq_len: 4\nseq-len: 8", "sets seq_len more than once"),
        ("learning_rate: 0,001", "learning_rate must be a number"),
        ("", "is empty"),
        ("- a list", "name: value"),
        ("a: [", "not valid YAML"),
        ("a: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_faulty_config_is_named(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UndercroftError, match=message):
        resolve_config("bc", tmp_path / "a.yaml", {})

import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch

import undercroft
from undercroft.algorithms import Encoder
from undercroft.nethack import SCREEN_SHAPE, render_screen_image
from undercroft.nethack.encoders.chaotic_dwarf import ChaoticDwarf
from undercroft.nethack.fields import OBSERVATIONS
from undercroft.nethack.pictures import glyph_pictures
from undercroft.runs.agent import build_agent, defined_in
from undercroft.runs.documents import RunSpec
from undercroft.training.configure import resolve_config

EVERY_TABLE = {
    "update_steps": 500_000,
    "batch_size": 64,
    "seq_len": 16,
    "learning_rate": 3e-4,
    "weight_decay": 0.0,
    "rnn_hidden_dim": 2048,
    "rnn_layers": 2,
    "rnn_dropout": 0.0,
    "use_prev_action": True,
}
PROTOCOL = {"greedy": True, "holdout": 0, "eval_every": 10_000, "eval_episodes": 50, "eval_seed": 50}
PLAIN = {
    "schedule": "constant",
    "warmup_steps": 0,
    "clip_grad_norm": None,
    "start": "beginning",
    "jump_chance": 0,
}
TD = {"tau": 5e-3, "gamma": 0.999, "clip_range": 10.0, "normalize_rewards": True}
TABLES = {
    "bc": {},
    "cql": TD | {"alpha": 1e-4},
    "iql": TD | {"expectile_tau": 0.8, "temperature": 1.0, "max_weight": 100},
    "awac": TD | {"temperature": 1.0, "max_weight": 100},
    "rem": TD | {"num_heads": 200},
}


@pytest.mark.parametrize("algorithm", TABLES)
def test_the_preset_is_tables_5_to_9(algorithm):
    expected = EVERY_TABLE | PROTOCOL | PLAIN | TABLES[algorithm]
    settings = resolve_config(algorithm, None, {"preset": "paper"}).settings
    assert {name: settings[name] for name in expected} == expected


def test_the_network_has_the_published_size():
    with torch.device("meta"):
        settings = resolve_config("bc", None, {"preset": "paper"}).settings
        network = build_agent(RunSpec("nethack", "bc", "paper", [], settings, {})).network
    assert network.core.lstm.input_size == 889
    assert sum(parameter.numel() for parameter in network.parameters()) == 61_179_961


def test_outputs_and_gradients_equal_rendering_and_convolving(nethack_store):
    frames = undercroft.open_dataset(nethack_store).read(0, 100, 130, OBSERVATIONS)
    rng = np.random.default_rng(0)
    frames["tty_chars"][:4], frames["tty_colors"][:4] = (
        rng.integers(256, size=(4, 24, 80)),
        rng.integers(32, size=(4, 24, 80)),
    )
    frames["tty_cursor"][:2] = (0, 0), (23, 79)
    fast = ChaoticDwarf().double()
    fast.initialize()
    plain = defined_in(Path(__file__).parents[2] / "benchmarks/rendering_encoder.py", Encoder)().double()
    plain.load_state_dict(fast.state_dict())
    direction, results = torch.randn(30, fast.width, dtype=torch.double), []
    for encoder in (fast, plain):
        output = encoder(
            {name: torch.from_numpy(array.copy()) for name, array in encoder.prepare(frames).items()}
        )
        (output * direction).sum().backward()
        results.append({"output": output} | {name: p.grad for name, p in encoder.named_parameters()})
    torch.testing.assert_close(*results, atol=1e-10, rtol=1e-9)


def test_the_picture_is_the_cells_round_the_cursor():
    chars, colors = np.full((2, 3, 24, 80), 32, np.uint8), np.zeros((2, 3, 24, 80), np.int8)
    chars[..., 1, 2], colors[..., 1, 2] = ord("@"), 9
    colors[..., 0, 0] = 23  # a space in reverse grey
    images = render_screen_image(chars, colors, np.broadcast_to(np.array([1, 2]), (2, 3, 2)))
    assert (images.shape, images.dtype) == ((2, 3, *SCREEN_SHAPE), np.uint8)
    cells = images[1, 2].reshape(3, 18, 6, 18, 6).max(axis=(2, 4))
    assert np.argwhere(cells.any(0)).tolist() == [[8, 7], [9, 9]]
    assert cells[:, 8, 7].tolist() == [128, 128, 128]
    assert (cells[:, 9, 9] > 0).tolist() == [True, False, False]


def test_the_glyph_pictures_travel_with_the_checkpoint(tmp_path, nethack_store):
    font = shutil.copy(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSansMono-Bold.ttf", tmp_path)
    settings = {"rnn_hidden_dim": 8, "batch_size": 2, "update_steps": 1, "eval_every": 0}
    undercroft.train("bc", data=nethack_store, out=tmp_path / "run", preset="paper", font=font, **settings)
    drawn = glyph_pictures(font)
    Path(font).unlink()
    glyph_pictures.cache_clear()
    policy = undercroft.load_policy(tmp_path / "run")
    np.testing.assert_array_equal(policy.network.encoder.pictures, drawn)
    assert not np.array_equal(drawn, glyph_pictures())
    assert policy.greedy

import numpy as np

from undercroft.nethack.encoders.cells import CELLS, GLYPHS, read_terminals
from undercroft.nethack.encoders.text import TOKENS

STATUS = "Dlvl:1 $:2 HP:17(17) Pw:3(3) AC:9 Xp:3/55 T:1784"


def read(message="", status=STATUS, cursor=(10, 40)):
    chars, colors = np.full((1, 24, 80), 32, np.uint8), np.zeros((1, 24, 80), np.int8)
    chars[0, 0, : len(message)], chars[0, 23, : len(status)] = list(message.encode()), list(status.encode())
    chars[0, 10, 40:42], colors[0, 10, 40:42] = list(b"@d"), (15, 3)
    features = read_terminals(
        {"tty_chars": chars, "tty_colors": colors, "tty_cursor": np.array([cursor], np.int16)}
    )
    return {name: array[0].tolist() for name, array in features.items()}


def test_the_crop_stays_on_the_hero_during_a_prompt():
    walking, asked = read(), read("In what direction?", cursor=(0, 19))
    assert walking["cells"][CELLS // 2 : CELLS // 2 + 2] == [ord("@") * 16 + 15, ord("d") * 16 + 3]
    assert asked["cells"] == walking["cells"]
    assert asked["text"] != walking["text"]


def test_hit_points_and_hunger_show_but_gold_and_the_exact_turn_do_not():
    usual = read()["status"]
    assert read(status=STATUS.replace("HP:17", "HP:3"))["status"] != usual
    assert read(status=STATUS + " Hungry")["status"] != usual
    assert read(status=STATUS.replace("$:2", "$:90").replace("1784", "1790"))["status"] == usual


def test_any_bytes_give_ids_within_the_tables():
    rng = np.random.default_rng(0)
    features = read_terminals(
        {
            "tty_chars": rng.choice(np.frombuffer(b"HP:w9([] @\xff", np.uint8), (300, 24, 80)),
            "tty_colors": rng.integers(-128, 128, (300, 24, 80), np.int8),
            "tty_cursor": rng.integers(-300, 300, (300, 2), np.int16),
        }
    )
    assert 0 <= features["cells"].min() <= features["cells"].max() < GLYPHS
    assert all(-1 <= features[name].min() <= features[name].max() < TOKENS for name in ("text", "status"))


def test_more_is_read_the_same_whatever_it_is_glued_to():
    first, second = (set(read(m, cursor=(0, len(m)))["text"]) for m in ("It hits!--More--", "Yum.--More--"))
    assert len(first & second - set(read("Yum.", cursor=(0, 4))["text"])) >= 3

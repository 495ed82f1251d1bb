import shutil
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from nle.nethack.nethack import DLPATH

from undercroft.nethack import NetHackChallenge, env
from undercroft.nethack.library import share_pages

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="pages are shared only on Linux")


def mappings_of(path):
    lines = Path("/proc/self/maps").read_text().splitlines()
    return [line.split()[1] for line in lines if line.endswith(str(Path(path).resolve()))]


def screens(game, seed):
    return np.stack(
        [game.reset(seed=seed)[0]["tty_chars"], *(game.step(n % 8)[0]["tty_chars"] for n in range(40))]
    )


def test_games_share_their_code_until_they_close_and_play_as_they_would_apart(monkeypatch):
    before = mappings_of(DLPATH).count("r-xp")
    with closing(NetHackChallenge()) as first, closing(NetHackChallenge()) as second:
        shared = [screens(game, seed) for seed in (1, 2) for game in (first, second)]
        assert mappings_of(DLPATH).count("r-xp") == before + 2
        monkeypatch.setattr(env, "share_pages", lambda copy, original: None)
        np.testing.assert_array_equal(shared, [screens(first, seed) for seed in (1, 1, 2, 2)])
    assert mappings_of(DLPATH).count("r-xp") <= before


@pytest.mark.parametrize("fault", ["missing", "short", "different"])
def test_pages_are_not_taken_from_another_file(tmp_path, fault):
    other = Path(shutil.copy(DLPATH, tmp_path))
    other.write_bytes(bytes(100 if fault == "short" else other.stat().st_size))
    if fault == "missing":
        other.unlink()
    with closing(NetHackChallenge()) as game, pytest.MonkeyPatch.context() as patch:
        wanted = screens(game, 1)
        patch.setattr(env, "share_pages", lambda copy, original: share_pages(copy, str(other)))
        np.testing.assert_array_equal(screens(game, 1), wanted)
        assert mappings_of(other) == []

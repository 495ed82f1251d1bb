import pytest

import undercroft


@pytest.fixture(autouse=True)
def minari_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "minari"


@pytest.fixture(scope="session")
def cartpole_store(tmp_path_factory):
    """Ten games of 200 steps, by a script that never falls."""
    path = tmp_path_factory.mktemp("cartpole") / "games.store"
    script = lambda observation: int(observation @ [0.1, 0.5, 10, 2] > 0)  # noqa: E731
    undercroft.record(script, path, game="CartPole-v1", episodes=10, max_steps=200, workers=1)
    return path

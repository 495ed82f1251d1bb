from makers import make_hdf5

from undercroft import cli


def test_a_cache_that_cannot_be_written_is_named_with_its_remedy(tmp_path, monkeypatch, capsys):
    (tmp_path / "home").touch()
    monkeypatch.setenv("UNDERCROFT_CACHE_DIR", str(tmp_path / "home/cache"))
    games = make_hdf5(tmp_path / "games.hdf5", (4,))
    assert cli.main(["train", "bc", "--data", str(games), "--out", str(tmp_path / "run")]) == 2
    assert "Set UNDERCROFT_CACHE_DIR to a folder that can be written" in capsys.readouterr().err

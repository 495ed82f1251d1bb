from types import SimpleNamespace

from undercroft.system import progress


def test_the_time_left_goes_by_the_work_done_since_a_resume(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(progress, "time", clock)
    with progress.ProgressBar("Training", 100, done_before=30) as bar:
        clock.monotonic = lambda: 600
        bar.update(40)
    assert capsys.readouterr().err == "Training: 40%; about 60 minutes left\n"

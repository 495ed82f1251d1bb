import undercroft


def test_cloning_makes_play_better(tmp_path):
    """The worlds that are played are not those that were learned from."""
    data = tmp_path / "games.store"
    undercroft.record("demonstrator", data, episodes=12, max_steps=700, workers=1)
    scores = {}
    for updates in (1, 150):
        settings = {"update_steps": updates, "batch_size": 32, "warmup_steps": 10, "eval_every": 0}
        run = undercroft.train("bc", data=data, out=tmp_path / str(updates), **settings).run
        scores[updates] = undercroft.evaluate(run, episodes=8, max_steps=700, workers=1).mean_score
    assert scores[150] > 100 + 3 * scores[1]

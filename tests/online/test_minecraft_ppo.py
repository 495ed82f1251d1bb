import undercroft


def test_ppo_goes_on_from_a_clone_with_several_heads_and_repeated_actions(tmp_path, sandbox_store):
    tiny = {"batch_size": 4, "update_steps": 2}
    clone = undercroft.train("bc", data=sandbox_store, out=tmp_path / "bc", **tiny).run
    playing = {
        "seq_len": 8,
        "online_max_steps": 21,
        "online_workers": 1,
        "minibatches": 1,
        "critic_warmup": 0,
    }
    settings = tiny | playing | {"update_steps": 3, "learning_rate": 1e-9}
    metrics = undercroft.train(
        "ppo", init=clone, data=sandbox_store, out=tmp_path / "ppo", **settings
    ).metrics
    assert (metrics["online/mean_steps"], metrics["online/lost_games"]) == (21, 0)
    # The weights have all but stood still, so the learner must find the probabilities that played.
    assert (metrics["train/clipped"], abs(metrics["train/kl_from_start"]) < 1e-4) == (0, True)
    assert "eval/mean_score" not in metrics  # scoring would take far longer than so brief a run
    assert undercroft.load_policy(tmp_path / "ppo", checkpoint="best").step == 3
    assert min(metrics[f"train/{name}"] for name in ("entropy", "cloning_loss", "grad_norm")) > 0


def test_a_value_learner_mixes_in_fresh_steps_of_four_ticks(tmp_path, sandbox_store):
    playing = {"online_share": 0.5, "online_workers": 1, "rollout_steps": 8, "buffer_size": 64}
    result = undercroft.train(
        "iql", data=sandbox_store, out=tmp_path, batch_size=4, update_steps=2, **playing
    )
    assert result.metrics["online/env_steps"] == 2 * 8 * 4

"""The peers' side of `gym_peers.py`. They have their default settings, and d3rlpy standardises its observations."""

import json
import sys
import time

import minari
import numpy as np
from gym_datasets import make_env

SOLVED = 475
PPO_STEPS_BETWEEN_CHECKS = 4096
MOST_PPO_STEPS = 200_000


def score(name, games, predict):
    """The games are played side by side."""
    envs = [make_env(name) for _ in games]
    playing = {env: env.reset(seed=seed)[0] for env, seed in zip(envs, games, strict=True)}
    total = 0.0
    while playing:
        actions = predict(np.array(list(playing.values()), np.float32))
        for env, action in zip(list(playing), actions, strict=True):
            playing[env], reward, terminated, truncated, _ = env.step(int(action))
            total += reward
            if terminated or truncated:
                del playing[env]
    return total / len(games)


def offline(name, algorithm, updates, games, seeds):
    import d3rlpy

    episodes = [
        d3rlpy.dataset.Episode(
            game.observations[:-1].astype(np.float32),
            game.actions[:, None],
            game.rewards[:, None].astype(np.float32),
            bool(game.terminations[-1]),
        )
        for game in minari.load_dataset(f"benchmark/{name}-v0")
    ]
    buffer = d3rlpy.dataset.create_infinite_replay_buffer(episodes)
    config = {"bc": d3rlpy.algos.DiscreteBCConfig, "cql": d3rlpy.algos.DiscreteCQLConfig}[algorithm]
    quietly = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
    for seed in range(seeds):
        d3rlpy.seed(seed)
        agent = config(observation_scaler=d3rlpy.preprocessing.StandardObservationScaler()).create()
        marks = []
        agent.fit(
            buffer,
            updates,
            updates,
            callback=lambda *_, marks=marks: marks.append(time.perf_counter()),
            **quietly,
        )
        rate = (len(marks) - 1) / (marks[-1] - marks[0])
        yield {"score": score(name, games, agent.predict), "updates_per_second": rate}


def ppo(name, games, seeds, **_):
    """Only its learning is timed, and it stops as soon as it has solved the task."""
    from stable_baselines3 import PPO

    for seed in range(seeds):
        agent, seconds, mean = PPO("MlpPolicy", make_env(name), seed=seed, device="cpu"), 0.0, 0.0
        while mean < SOLVED and agent.num_timesteps < MOST_PPO_STEPS:
            started = time.perf_counter()
            agent.learn(PPO_STEPS_BETWEEN_CHECKS, reset_num_timesteps=False)
            seconds += time.perf_counter() - started
            mean = score(name, games, lambda seen, agent=agent: agent.predict(seen, deterministic=True)[0])
        yield {"score": mean, "seconds": seconds, "steps": agent.num_timesteps}


if __name__ == "__main__":
    order = json.loads(sys.argv[1])
    print(json.dumps(list((ppo if order["algorithm"] == "ppo" else offline)(**order))))

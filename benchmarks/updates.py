"""Our own training update, as the benchmarks drive it."""

import os
from pathlib import Path

import torch

import undercroft
from undercroft.runs.agent import build_agent
from undercroft.runs.documents import RunSpec
from undercroft.training.configure import resolve_config
from undercroft.training.data import TrainingData
from undercroft.training.feature_cache import as_read_by
from undercroft.training.learner import Learner
from undercroft.training.process_group import ProcessGroup
from undercroft.training.sources import make_source


def source_and_learner(algorithm, dataset, device, **settings):
    config = resolve_config(algorithm, None, settings)
    agent = build_agent(RunSpec("nethack", algorithm, config.preset, [], config.settings, {}), config.code)
    agent.network.encoder.initialize()
    return make_source(TrainingData(agent, as_read_by(agent, dataset)), seed=0), Learner(
        agent, ProcessGroup(torch.device(device))
    )


def find_games(data, folder):
    if data is None and os.environ.get("UNDERCROFT_TEST_DATA"):
        data = Path(os.environ["UNDERCROFT_TEST_DATA"]) / "autoascend/hdf5/data-mon-hum-neu-any.hdf5"
    if data is None:
        data = Path(folder) / "games.store"
        undercroft.record("demonstrator", data, episodes=16)
    dataset = undercroft.open_dataset(data)
    return dataset.select(range(min(len(dataset), 16)))

"""A whole update of the published network on the CPU, from sampling to the optimiser's step, batch 64 x 16.

It is timed beside a Katakomba checkout or, without one, beside our own encoder that renders. Nothing is
prefetched on either side, and both see the same frames.
"""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
import tyro
from harness import Options, median_seconds, show
from peer import PeerUpdate

import undercroft
from undercroft.nethack.fields import KATAKOMBA_FIELDS
from undercroft.runs.agent import build_agent
from undercroft.runs.folder import RunSpec
from undercroft.system.machine import keep_freed_memory
from undercroft.training.feed import Feed
from undercroft.training.learner import Learner
from undercroft.training.material import Material
from undercroft.training.recipe import make_recipe

CASES = (("bc", 512, 1), ("bc", 2048, 2), ("iql", 2048, 2))
FIELDS = [field.name for field in KATAKOMBA_FIELDS]


@dataclass(frozen=True)
class TrainStep(Options):
    peer: Path | None = None
    """A Katakomba checkout, whose renderer and OpenCV import in this interpreter."""
    data: Path | None = None
    """Anything importable. By default the monk's HDF5 file under UNDERCROFT_TEST_DATA, or else new games."""
    rounds: int = 3


class OurUpdate:
    def __init__(self, algorithm, width, layers, dataset, **settings):
        settings |= {"preset": "paper", "rnn_hidden_dim": width, "rnn_layers": layers, "start": "random"}
        recipe = make_recipe(algorithm, None, settings)
        agent = build_agent(RunSpec("nethack", algorithm, "paper", [], recipe.settings, {}), recipe.code)
        agent.network.encoder.initialize()
        self.feed, self.learner = Feed(Material(agent, dataset), seed=0), Learner(agent, torch.device("cpu"))

    def __call__(self):
        self.learner.update(self.feed.next(), 3e-4)


def find_games(data, folder):
    if data is None and os.environ.get("UNDERCROFT_TEST_DATA"):
        data = Path(os.environ["UNDERCROFT_TEST_DATA"]) / "autoascend/hdf5/data-mon-hum-neu-any.hdf5"
    if data is None:
        data = Path(folder) / "games.store"
        undercroft.record("demonstrator", data, episodes=16)
    dataset = undercroft.open_dataset(data)
    return dataset.select(range(min(len(dataset), 16)))


def main(options: TrainStep) -> None:
    keep_freed_memory()  # as training does; the baseline gains from it too
    results = {"speedup": {}, "our_seconds": {}, "baseline_seconds": {}}
    with tempfile.TemporaryDirectory() as folder:
        dataset = find_games(options.data, folder)
        games = [dataset.read(index, fields=FIELDS) for index in range(len(dataset))]
        for case in CASES:
            ours = OurUpdate(*case, dataset)
            if options.peer:
                baseline = PeerUpdate(options.peer, *case, games, ours.feed.state_dict()["buffer"])
            else:
                baseline = OurUpdate(
                    *case, dataset, encoder=str(Path(__file__).with_name("rendering_encoder.py"))
                )
            seconds = median_seconds({"ours": ours, "baseline": baseline}, options.rounds)
            name = "{}-{}x{}".format(*case)
            results["speedup"][name] = seconds["baseline"] / seconds["ours"]
            results["our_seconds"][name], results["baseline_seconds"][name] = (
                seconds["ours"],
                seconds["baseline"],
            )
            del ours, baseline
    show(results, options)


if __name__ == "__main__":
    main(tyro.cli(TrainStep, description=__doc__))

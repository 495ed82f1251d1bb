"""Playing on a Ray cluster. Each task plays a few games in a supervised worker, and sends them back."""

import math
import os
import socket
import tempfile
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from undercroft.errors import UndercroftError, require
from undercroft.play.episode import Assignment, Finished, RolloutSpec
from undercroft.play.whole_games import WholeGames
from undercroft.system.progress import ProgressBar, silenced
from undercroft.system.ray_cluster import joined
from undercroft.version import __version__

_TASKS_A_CORE = 4
_GPU_SHARE = 0.5
_MOST_GAMES_IN_TURN = 8
"""A lost node costs its task's games, and a short task is mostly the start of a worker."""


class _Played(NamedTuple):
    games: list[Finished]
    stores: dict[str, bytes]
    failures: int


class WholeGamesOnRay:
    """It plays as `WholeGames` does. Ray runs the task of a lost node again."""

    def __init__(
        self,
        spec: RolloutSpec,
        games: Sequence[Assignment],
        address: str,
        hang_seconds: float,
        *,
        on_gpu: bool,
    ) -> None:
        self._spec = spec
        self._games = games
        self._address = address
        self._gpus = _GPU_SHARE if on_gpu else 0
        self._hang_seconds = hang_seconds
        self.failures = 0

    def play(self, title: str) -> Generator[Finished, None, None]:
        with joined(self._address) as ray, ProgressBar(title, len(self._games)) as bar:
            cores = ray.cluster_resources().get("CPU", 0)
            require(cores >= 1, f"No node of the cluster at {self._address} has a core to play on.")
            has_gpu = ray.cluster_resources().get("GPU", 0) > 0
            require(
                has_gpu or not self._gpus, f"The cluster at {self._address} has no GPU. Use --device cpu."
            )
            in_turn = min(_MOST_GAMES_IN_TURN, math.ceil(len(self._games) / cores / _TASKS_A_CORE))
            size = max(in_turn, self._spec.num_envs)
            task = ray.remote(num_cpus=1, num_gpus=self._gpus)(_play_on_node)
            running = [
                task.remote(
                    self._spec,
                    self._games[first : first + size],
                    self._hang_seconds,
                    os.getcwd(),
                    __version__,
                )
                for first in range(0, len(self._games), size)
            ]
            done = 0
            try:
                while running:
                    time.sleep(0.2)  # inside Ray's own wait, a signal would not unwind us
                    ready, running = ray.wait(running, num_returns=len(running), timeout=0)
                    for reference in ready:
                        try:
                            played = ray.get(reference)
                        except ray.exceptions.RayError as error:
                            cause = getattr(error, "cause", None) or error
                            raise UndercroftError(f"A task on the cluster failed: {cause}") from error
                        self._keep(played)
                        done += len(played.games)
                        yield from played.games
                    bar.update(done, f"{done} of {len(self._games)} games")
            finally:
                for reference in running:
                    ray.cancel(reference)

    def _keep(self, played: _Played) -> None:
        self.failures += played.failures
        for name, data in played.stores.items():
            assert self._spec.store_folder is not None
            (self._spec.store_folder / name).write_bytes(data)


def _play_on_node(
    spec: RolloutSpec, games: Sequence[Assignment], hang_seconds: float, folder: str, version: str
) -> _Played:
    require(version == __version__, f"{socket.gethostname()} has Undercroft {__version__}, not {version}.")
    if Path(folder).is_dir():
        os.chdir(folder)
    with tempfile.TemporaryDirectory() as scratch, silenced(True):
        here = replace(spec, store_folder=Path(scratch) if spec.store_folder else None)
        playing = WholeGames(here, games, 1, hang_seconds)
        with closing(playing.play("Playing")) as ending:
            finished = list(ending)
        stores = {path.name: path.read_bytes() for path in Path(scratch).glob("*.store")}
    return _Played(finished, stores, playing.failures)

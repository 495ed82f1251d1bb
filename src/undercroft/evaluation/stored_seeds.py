"""Playing the very games of a store again."""

from collections.abc import Sequence
from pathlib import Path

from undercroft.data.dataset import Dataset
from undercroft.data.store import Store
from undercroft.errors import require
from undercroft.game import Game
from undercroft.runs.folder import TRAINING_SEEDS, RunSpec
from undercroft.sources.seed_tables import is_seed
from undercroft.system.progress import say


def stored_games(
    path: Path, game: Game, tasks: Sequence[str], most: int, trained_on: RunSpec | None
) -> tuple[list[tuple[str, int]], str]:
    """Each game's task and seed, and what the protocol should call them.

    If the run of `trained_on` learned from this store, its held-out games are left out.
    """
    with Dataset(Store(path)) as whole:
        require(whole.game == game.name, f"{path} holds games of {whole.game}, not of {game.name}.")
        found = [game.episode_task(episode.metadata) for episode in whole.episodes]
        chosen = whole.select(number for number, task in enumerate(found) if task in tasks)
        require(len(chosen) > 0, f"{path} has no games of {', '.join(tasks)}.")
        learned = trained_on is not None and trained_on.dataset["fingerprint"] in (
            whole.fingerprint,
            whole.select(number for number, task in enumerate(found) if task in trained_on.tasks).fingerprint,
        )
        learned = learned and trained_on is not None and set(tasks) <= set(trained_on.tasks)
        held_out = trained_on.dataset["held_out"] if trained_on and learned else ()
        games = [
            (task, episode.metadata["seed"])
            for gameid, episode in zip(chosen.gameids, chosen.episodes, strict=True)
            if is_seed(episode.metadata.get("seed"))
            and gameid not in held_out
            and (task := game.episode_task(episode.metadata))
        ]
    games = list(dict.fromkeys(games))
    require(
        bool(games),
        f"No game of {path} has a seed. `record` keeps them, and `data import --seeds` adds them.",
    )
    if trained_on and not learned:
        say(f"{path} is not the data that this run learned from, so its games are not marked as seen.")
    if len(games) < most:
        say(f"{path} has {len(games)} games to play.")
    return games[:most], TRAINING_SEEDS if learned else f"of {path.name}"

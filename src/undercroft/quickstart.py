"""The whole pipeline with nothing to download: record a demonstrator, clone it, and compare."""

from pathlib import Path

from undercroft.errors import require
from undercroft.evaluation.evaluate import evaluate, record
from undercroft.evaluation.results import Evaluation
from undercroft.game import DEFAULT_GAME, load_game
from undercroft.system.files import StrPath
from undercroft.system.progress import say


def run_quickstart(
    out: StrPath = "quickstart", *, game: str = DEFAULT_GAME, scale: float = 1.0
) -> dict[str, Evaluation]:
    """Returns the scores of `random`, `clone` and `demonstrator` on the same games.

    Args:
        out: The folder for the store and the run. Calling again goes on from what is there.
        scale: Multiplies the number of games and the training time.
    """
    from undercroft.training.train import train

    require(0 < scale < float("inf"), "scale must be more than 0.")
    sizes = load_game(game).quickstart_sizes()
    store, run = Path(out) / "demonstrations.store", Path(out) / "run"
    demonstrations, episodes = (max(2, round(scale * n)) for n in (sizes.demonstrations, sizes.episodes))
    if not store.exists():
        say(f"1/3 Recording {demonstrations} games of the demonstrator")
        record("demonstrator", store, game=game, episodes=demonstrations)
    say(f"2/3 Cloning them for {60 * scale * sizes.minutes:.0f} seconds")
    train("bc", data=store, out=run, max_minutes=scale * sizes.minutes, eval_every=0)
    say(f"3/3 Playing {episodes} unseen games with each player")
    players: dict[str, StrPath] = {"random": "random", "clone": run, "demonstrator": "demonstrator"}
    return {
        name: evaluate(player, game=game, episodes=episodes, max_steps=sizes.max_steps)
        for name, player in players.items()
    }

"""The whole pipeline with nothing to download: record a demonstrator, clone it, and compare."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from undercroft.errors import require
from undercroft.evaluation.evaluate import evaluate, record
from undercroft.evaluation.results import Evaluation
from undercroft.game import DEFAULT_GAME, load_game
from undercroft.system.files import StrPath, write_json
from undercroft.system.progress import say


@dataclass(frozen=True)
class QuickstartResult:
    evaluations: dict[str, Evaluation]
    """`random`, `clone` and `demonstrator`, on the same games."""
    report: Path
    run: Path


def run_quickstart(
    out: StrPath | None = None, *, game: str = DEFAULT_GAME, scale: float = 1.0
) -> QuickstartResult:
    """Record, train, evaluate and report.

    Args:
        out: The folder for the store, the run and the report; by default `quickstart`, or for another game
            than NetHack `quickstart-GAME`. Calling again goes on from what is there.
        scale: Multiplies the number of games and the training time. Below 1 it shortens the games too.
    """
    from undercroft.report.build import make_report
    from undercroft.training.train import train

    require(0 < scale < float("inf"), "scale must be more than 0.")
    sizes = load_game(game).quickstart_sizes()
    out = out or ("quickstart" if game == DEFAULT_GAME else f"quickstart-{game}")
    store, run = Path(out) / "demonstrations.store", Path(out) / "run"
    demonstrations, episodes = (max(2, round(scale * n)) for n in (sizes.demonstrations, sizes.episodes))
    short = max(100, round(scale * sizes.max_steps)) if scale < 1 else None
    if not store.exists():
        say(f"1/4 Recording {demonstrations} games of the demonstrator")
        record(
            "demonstrator",
            store,
            game=game,
            episodes=demonstrations,
            max_steps=sizes.demonstration_steps or short,
        )
    say(f"2/4 Cloning them for {60 * scale * sizes.minutes:.0f} seconds")
    train("bc", data=store, game=game, out=run, max_minutes=scale * sizes.minutes, eval_every=0)
    say(f"3/4 Playing {episodes} unseen games with each player")
    options: dict[str, Any] = {"game": game, "episodes": episodes, "max_steps": short or sizes.max_steps}
    kept = run / "games.store"
    evaluations = {
        "random": evaluate("random", **options),
        "clone": evaluate(run, out=None if kept.exists() else kept, **options),
        "demonstrator": evaluate("demonstrator", **options),
    }
    say("4/4 Writing the report")
    scripted = {name: run / "baselines" / f"{name}.json" for name in ("demonstrator", "random")}
    for name, path in scripted.items():
        write_json(path, evaluations[name].to_json())
    gap_to = round(evaluations["demonstrator"].mean_score)
    report = make_report([run, *scripted.values()], Path(out) / "report", metric="score", gap_to=gap_to)
    return QuickstartResult(evaluations, Path(report["page"]), run)

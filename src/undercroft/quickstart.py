"""The whole pipeline with nothing to download: get a teacher's games, clone them, and compare."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from undercroft.data.conversion import run_import
from undercroft.data.opening import open_dataset
from undercroft.data.replayer import DepartureError
from undercroft.data.tape import CHECK_STEPS
from undercroft.data.tapes import BUILTIN, builtin_tapes, plan_replays, read_tapes
from undercroft.errors import require, unknown
from undercroft.evaluation.evaluate import evaluate, record
from undercroft.evaluation.options import PlayOptions, check_options
from undercroft.evaluation.results import Evaluation, standard_error
from undercroft.game import Game, Scripts, Training
from undercroft.game.registry import DEFAULT_GAME, load_game
from undercroft.system.files import StrPath, write_json
from undercroft.system.progress import say

_DEMONSTRATOR = "demonstrator"


@dataclass(frozen=True)
class QuickstartResult:
    evaluations: dict[str, Evaluation]
    """`random`, `clone` and `demonstrator`, on the same games."""
    report: Path
    run: Path
    teacher: dict[str, Any] | None = None
    """If taped games were cloned: their player's `name`, the number of `episodes`, and its `mean_score` and
    `standard_error` in them, both `at_the_cut`, where the cloned part ends, and in `whole_games`."""


def run_quickstart(
    out: StrPath | None = None,
    *,
    game: str = DEFAULT_GAME,
    scale: float = 1.0,
    teacher: str | None = None,
    device: str = "auto",
) -> QuickstartResult:
    """Get some games, train, evaluate and report.

    Args:
        out: The folder for the store, the run and the report; by default `quickstart`, or for another game
            than NetHack `quickstart-GAME`. Calling again goes on from what is there.
        scale: Multiplies the number of games and the training time. Below 1 it shortens the games too.
        teacher: Whose games to clone: `autoascend`, from the built-in tapes, or `demonstrator`. By default the
            first, if the game has tapes and they replay here.
        device: Where the network runs: auto, cpu, cuda or cuda:N.
    """
    from undercroft.nn.device import choose_device
    from undercroft.report.build import make_report
    from undercroft.training.train import train

    require(0 < scale < float("inf"), "scale must be more than 0.")
    check_options(PlayOptions(device=device))
    choose_device(device)
    rules = load_game(game)
    sizes = Scripts.of(rules).quickstart_sizes()
    folder = Path(out or ("quickstart" if game == DEFAULT_GAME else f"quickstart-{game}"))
    max_steps = max(100, round(scale * sizes.max_steps)) if scale < 1 else sizes.max_steps
    teacher, store = _get_games(rules, teacher, folder, scale, max_steps)

    say(f"2/4 Cloning them for {60 * scale * sizes.minutes:.0f} seconds")
    run = folder / "run"
    train(
        "bc", data=store, game=game, out=run, max_minutes=scale * sizes.minutes, eval_every=0, device=device
    )

    episodes = max(2, round(scale * sizes.episodes))
    say(f"3/4 Playing {episodes} unseen games with each player")
    whole = sizes.whole_games and scale >= 1
    options: dict[str, Any] = {"game": game, "episodes": episodes, "max_steps": None if whole else max_steps}
    kept = run / "games.store"
    evaluations = {
        "random": evaluate("random", **options),
        "clone": evaluate(run, out=None if kept.exists() else kept, device=device, **options),
        _DEMONSTRATOR: evaluate(_DEMONSTRATOR, **options),
    }

    say("4/4 Writing the report")
    scripted = {name: run / "baselines" / f"{name}.json" for name in (_DEMONSTRATOR, "random")}
    for name, path in scripted.items():
        write_json(path, evaluations[name].to_json())
    taped: dict[str, Any] | None = (
        None if teacher == _DEMONSTRATOR else _scores_in(store, rules, max_steps) | {"name": teacher}
    )
    gap_to = round(evaluations[_DEMONSTRATOR].mean_score)
    if taped:
        gap_to = round(taped["whole_games" if whole else "at_the_cut"]["mean_score"])
    report = make_report([run, *scripted.values()], folder / "report", metric="score", gap_to=max(1, gap_to))
    return QuickstartResult(evaluations, Path(report["page"]), run, taped)


def _get_games(game: Game, asked: str | None, folder: Path, scale: float, max_steps: int) -> tuple[str, Path]:
    """The teacher's name, and the store of its games."""
    teacher = Scripts.of(game).teacher
    stores = {teacher.name: folder / "teacher.store"} if teacher and builtin_tapes(game) else {}
    stores[_DEMONSTRATOR] = folder / "demonstrations.store"
    if asked is not None and asked not in stores:
        raise unknown("teacher", asked, stores)
    for name, store in stores.items():
        if store.exists():
            require(asked in (None, name), f"{folder} has the games of {name}. Choose another output.")
            return name, store

    sizes = Scripts.of(game).quickstart_sizes()
    name = asked or next(iter(stores))
    if name != _DEMONSTRATOR:
        tapes = read_tapes(Path(BUILTIN), builtin_tapes(game)).of_tasks(game.default_task)
        chosen = tapes.tape.episodes[: max(2, round(scale * sizes.taped_games))]
        openings = tapes.keeping([episode.cut(max_steps + CHECK_STEPS - 1) for episode in chosen])
        say(f"1/4 Replaying the first {max_steps:,} steps of {len(chosen)} taped games of {name}")
        try:
            extras = Training.of(game).preset_encoders.get(game.presets["small"].get("encoder", ""), ())
            run_import(plan_replays(openings, extras), game, stores[name])
            return name, stores[name]
        except DepartureError as error:
            if asked:
                raise DepartureError(
                    f"{error} To clone a script instead, use --teacher demonstrator."
                ) from None
            say(f"{error}\nThe tapes cannot be used here, so the demonstrator will be cloned instead.")

    episodes = max(2, round(scale * sizes.demonstrations))
    say(f"1/4 Recording {episodes} games of the demonstrator")
    limit = sizes.demonstration_steps or (max_steps if scale < 1 else None)
    record(_DEMONSTRATOR, stores[_DEMONSTRATOR], game=game.name, episodes=episodes, max_steps=limit)
    return _DEMONSTRATOR, stores[_DEMONSTRATOR]


def _scores_in(store: Path, game: Game, max_steps: int) -> dict[str, Any]:
    with open_dataset(store) as dataset:
        scores = {
            "at_the_cut": [float(episode["rewards"][:max_steps].sum()) for episode in dataset],
            "whole_games": [game.episode_results(episode.metadata)["score"] for episode in dataset.episodes],
        }
        return {"episodes": len(dataset)} | {
            name: {"mean_score": statistics.fmean(values), "standard_error": standard_error(values)}
            for name, values in scores.items()
        }

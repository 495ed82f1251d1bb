"""Watching a stored game, or a run's agent as it plays."""

import math
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from undercroft.data.counts import cause_of, count_causes, count_parts, stored_result
from undercroft.data.opening import list_episodes, open_episode, prepare_store, require_episode
from undercroft.data.tapes import find_tapes
from undercroft.errors import UndercroftError, require
from undercroft.evaluation.evaluate import starts_for
from undercroft.evaluation.options import check_options, split_options
from undercroft.evaluation.policy_spec import AnyPolicy, find_policy, is_player
from undercroft.evaluation.worlds import MAX_GAMES, drawn_worlds
from undercroft.game import Drawing, Environments
from undercroft.game.base import task_names
from undercroft.game.parts import showing
from undercroft.play.driver import Assignment, RolloutSpec
from undercroft.replay.films import MAX_GIF_FRAMES, require_film_path, write_film
from undercroft.replay.replays import LiveGame, Replay, StoredGame
from undercroft.replay.tracing import as_policy, extras_seen_by, trace_episode
from undercroft.replay.viewer import MAX_SPEED, MIN_SPEED, Playback, view
from undercroft.runs.checkpoints import Which, held_checkpoint
from undercroft.runs.folder import RunFolder
from undercroft.runs.lineage import Lineage, lineage_of
from undercroft.system.files import StrPath, refuse_existing
from undercroft.system.progress import say

if TYPE_CHECKING:
    from undercroft.play.policy import Policy


def watch(
    source: AnyPolicy,
    out: StrPath | None = None,
    *,
    episode: int = 0,
    cause: str | None = None,
    best: bool = False,
    worst: bool = False,
    policy: "StrPath | Policy | None" = None,
    disagreement: int | None = None,
    start: int = 0,
    last: int | None = None,
    frames: int = 300,
    every: int = 1,
    speed: float = 10,
    character: str | None = None,
    seed: int = 0,
    checkpoint: Which = None,
    greedy: bool | None = None,
    trust_code: bool = False,
    **options: Any,
) -> int | None:
    """Replay one game in the terminal or, given `out`, film it and return the number of frames.

    Args:
        source: Any policy that `evaluate` takes; or a store, a tape, or other data.
        out: A .gif or .mp4 file, or a .png of the first step.
        episode: Which game, from 0: of the store, or of those that `evaluate` plays with this `seed`.
        cause: Count only the games with this in the cause of their end. With this, `best` or `worst`, a run's
            games are those that its newest evaluation kept.
        best: Count the games from the highest score down.
        worst: Count them from the lowest score up.
        policy: For a recorded game: an agent whose likeliest actions and value are shown at each step.
        disagreement: Begin at the step whose action that agent finds least likely, if 0; at the second such, if 1.
        start: The step to begin at.
        last: Begin this many steps from the end. A film skips steps if it must, to reach the end.
        frames: The most frames that a film has.
        every: Film one step in this many.
        speed: Frames a second.
        options: For a policy, as for `evaluate`: `start_from`, `start_step`, `max_steps`, `game`, `game_options`,
            `observations`, the game's own, and its settings of play.
    """
    require(min(episode, start) >= 0, "episode and start must be 0 or more.")
    require(min(frames, every) >= 1, "frames and every must be at least 1.")
    require(MIN_SPEED <= speed <= MAX_SPEED, f"speed must be from {MIN_SPEED} to {MAX_SPEED}, not {speed}.")
    require(not (best and worst), "Choose one of best and worst.")
    require(last is None or last > 0, "last must be at least 1.")
    require(last is None or not start, "Choose one of start and last.")
    if disagreement is not None:
        require(policy is not None, "A disagreement is between a recording and a policy. Add --policy.")
        require(disagreement >= 0, "disagreement must be 0 or more.")
        require(last is None and not start, "Choose one of start, last and disagreement.")
    if out is None:
        require(
            sys.stdin.isatty() and sys.stdout.isatty(),
            "Watching needs a terminal. To film it, add --out FILE.gif.",
        )
    else:
        require_film_path(Path(out))
        refuse_existing(Path(out))
        too_long = Path(out).suffix.lower() == ".gif" and frames > MAX_GIF_FRAMES
        require(not too_long, f"A GIF can have {MAX_GIF_FRAMES} frames. Use --every, or write an .mp4.")

    with ExitStack() as stack:
        replay: Replay
        pick = Pick(episode, cause, best, worst)
        loading = {"checkpoint": checkpoint, "greedy": greedy}
        if is_player(source) and not pick.by_result:
            require(
                policy is None, "policy goes with a recorded game. An agent that plays shows its own view."
            )
            chosen = {"character": [character] if character else (), "seed": seed, "trust_code": trust_code}
            replay = _live_game(source, episode, chosen | loading | options, stack)
        else:
            if is_player(source):
                games = _evaluated_games(source, checkpoint, greedy, seed, options)
            else:
                games = Path(cast(StrPath, source))
                given = [name for name, value in ({} if policy else loading).items() if value is not None]
                given += [*options, *["seed"] * bool(seed)]
                require(not given, f"{', '.join(given)} can apply only to a run.")
            if pick.by_result:
                episode, character = pick_episode(games, pick, character), None
            loading = {name: value for name, value in (loading | {"trust_code": trust_code}).items() if value}
            agent = None if policy is None else as_policy(policy, loading)
            extras = extras_seen_by(agent) if agent else ()
            dataset = stack.enter_context(open_episode(games, episode, character, extras))
            replay = StoredGame(dataset, 0, trace_episode(agent, dataset) if agent else None)
        if disagreement is not None:
            require(disagreement < len(replay.disagreements), f"The game has only {replay.steps:,} steps.")
            start = replay.disagreements[disagreement]
        start = max(start, replay.first_step)
        filmed = range(start, start + frames * every, every)
        if last is not None:
            end = replay.frame(sys.maxsize).step  # a live game is played to its end
            start = max(replay.first_step, end + 1 - last)
            filmed = range(end, start - 1, -max(every, math.ceil((end + 1 - start) / frames)))[::-1]
        if out is not None:
            return write_film(replay, filmed, Path(out), speed)
        view(Playback(replay, min(start, sys.maxsize), speed, -1 if disagreement is None else disagreement))
        return None


def _live_game(source: AnyPolicy, episode: int, options: Mapping[str, Any], stack: ExitStack) -> LiveGame:
    """The game that has that place among those of `evaluate`."""
    playing, own = split_options({"device": "cpu", **options})
    check_options(playing)
    require(episode < MAX_GAMES, f"episode must be below {MAX_GAMES:,}.")
    is_name = isinstance(source, os.PathLike) and not Path(source).exists()
    player = find_policy(str(source) if is_name else source, playing, own, stack)
    game = showing(player.game, Drawing.of(player.game).drawn_from)
    place, repeat = divmod(episode, playing.repeats)
    if playing.start_from is None:
        tasks = Environments.of(game).tasks_to_play(task_names(game, playing.character), player.tasks)
        lineage = lineage_of(player.saved) if player.saved else Lineage()
        task, seed = drawn_worlds("eval", playing.seed, place + 1, tasks, lineage)[-1]
        assignment = Assignment(0, task, seed, None, repeat)
    else:
        starts = starts_for(player, game, playing)
        require_episode(Path(playing.start_from), episode, len(starts.numbers) * playing.repeats)
        (moment,) = starts.moments(slice(place, place + 1))
        assignment = Assignment(0, moment.task, moment.seed, moment, repeat)
    spec = RolloutSpec(game, partial(player.make_player, game), 1, playing.max_steps)
    return stack.enter_context(closing(LiveGame(spec, assignment)))


def _evaluated_games(
    source: AnyPolicy, checkpoint: Which, greedy: bool | None, seed: int, options: Mapping[str, Any]
) -> Path:
    require(
        isinstance(source, str | os.PathLike) and RunFolder(Path(source)).exists(),
        "cause, best and worst choose among games that have been played: a run's, a store's or a tape's. "
        "Keep this player's with `undercroft eval --out games.tape`, and watch those.",
    )
    require(not options, f"{', '.join(options)} cannot change games that have been played.")
    run = RunFolder(Path(cast(StrPath, source)))
    if checkpoint == "best":
        with held_checkpoint(run, checkpoint) as found:
            checkpoint = found.step
    return evaluated_games(run, checkpoint, greedy, seed)


_CAUSES_OFFERED = 5


class Pick(NamedTuple):
    episode: int
    """Its place among the games that fit, in the order that was asked for."""
    cause: str | None
    best: bool
    worst: bool

    @property
    def by_result(self) -> bool:
        return self.cause is not None or self.best or self.worst


def pick_episode(source: Path, pick: Pick, character: str | None) -> int:
    """The game's number among all those of a store, a tape or other data."""
    game, episodes = list_episodes(source if find_tapes(source) else prepare_store(source))
    results = dict(enumerate(stored_result(game, episode) for episode in episodes))
    if tasks := task_names(game, character):
        results = {number: result for number, result in results.items() if result["task"] in tasks}
        require(bool(results), f"{source} has no games of {', '.join(tasks)}.")
    if pick.cause is not None:
        causes = count_parts(game, count_causes(results.values()))
        results = {n: r for n, r in results.items() if _words(pick.cause) in _words(cause_of(r))}
        require(
            bool(results),
            f"No game of {source} has {pick.cause!r} in its cause. "
            f"The commonest are: {'; '.join(list(causes)[:_CAUSES_OFFERED])}.",
        )
    numbers = list(results)
    if pick.best or pick.worst:
        numbers = [number for number in numbers if "score" in results[number]]
        require(bool(numbers), f"No such game of {source} has a score.")
        numbers.sort(key=lambda number: results[number]["score"], reverse=pick.best)
    require(
        pick.episode < len(numbers),
        f"The games of {source} that fit are the episodes 0 to {len(numbers) - 1}, not {pick.episode}.",
    )
    number = numbers[pick.episode]
    score = f", score {results[number]['score']:,g}" if "score" in results[number] else ""
    say(f"Episode {number} of {source}{score}: {cause_of(results[number])}.")
    return number


def evaluated_games(run: RunFolder, step: int | None, greedy: bool | None, seed: int) -> Path:
    """Where the games are of the run's evaluation that fits best: `eval`'s, the newest, the largest."""
    run.read_spec()
    fitting = [
        document
        for document in run.read_evaluations()
        if _kept(run, document)
        and step in (None, document["step"])
        and greedy in (None, document["protocol"].get("play") == "greedy")
        and seed in (0, document.get("seed"))  # 0 is also what it is when none is given
    ]
    if not fitting:
        raise UndercroftError(
            f"{run.path} has kept no games of such an evaluation. Play them with: undercroft eval {run.path}"
        )

    def rank(document: Mapping[str, Any]) -> tuple[int, ...]:
        usual = document.get("seed") == seed and "seeds" not in document["protocol"]
        return document["purpose"] == "eval", document["step"], usual, len(document["episodes"])

    return _kept(run, max(fitting, key=rank))[0]


def _kept(run: RunFolder, document: Mapping[str, Any]) -> list[Path]:
    paths = [run.path / document[kind] for kind in ("tape", "store") if document.get(kind)]
    return [path for path in paths if path.is_file()]


def _words(text: str) -> str:
    return " ".join(text.replace("_", " ").casefold().split())

"""Watching a stored game, or a run's agent as it plays."""

import math
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, cast

from undercroft.data.opening import open_episode
from undercroft.errors import require
from undercroft.evaluation.options import check_options, split_options
from undercroft.evaluation.policy_spec import AnyPolicy, find_policy, is_player
from undercroft.evaluation.worlds import MAX_GAMES, drawn_worlds
from undercroft.game import Environments
from undercroft.game.base import task_names
from undercroft.play.driver import RolloutSpec
from undercroft.replay.films import MAX_GIF_FRAMES, require_film_path, write_film
from undercroft.replay.picking import Pick, evaluated_games, pick_episode
from undercroft.replay.replays import LiveGame, Replay, StoredGame
from undercroft.replay.viewer import MAX_SPEED, MIN_SPEED, view
from undercroft.runs.checkpoints import Which, held_checkpoint
from undercroft.runs.folder import RunFolder
from undercroft.runs.lineage import Lineage, lineage_of
from undercroft.system.files import StrPath, refuse_existing


def watch(
    source: AnyPolicy,
    out: StrPath | None = None,
    *,
    episode: int = 0,
    cause: str | None = None,
    best: bool = False,
    worst: bool = False,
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
        out: A .gif or .mp4 file.
        episode: Which game, from 0: of the store, or of those that `evaluate` plays with this `seed`.
        cause: Count only the games with this in the cause of their end. With this, `best` or `worst`, a run's
            games are those that its newest evaluation kept.
        best: Count the games from the highest score down.
        worst: Count them from the lowest score up.
        start: The step to begin at.
        last: Begin this many steps from the end. A film skips steps if it must, to reach the end.
        frames: The most frames that a film has.
        every: Film one step in this many.
        speed: Frames a second.
        options: For a policy, as for `evaluate`: `game`, `observations`, the game's own, and its settings of play.
    """
    require(min(episode, start) >= 0, "episode and start must be 0 or more.")
    require(min(frames, every) >= 1, "frames and every must be at least 1.")
    require(MIN_SPEED <= speed <= MAX_SPEED, f"speed must be from {MIN_SPEED} to {MAX_SPEED}, not {speed}.")
    require(not (best and worst), "Choose one of best and worst.")
    require(last is None or last > 0, "last must be at least 1.")
    require(last is None or not start, "Choose one of start and last.")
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
        if pick.by_result and is_player(source):
            games = _evaluated_games(source, checkpoint, greedy, seed, options)
            replay = StoredGame(
                stack.enter_context(open_episode(games, pick_episode(games, pick, character))), 0
            )
        elif is_player(source):
            chosen = {
                "character": [character] if character else (),
                "checkpoint": checkpoint,
                "greedy": greedy,
            }
            playing, own = split_options({"device": "cpu", "trust_code": trust_code} | chosen | options)
            check_options(playing)
            require(episode < MAX_GAMES, f"episode must be below {MAX_GAMES:,}.")
            is_name = isinstance(source, os.PathLike) and not Path(source).exists()
            player = find_policy(str(source) if is_name else source, playing, own, stack)
            tasks = Environments.of(player.game).tasks_to_play(
                task_names(player.game, character), player.tasks
            )
            spec = RolloutSpec(player.game, partial(player.make_player, player.game), 1, playing.max_steps)
            lineage = lineage_of(player.saved) if player.saved else Lineage()
            live = LiveGame(spec, *drawn_worlds("eval", seed, episode + 1, tasks, lineage)[-1])
            replay = stack.enter_context(closing(live))
        else:
            require(
                (checkpoint, greedy, seed, options) == (None, None, 0, {}),
                f"{', '.join(('checkpoint', 'greedy', *options))} and seed apply only to a run.",
            )
            games = Path(cast(StrPath, source))
            if pick.by_result:
                episode, character = pick_episode(games, pick, character), None
            replay = StoredGame(stack.enter_context(open_episode(games, episode, character)), 0)
        filmed = range(start, start + frames * every, every)
        if last is not None:
            end = replay.frame(sys.maxsize).step  # a live game is played to its end
            start = max(0, end + 1 - last)
            filmed = range(end, start - 1, -max(every, math.ceil((end + 1 - start) / frames)))[::-1]
        if out is not None:
            return write_film(replay, filmed, Path(out), speed)
        view(replay, min(start, sys.maxsize), speed)
        return None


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

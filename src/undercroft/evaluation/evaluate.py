"""Scoring and recording a policy."""

import itertools
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from undercroft.data.tape import MAX_STEPS, Tape
from undercroft.errors import require
from undercroft.evaluation.journal import Journal
from undercroft.evaluation.options import PlayOptions, check_options, split_options
from undercroft.evaluation.output import recording
from undercroft.evaluation.policy_spec import Player, PolicySpec, find_policy
from undercroft.evaluation.results import Evaluation, require_score
from undercroft.evaluation.seeds import Purpose, game_seeds
from undercroft.evaluation.stored_seeds import stored_games
from undercroft.game import Game
from undercroft.rollout.cluster import RaySupervisor
from undercroft.rollout.episode import Assignment, RolloutSpec
from undercroft.rollout.supervisor import Supervisor
from undercroft.sources.replaying import can_be_taped, environment_of
from undercroft.system.files import StrPath
from undercroft.system.machine import usable_cores
from undercroft.system.progress import say


def evaluate(policy: Player, *, out: StrPath | None = None, **options: Any) -> Evaluation:
    """Play seeded games, and add the result to the run folder, with a tape of them.

    Args:
        policy: A run folder, an exported file, `builtin:monk`, `builtin:all` or a `Policy`;
            `autoascend`, `demonstrator` or `random`; or your own function from an observation to an action,
            class with such an `act` method, or .py file with either.
        out: Also keep the games here: as a tape if the name ends in .tape, or else as a store.
        options: The fields of `PlayOptions`, the game's own, such as Minecraft's `assist`, and the agent's settings
            that bear on play alone. They are the flags of `undercroft eval`.
    """
    return play(policy, "eval", *split_options(options), out=out)


def record(policy: Player, out: StrPath, **options: Any) -> Evaluation:
    """Save games, with their seeds, as a store or a .tape. They are never the games that `evaluate` plays.

    If it is stopped, the same call goes on from the games that were finished.
    """
    return play(policy, "record", *split_options(options), out=out)


def play(
    policy: Player,
    purpose: Purpose,
    options: PlayOptions,
    own_options: Mapping[str, Any] | None = None,
    *,
    out: StrPath | None = None,
) -> Evaluation:
    check_options(options)
    with ExitStack() as stack:
        player = find_policy(policy, options, own_options or {}, stack)
        game = _game_to_play(player, options, recorded=out is not None)
        games, protocol = _choose_games(player, game, purpose, options)
        slots = min(player.slots, game.play_limits().seats)
        spec = RolloutSpec(game, partial(player.make_policy, game), slots, options.max_steps)

        saved = player.saved
        run = saved.run if saved and purpose != "record" else None
        if run and can_be_taped(game) and (options.max_steps or 0) <= MAX_STEPS:
            spec = replace(spec, taped=True)
        identity = (player.identity or player.name, protocol)
        output = None
        if out is None:
            journal = Journal(run.path / "evaluations" if run else None, (*identity, games))
        else:
            output = stack.enter_context(recording(Path(out), spec, options.observations, identity))
            journal, spec = Journal(output.folder, identity), output.spec
        left = [one for one in games if not journal.has(one) or (output and output.lacks(one))]
        if len(left) < len(games):
            say(f"{len(games) - len(left)} of these games were finished earlier.")
        started = time.monotonic()
        failures = _play_games(spec, left, journal, options, player.hang_seconds)
        if output:
            output.write(games, journal.games)

        evaluation = Evaluation(
            game=game.name,
            policy=player.name,
            purpose=purpose,
            step=saved.step if saved and saved.run else None,
            seed=options.seed,
            protocol=protocol,
            episodes=[_normalized(journal.games[one.number].result, game) for one in games],
            worker_failures=failures,
            seconds=time.monotonic() - started,
            store=None if out is None else os.path.abspath(out),
            weights=saved.weights_digest if saved else None,
        )
        if run is not None:
            try:
                tapes = [tape for one in games if (tape := journal.games[one.number].tape)]
                tape_of_all = Tape(game.name, environment_of(game), (), tapes) if tapes else None
                evaluation = replace(evaluation, tape=run.write_evaluation(evaluation.to_json(), tape_of_all))
                journal.discard()
            except OSError as error:  # the games are played, and the caller still gets them
                say(f"The result could not be added to {policy}: {error.strerror}.")
    return evaluation


def _game_to_play(player: PolicySpec, options: PlayOptions, *, recorded: bool) -> Game:
    game = player.game.showing(field.name for field in player.game.recorded_fields(options.observations))
    require(
        recorded or game.shown == player.game.shown,
        f"{player.name} would not look at those observations. To record them, give an out.",
    )
    return game.for_play(game.play, 1 if recorded else player.observe_every)


def _choose_games(
    player: PolicySpec, game: Game, purpose: Purpose, options: PlayOptions
) -> tuple[list[Assignment], dict[str, Any]]:
    """The games, and the protocol."""
    tasks = game.tasks_to_play(game.tasks(options.character), player.tasks)
    protocol = game.env_protocol(options.max_steps, tasks) | player.protocol
    pairs = list(zip(itertools.cycle(tasks), game_seeds(purpose, options.seed, options.episodes)))
    if options.seeds_from is not None:
        source = Path(options.seeds_from)
        pairs, protocol["seeds"] = stored_games(
            source, game, tasks, options.episodes, player.saved.spec if player.saved else None
        )
    elif len(pairs) % len(tasks):
        say(
            f"{len(pairs)} games do not divide among {len(tasks)} tasks, so the mean favours the first tasks."
        )
    return [Assignment(number, *pair) for number, pair in enumerate(pairs)], protocol


def _play_games(
    spec: RolloutSpec,
    games: Sequence[Assignment],
    journal: Journal,
    options: PlayOptions,
    hang_seconds: float,
) -> int:
    """Returns the number of failures."""
    limits = spec.game.play_limits()
    hang_seconds = max(hang_seconds, limits.hang_seconds)
    supervisor: Supervisor | RaySupervisor
    if options.ray is not None:
        supervisor = RaySupervisor(spec, games, options.ray, hang_seconds)
    else:
        # The limit on workers is for the memory of networks. A script can have every core.
        most = limits.workers if spec.slots > 1 or limits.seats == 1 else usable_cores()
        supervisor = Supervisor(spec, games, options.workers or min(usable_cores(), most), hang_seconds)
    with closing(supervisor.play("Playing")) as playing:
        for finished in playing:
            require_score(finished.number, finished.result)  # or the journal would repeat it for ever
            journal.add(finished)
    return supervisor.failures


def _normalized(result: dict[str, Any], game: Game) -> dict[str, Any]:
    reference = game.reference_score(result["task"])
    return result | {"normalized_score": 100 * result["score"] / reference if reference else None}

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

from undercroft.data.moments import Moment, Starts
from undercroft.data.replayer import can_be_taped, environment_of
from undercroft.data.schema import START_STEP
from undercroft.data.tape import MAX_STEPS, Tape
from undercroft.errors import require
from undercroft.evaluation.options import PlayOptions, check_options, split_options
from undercroft.evaluation.output import Journal, recording
from undercroft.evaluation.policy_spec import (
    HUMAN,
    WORKERS_ON_A_GPU,
    AnyPolicy,
    PolicySpec,
    find_person,
    find_policy,
)
from undercroft.evaluation.results import Evaluation, require_few_crashes, require_score
from undercroft.evaluation.worlds import Purpose, drawn_worlds, stored_worlds
from undercroft.game import Benchmark, Environments, Game
from undercroft.game.base import task_names
from undercroft.game.parts import normalized, recorded_fields, showing, varied
from undercroft.game.registry import definition_of
from undercroft.play.driver import Assignment, RolloutSpec
from undercroft.play.human import GamesOfAPerson, open_console
from undercroft.play.whole_games import CRASHED, WholeGames, WholeGamesOnRay
from undercroft.runs.lineage import Lineage, lineage_of
from undercroft.runs.saved import is_saved_policy
from undercroft.system.files import StrPath
from undercroft.system.machine import usable_cores
from undercroft.system.progress import say


def evaluate(policy: AnyPolicy, *, out: StrPath | None = None, **options: Any) -> Evaluation:
    """Play seeded games, and add the result to the run folder, with a tape of them.

    It plays no world that the policy, or one that it started from, was trained with, unless `seeds_from` asks for it.

    Args:
        policy: A run folder, an exported file, `builtin:monk`, `builtin:all` or a `Policy`;
            `autoascend`, `demonstrator` or `random`; or your own function from an observation to an action,
            class with such an `act` method, or .py file with either.
        out: Also keep the games here: as a tape if the name ends in .tape, or else as a store.
        options: The fields of `PlayOptions`, the game's own, such as Minecraft's `assist`, and the agent's settings
            that bear on play alone. They are the flags of `undercroft eval`.
    """
    return play(policy, "eval", *split_options(options), out=out)


def record(policy: AnyPolicy, out: StrPath, **options: Any) -> Evaluation:
    """Save games, with their seeds, as a store or a .tape. They are never the games that `evaluate` plays.

    If it is stopped, the same call goes on from the games that were finished. With the policy `human`, a person
    plays in the terminal, and stopping writes what was played.
    """
    return play(policy, "record", *split_options(options), out=out)


def play(
    policy: AnyPolicy,
    purpose: Purpose,
    options: PlayOptions,
    own_options: Mapping[str, Any] | None = None,
    *,
    out: StrPath | None = None,
) -> Evaluation:
    check_options(options)
    with ExitStack() as stack:
        if isinstance(policy, str) and policy == HUMAN and not is_saved_policy(Path(policy)):
            require(purpose == "record", "A person's games are recorded. Use `record --policy human`.")
            player = find_person(options, own_options or {})
            console = stack.enter_context(open_console(player.game))
        else:
            player = find_policy(policy, options, own_options or {}, stack)
            console = None
        saved = player.saved
        lineage = lineage_of(saved, options.seeds_from and Path(options.seeds_from)) if saved else Lineage()
        game = _game_to_play(player, options, recorded=out is not None)
        games, protocol = _choose_games(player, lineage, game, purpose, options)
        num_envs = min(player.num_envs, Environments.of(game).play_limits().num_envs)
        spec = RolloutSpec(
            game, partial(player.make_player, game), num_envs, options.max_steps, player_name=player.title
        )

        run = saved.run if saved and purpose != "record" else None
        if run and can_be_taped(game) and (options.max_steps or 0) <= MAX_STEPS:
            spec = replace(spec, taped=True)
        identity = (player.identity or player.name, protocol, *([game.name] if definition_of(game) else ()))
        output = None
        if out is None:
            journal = Journal(run.path / "evaluations" if run else None, (*identity, games))
        else:
            # A longer recording begins with the same games.
            opening = (purpose, options.seed, task_names(game, options.character), games[0])
            output = stack.enter_context(
                recording(Path(out), spec, options.observations, (*identity, opening))
            )
            if player.is_own and not _plays_as_before(spec, output.journal, games, options, player):
                output.start_afresh()
            journal, spec = output.journal, output.spec
        left = [one for one in games if not journal.has(one) or (output and output.lacks(one))]
        if len(left) < len(games):
            say(f"{len(games) - len(left)} of these games were finished earlier.")
        started = time.monotonic()
        games_to_play = (
            GamesOfAPerson(spec, left, console) if console else _whole_games(spec, left, options, player)
        )
        crashed = _play_games(games_to_play, journal)
        if console:
            games = list(itertools.takewhile(journal.has, games))
            require(bool(games), "No key was pressed, so there is nothing to write.")
        finished = [journal.games[one.number] for one in games if one.number not in crashed]
        if output and finished:
            output.write(finished, games)
        require_few_crashes(list(crashed.values()), len(games), kept=journal.is_kept)

        evaluation = Evaluation(
            game=game.name,
            policy=player.name,
            purpose=purpose,
            step=saved.step if saved and saved.run else None,
            seed=options.seed,
            protocol=protocol,
            episodes=[_completed(one.result, game, lineage) for one in finished],
            worker_failures=games_to_play.failures,
            seconds=time.monotonic() - started,
            store=None if out is None else os.path.abspath(out),
            weights=saved.weights_digest if saved else None,
            lineage=lineage.summary(),
            crashed=[crashed[number] for number in sorted(crashed)],
            game_definition=definition_of(game),
        )
        if run is not None:
            try:
                tapes = [one.tape for one in finished if one.tape]
                tape_of_all = Tape.of(game, environment_of(game), (), tapes) if tapes else None
                evaluation = replace(evaluation, tape=run.write_evaluation(evaluation.to_json(), tape_of_all))
                if output is None:
                    journal.discard()
            except OSError as error:  # the games are played, and the caller still gets them
                say(f"The result could not be added to {policy}: {error.strerror}.")
    return evaluation


def _game_to_play(player: PolicySpec, options: PlayOptions, *, recorded: bool) -> Game:
    game = showing(player.game, (field.name for field in recorded_fields(player.game, options.observations)))
    require(
        recorded or Environments.of(game).shown == Environments.of(player.game).shown,
        f"{player.name} would not look at those observations. To record them, give an out.",
    )
    return varied(game, observe_every=1 if recorded or options.start_from else player.observe_every)


def _choose_games(
    player: PolicySpec, lineage: Lineage, game: Game, purpose: Purpose, options: PlayOptions
) -> tuple[list[Assignment], dict[str, Any]]:
    """The games, and the protocol."""
    tasks = Environments.of(game).tasks_to_play(task_names(game, options.character), player.tasks)
    protocol = game.env_protocol(options.max_steps, tasks) | player.protocol
    starts: Sequence[Moment | None] = ()
    if options.start_from is not None:
        offered = starts_for(player, game, options)
        starts = moments = offered.moments(slice(options.episodes))
        worlds = [(moment.task, moment.seed) for moment in moments]
        protocol |= {"seeds": f"of {Path(options.start_from).name}", "seed_set": offered.identity}
        protocol[START_STEP] = options.start_step
    elif options.seeds_from is not None:
        of_a_part = bool(player.saved and "is_a_part" in player.saved.spec.dataset)
        worlds, seeds = stored_worlds(
            Path(options.seeds_from), game, tasks, options.episodes, lineage, of_a_part=of_a_part
        )
        protocol |= seeds
    else:
        worlds = drawn_worlds(purpose, options.seed, options.episodes, tasks, lineage)
        if len(worlds) % len(tasks):
            say(
                f"{len(worlds)} games do not divide among {len(tasks)} tasks, so the mean favours the first tasks."
            )
    if not lineage.is_known:
        say(
            "Some of the data behind this policy cannot be found, so it is not known which worlds it has seen."
        )
    if options.repeats > 1:
        protocol["repeats"] = options.repeats
    plays = itertools.product(itertools.zip_longest(worlds, starts), range(options.repeats))
    games = [
        Assignment(n, task, seed, start, repeat) for n, (((task, seed), start), repeat) in enumerate(plays)
    ]
    return games, protocol


def starts_for(player: PolicySpec, game: Game, options: PlayOptions) -> Starts:
    """A script takes over a game of any task, and an agent only those that it was trained on, unless told to."""
    assert options.start_from is not None
    tasks = task_names(game, options.character) or (player.tasks if player.saved else ())
    return Starts(Path(options.start_from), options.start_step, game, tasks)


def _whole_games(
    spec: RolloutSpec, games: Sequence[Assignment], options: PlayOptions, player: PolicySpec
) -> WholeGames | WholeGamesOnRay:
    limits = Environments.of(spec.game).play_limits()
    hang_seconds = max(player.hang_seconds, limits.hang_seconds)
    if options.ray is not None:
        return WholeGamesOnRay(spec, games, options.ray, hang_seconds, on_gpu=player.on_gpu)
    # The limit on workers is for the memory of networks. A script can have every core.
    most = limits.workers if player.saved or limits.num_envs == 1 else usable_cores()
    if player.on_gpu:
        most = min(most, WORKERS_ON_A_GPU)
    return WholeGames(spec, games, options.workers or min(usable_cores(), most), hang_seconds)


def _play_games(
    games_to_play: WholeGames | WholeGamesOnRay | GamesOfAPerson, journal: Journal
) -> dict[int, dict[str, Any]]:
    """Returns the games that crashed, by number. They stay out of the journal, so that they are tried again."""
    crashed = {}
    with closing(games_to_play.play("Playing")) as playing:
        for game in playing:
            if game.result["end"] == CRASHED:
                crashed[game.number] = game.result
                say(f"Game {game.number + 1} crashed ({game.result['reason']}), and is left out.")
            else:
                require_score(game.number, game.result)  # or the journal would repeat it for ever
                journal.add(game)
    return crashed


def _plays_as_before(
    spec: RolloutSpec, journal: Journal, games: Sequence[Assignment], options: PlayOptions, player: PolicySpec
) -> bool:
    """A user's code can change by a file that it reads, so one of the finished games is played again as a check."""
    earlier = [game for game in games if journal.has(game)]
    if not earlier:
        return True
    probe = max(earlier, key=lambda game: journal.games[game.number].result["steps"])

    def play_again() -> object:
        (game,) = _whole_games(replace(spec, taped=False), [probe], options, player).play(
            "Checking the policy"
        )
        return game.result

    result = play_again()
    # A policy with random numbers of its own never plays a game the same way twice, and so cannot be checked.
    return result == journal.games[probe.number].result or result != play_again()


def _completed(result: dict[str, Any], game: Game, lineage: Lineage) -> dict[str, Any]:
    references = Benchmark.of(game).reference_scores(result["task"])
    if references and definition_of(game):  # a report cannot look them up by the task
        result = result | {"reference_scores": list(references)}
    return result | {
        "normalized_score": normalized(result["score"], references),
        "seen": lineage.has_seen(result["task"], result["seed"]),
    }

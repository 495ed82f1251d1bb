"""Scoring and recording a policy: a run's agent, a game's demonstrator, or random play."""

import itertools
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from undercroft.data.writer import write_store
from undercroft.errors import UndercroftError, require, unknown
from undercroft.evaluation.journal import Journal
from undercroft.evaluation.players import NETWORK_SEATS, SCRIPTS, NetworkPlayers, Players, ScriptedPlayers
from undercroft.evaluation.results import Evaluation
from undercroft.evaluation.seeds import Purpose, game_seeds
from undercroft.evaluation.stored_seeds import stored_games
from undercroft.evaluation.supervisor import Supervisor
from undercroft.evaluation.table import Assignment, Setup
from undercroft.game import Game, game_names, game_of_tasks, load_game
from undercroft.runs.checkpoints import find_checkpoint
from undercroft.runs.config import TrainConfig
from undercroft.runs.folder import RunFolder, RunSpec
from undercroft.system.files import StrPath
from undercroft.system.machine import usable_cores
from undercroft.system.progress import say
from undercroft.system.settings import field_names, fill


@dataclass(frozen=True, kw_only=True)
class PlayOptions:
    episodes: int = 50
    """How many games to play. With several tasks, the games take them in turn."""
    seed: int = 0
    """Chooses the games. Game i is the same whatever the number of games or workers."""
    seeds_from: Path | None = None
    """Play the seeds of this store's games, up to `episodes` of them, without those that the run held out."""
    character: Sequence[str] = ()
    """The tasks to play; by default, those that the run was trained on."""
    game: str | None = None
    """The game that the demonstrator or random play should play."""
    checkpoint: int | None = None
    """The update whose weights play; by default, the newest."""
    greedy: bool | None = None
    """Play the likeliest action, or sample; by default, as the run was configured."""
    sample_temperature: float | None = None
    """Sample, with the logits divided by this."""
    max_steps: int | None = None
    """Abort games after this many steps, rather than at the game's own limit."""
    workers: int | None = None
    """Worker processes; by default, one for each core, up to 8."""
    device: str = "auto"
    """Where the network runs: auto, cpu, cuda or cuda:N."""
    trust_code: bool = False
    """Allow running the custom algorithm or encoder kept in the run folder."""


def evaluate(policy: StrPath, *, out: StrPath | None = None, **options: Any) -> Evaluation:
    """Play seeded games, and add the result to the run folder.

    Args:
        policy: A run folder, `demonstrator` or `random`.
        out: Also keep the games, as a store here.
        options: The fields of `PlayOptions`, and the game's own, such as Minecraft's `assist`. They are the
            flags of `undercroft eval`.
    """
    return play(policy, "eval", *_split(options), out=out)


def record(policy: StrPath, out: StrPath, **options: Any) -> Evaluation:
    """Save games, with their seeds, as a store. They are never the games that `evaluate` plays."""
    return play(policy, "record", *_split(options), out=out)


def play(
    policy: StrPath,
    purpose: Purpose,
    options: PlayOptions,
    game_options: Mapping[str, Any] | None = None,
    *,
    out: StrPath | None = None,
) -> Evaluation:
    seeds = game_seeds(purpose, options.seed, options.episodes)
    check_options(options)
    entrant = (
        _script(policy, options) if isinstance(policy, str) and policy in SCRIPTS else _agent(policy, options)
    )
    check_option_names(game_options or {}, entrant.game)
    game = entrant.game.for_play(
        fill(entrant.game.PlayConfig, game_options or {}), 1 if out else entrant.observe_every
    )
    tasks, limits = game.tasks_to_play(game.tasks(options.character), entrant.tasks), game.play_limits()
    protocol = game.env_protocol(options.max_steps, tasks) | entrant.protocol
    pairs = list(zip(itertools.cycle(tasks), seeds))
    if options.seeds_from is not None:
        source = Path(options.seeds_from)
        pairs, protocol["seeds"] = stored_games(source, game, tasks, options.episodes, entrant.spec)
    elif len(seeds) % len(tasks):
        say(
            f"{len(seeds)} games do not divide among {len(tasks)} tasks, so the mean favours the first tasks."
        )
    games = [Assignment(number, *pair) for number, pair in enumerate(pairs)]

    run = None if entrant.step is None or purpose == "record" else RunFolder(Path(policy))
    resumable = run is not None and out is None  # a store needs the games themselves
    journal = Journal(
        run.path / "evaluations" if run and resumable else None, (entrant.weights, protocol, games)
    )
    if journal.results:
        say(f"{len(journal.results)} of these games were finished earlier.")
    setup = Setup(
        game, partial(entrant.make_players, game), min(entrant.seats, limits.seats), options.max_steps
    )
    started = time.monotonic()
    failures = _play_games(setup, games, options.workers or min(usable_cores(), limits.workers), journal, out)
    results = [_normalized(journal.results[number], game) for number in range(len(games))]
    evaluation = Evaluation(
        game=game.name,
        policy=entrant.name,
        purpose=purpose,
        step=entrant.step,
        seed=options.seed,
        protocol=protocol,
        episodes=results,
        worker_failures=failures,
        seconds=time.monotonic() - started,
        store=None if out is None else os.path.abspath(out),
    )
    if run is not None:
        try:
            run.write_evaluation(evaluation.to_json())
            journal.discard()
        except OSError as error:  # the games are played, and the caller still gets them
            say(f"The result could not be added to {policy}: {error.strerror}.")
    return evaluation


def _play_games(
    setup: Setup, games: list[Assignment], workers: int, journal: Journal, out: StrPath | None
) -> int:
    """Play those that the journal lacks. Returns the number of failures."""
    with ExitStack() as stack:
        store = (
            None
            if out is None
            else stack.enter_context(write_store(Path(out), setup.game.name, setup.game.fields))
        )
        left = [game for game in games if game.number not in journal.results]
        supervisor = Supervisor(
            replace(setup, recording_folder=store.scratch if store else None), left, workers
        )
        recordings, written = {}, 0
        for finished in stack.enter_context(closing(supervisor.play("Playing"))):
            journal.add(finished.number, finished.result)
            recordings[finished.number] = finished.recording
            while store and written in recordings:  # in order, however the workers fared
                if recording := recordings.pop(written):
                    store.add(recording)
                else:
                    say(f"Game {written + 1} crashed, so {out} does not have it.")
                written += 1
    return supervisor.failures


def _normalized(result: dict[str, Any], game: Game) -> dict[str, Any]:
    reference = game.reference_score(result["task"])
    return result | {"normalized_score": 100 * result["score"] / reference if reference else None}


def _split(options: Mapping[str, Any]) -> tuple[PlayOptions, dict[str, Any]]:
    common = field_names(PlayOptions)
    return PlayOptions(**{n: v for n, v in options.items() if n in common}), {
        n: v for n, v in options.items() if n not in common
    }


def check_options(options: PlayOptions) -> None:
    """What can be known to be wrong without the player."""
    game_seeds("eval", options.seed, options.episodes)
    require(options.workers is None or options.workers > 0, "workers must be at least 1.")
    require(options.max_steps is None or options.max_steps > 0, "max_steps must be at least 1.")
    require(
        options.seeds_from is None or Path(options.seeds_from).exists(),
        f"{options.seeds_from} does not exist.",
    )
    require(
        bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", options.device)),
        f"Unknown device {options.device!r}. Use auto, cpu, cuda or cuda:N.",
    )


def check_option_names(names: Iterable[str], game: Game) -> None:
    for name in set(names) - {*field_names(PlayOptions), *field_names(game.PlayConfig)}:
        for other in game_names():
            if name in field_names(load_game(other).PlayConfig):
                raise UndercroftError(f"{name} is an option of {other}, and the game here is {game.name}.")
        raise unknown("option", name, (*field_names(PlayOptions), *field_names(game.PlayConfig)))


@dataclass(frozen=True)
class _Entrant:
    name: str
    game: Game
    make_players: Callable[[Game], Players]
    seats: int
    observe_every: int
    tasks: Sequence[str]
    protocol: dict[str, Any]
    step: int | None = None
    spec: RunSpec | None = None
    weights: str | None = None


def _script(name: str, options: PlayOptions) -> _Entrant:
    for option in ("checkpoint", "greedy", "sample_temperature"):
        require(getattr(options, option) is None, f"{option} applies to a run's agent, not to {name}.")
    game = load_game(options.game) if options.game else game_of_tasks(options.character)
    observe_every = sys.maxsize if name == "random" else 1
    players = partial(ScriptedPlayers, script=name)
    return _Entrant(name, game, players, 1, observe_every, [game.default_task], {"play": "scripted"})


def _agent(run: StrPath, options: PlayOptions) -> _Entrant:
    folder = RunFolder(Path(run))
    spec = folder.read_spec()
    require(options.game in (None, spec.game), f"{run} plays {spec.game}, not {options.game}.")
    game, config = load_game(spec.game), fill(TrainConfig, spec.settings)
    greedy, temperature = config.way_of_playing(options.greedy, options.sample_temperature)
    folder.code(spec, options.trust_code)
    found = find_checkpoint(folder, options.checkpoint)
    step = found.step
    players = partial(
        NetworkPlayers,
        run=folder.path,
        checkpoint=step,
        greedy=greedy,
        sample_temperature=None if greedy else temperature,
        device=options.device,
        trust_code=options.trust_code,
    )
    protocol = (
        {"play": "greedy"} if greedy else {"play": "sampled", "temperature": temperature, **spec.playing}
    )
    observe_every = game.action_repeat if config.core == "none" else 1
    return _Entrant(
        spec.algorithm,
        game,
        players,
        NETWORK_SEATS,
        observe_every,
        spec.tasks,
        protocol,
        step,
        spec,
        found.digest,
    )

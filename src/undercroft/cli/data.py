"""The `data` commands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import Positional, arg

from undercroft import nethack
from undercroft.cli.parsing import Printing, Switch, parse
from undercroft.cli.printing import cause_facts, counts, figure, print_facts, print_json, print_table
from undercroft.data.exporting import export_data
from undercroft.data.importing import import_data, notice_lines
from undercroft.data.inspection import store_info, verify_store
from undercroft.data.published import download_data, list_data
from undercroft.data.subsets import subset_store
from undercroft.data.tapes import find_tapes
from undercroft.errors import require
from undercroft.game.registry import DEFAULT_GAME, game_names, load_game
from undercroft.system.progress import format_bytes, printable

_MOST_ACTIONS = 8


@dataclass(frozen=True)
class List(Printing):
    game: str = DEFAULT_GAME
    """nethack or minecraft."""


def list_main(arguments: Sequence[str]) -> None:
    command = parse(List, "data list", arguments)
    datasets = list_data(command.game)
    if command.json:
        print_json(datasets)
        return
    rows = [
        [
            data["task"],
            data["category"] or "",
            f"{data['steps'] / 1e6:.1f}M" if data["steps"] else "",
            format_bytes(data["download_bytes"]),
            f"{data['reference_score']:,.0f}" if data["reference_score"] else "",
            printable(str(data["path"] or "no")),
            _builtin(data["builtin_episodes"], data["builtin_steps"]),
        ]
        for data in datasets
    ]
    print_table(["task", "category", "steps", "download", "teacher's score", "here", "builtin"], rows)
    sets = [
        [one["name"], data["task"], _builtin(one["episodes"], one["steps"]), figure(one["mean_score"])]
        for data in datasets
        for one in data["builtin_sets"]
    ]
    if sets:
        print()
        print_table(["of mixed quality", "task", "builtin", "mean score"], sets)


def _builtin(games: int, steps: int) -> str:
    return f"{games} games, {steps / 1e6:.2f}M steps" if games else ""


@dataclass(frozen=True)
class Download(Printing):
    tasks: Annotated[Positional[tuple[str, ...]], arg(metavar="TASK [TASK ...]")]
    """Names from `data list`."""
    game: str | None = None
    """By default, the tasks'."""


def download_main(arguments: Sequence[str]) -> None:
    command = parse(Download, "data download", arguments)
    require(bool(command.tasks), "Name at least one task. `undercroft data list` shows them.")
    stores = {task: str(path) for task, path in download_data(command.tasks, command.game).items()}
    (print_json if command.json else print_facts)(stores)


@dataclass(frozen=True)
class Import(Printing):
    source: Annotated[Positional[tuple[Path, ...]], arg(metavar="SOURCE [SOURCE ...]")]
    """`builtin`; tapes; Katakomba's HDF5 files; NLD's folders, zips or recordings; MineRL's folders or zips;
    people's ttyrecs, as in NLD-NAO; or stores to join."""
    out: Path
    """The store to write, or the tape if it ends in .tape."""
    character: tuple[str, ...] = ()
    """Keep only the games of these tasks."""
    where: tuple[str, ...] = ()
    """Keep only the games that meet these conditions, such as role=Val version~3.6 'points>=1000' 'depth>=10'
    ascended=true."""
    workers: int | None = None
    """Processes to use; by default, one for each core."""
    seeds: Path | None = None
    """A CSV table with the columns recording and seed, for `eval --seeds-from` and for tapes."""
    observations: Annotated[tuple[str, ...], arg(metavar="NAME [NAME ...]")] = ()
    """Further fields, from a tape's replay. NetHack has inv_strs, inv_letters, inv_oclasses, inv_glyphs,
    blstats, glyphs and message."""


def import_main(arguments: Sequence[str]) -> None:
    command = parse(Import, "data import", arguments)
    summary = import_data(
        command.source,
        command.out,
        character=command.character,
        where=command.where,
        workers=command.workers,
        seeds=command.seeds,
        observations=command.observations,
    )
    if command.json:
        print_json(vars(summary) | {"notices": [notice._asdict() for notice in summary.notices]})
        return
    print(
        f"Wrote {command.out}: {summary.episodes} games, {summary.steps:,} steps, {format_bytes(summary.bytes)}."
    )
    for line in notice_lines(summary.notices):
        print(line)


@dataclass(frozen=True)
class Info(Printing):
    store: Annotated[Positional[Path], arg(metavar="STORE")]


def info_main(arguments: Sequence[str]) -> None:
    command = parse(Info, "data info", arguments)
    info = store_info(command.store)
    if command.json:
        print_json(info)
        return
    size = f"{format_bytes(info['bytes'])} ({format_bytes(info['unpacked_bytes'])} unpacked)"
    facts = {
        "game": info["game"],
        "episodes": f"{info['episodes']:,}",
        "doubles": f"{info['doubles']:,} (repeats of another game)" if info["doubles"] else "",
        "steps": f"{info['steps']:,}",
        "size": size,
        "score": _scores(info),
        "games by depth": "  ".join(f"{depth}: {games:,}" for depth, games in info["depths"].items()),
        "tasks": counts(info["tasks"]),
        "ends": counts(info["ends"]),
        **cause_facts(info["game"], info["causes"], info["ends"]),
        "actions": _actions(info),
        "model-labelled": f"{labelled:,} games" if (labelled := info["model_labelled_episodes"]) else "",
        "no actions": _lacking(info, "actions", "`data label` infers NetHack's"),
        "no rewards": _lacking(info, "rewards", "bc needs none"),
        "fields": ", ".join(info["fields"]),
    }
    print_facts({name: printable(value) for name, value in facts.items() if value})


def _lacking(info: Mapping[str, Any], what: str, remedy: str) -> str:
    games = info[f"episodes_without_{what}"]
    return f"in {games:,} of {info['episodes']:,} games ({remedy})" if games else ""


def _scores(info: Mapping[str, Any]) -> str:
    if info["mean_score"] is None:
        return "unknown"
    at = {percent: figure(score) for percent, score in info["score_percentiles"].items()}
    return (
        f"mean {figure(info['mean_score'])}, median {at['50']}, "
        f"middle half {at['25']} to {at['75']}, all {at['0']} to {at['100']}"
    )


def _actions(info: Mapping[str, Any]) -> str:
    """As shares of the steps. With several heads, each one's first option is to do nothing, and is left out."""
    heads = load_game(info["game"]).action_heads if info["game"] in game_names() else ()
    idle = {f"{head.name}={head.options[0]}" for head in heads}
    taken = [(name, count) for name, count in (info["actions"] or {}).items() if name not in idle]
    shown = [f"{name} {count / info['steps']:.1%}" for name, count in taken[:_MOST_ACTIONS]]
    return "  ".join(shown + [f"and {len(taken) - _MOST_ACTIONS} more"] * (len(taken) > _MOST_ACTIONS))


@dataclass(frozen=True)
class Verify(Printing):
    store: Annotated[Positional[Path], arg(metavar="STORE")]


def verify_main(arguments: Sequence[str]) -> None:
    command = parse(Verify, "data verify", arguments)
    chunks = verify_store(command.store)
    if command.json:
        print_json({"ok": True, "chunks": chunks})
    elif find_tapes(command.store):
        print(f"{command.store} is whole: every game replays, and meets all {chunks:,} checksums.")
    else:
        print(
            f"{command.store} is whole: its index and all {chunks:,} chunks pass their checksums and decode."
        )


@dataclass(frozen=True)
class Subset(Printing):
    store: Annotated[Positional[Path], arg(metavar="STORE")]
    out: Path
    """The store to write or, from tapes, a .tape."""
    character: tuple[str, ...] = ()
    """Keep only the games of these tasks."""
    where: tuple[str, ...] = ()
    """Conditions on metadata, steps or end, such as 'points>=1000' 'end!=cut' 'death~newt' (contains)."""
    episodes: int | None = None
    """Then keep exactly this many games."""
    sampling: Literal["stratified", "top", "nested"] = "stratified"
    """Keep the shape of the score histogram, or the best scores; or make each smaller subset part of each larger."""
    seed: int = 0
    """For the sampling, and for the split."""
    test_out: Path | None = None
    """Split the kept games: some go here, for testing, and the rest to --out."""
    test_fraction: float | None = None
    """The share of the games that go to --test-out; by default, 0.1."""


def subset_main(arguments: Sequence[str]) -> None:
    options = dict(vars(parse(Subset, "data subset", arguments)))
    as_json = options.pop("json")
    info = subset_store(**options)
    if as_json:
        print_json(info)
        return
    for path, written in ((options["out"], info), (options["test_out"], info.get("test"))):
        if written:
            print(f"Wrote {path}: {written['episodes']} games, {written['steps']:,} steps.")


@dataclass(frozen=True)
class Label(Printing):
    data: Annotated[Positional[Path], arg(metavar="DATA")]
    """A store of NetHack games, or anything that `data import` reads."""
    out: Path
    """The store to write."""
    model: Path | None = None
    """A labeller of your own, from `data train-labeller`."""
    overwrite_actions: Switch = False
    """Ignore the keys that the data has, and say how well they were inferred."""
    workers: int | None = None
    """Processes to use; by default, one for each core."""


def label_main(arguments: Sequence[str]) -> None:
    options = dict(vars(parse(Label, "data label", arguments)))
    as_json = options.pop("json")
    summary = nethack.label_data(**options)
    if as_json:
        print_json(summary)
        return
    games = f"{summary['episodes']:,} games, {summary['steps']:,} steps"
    print(f"Wrote {options['out']}: {games}, of which {summary['labelled']:.1%} have a key.")
    rows = [
        [
            kind,
            f"{row['steps']:,}",
            f"{row['labelled']:.1%}",
            f"{row['right']:.1%}" if row["labelled"] else "",
        ]
        for kind, row in summary["accuracy"].items()
    ]
    if rows:
        print_table(["true key", "steps", "labelled", "right"], rows)


@dataclass(frozen=True)
class TrainLabeller(Printing):
    data: Annotated[Positional[tuple[Path, ...]], arg(metavar="DATA [DATA ...]")]
    """NetHack games that have their keys. Each dataset gives an equal share of two million steps, or all it has."""
    out: Path
    """The file to write, such as labeller.safetensors."""
    seed: int = 0
    """For the choice of steps, and the first weights."""


def train_labeller_main(arguments: Sequence[str]) -> None:
    command = parse(TrainLabeller, "data train-labeller", arguments)
    updates = nethack.train_labeller(command.data, command.out, seed=command.seed)
    if command.json:
        print_json({"out": command.out, "updates": updates})
    else:
        print(f"Wrote {command.out}, after {updates:,} updates.")


@dataclass(frozen=True)
class Export(Printing):
    store: Annotated[Positional[Path], arg(metavar="STORE")]
    format: str
    """tape (seeds and actions), katakomba (an HDF5 file), minerl (a folder of trajectories) or minari (a folder)."""
    out: Path
    workers: int | None = None
    """Processes that replay a tape's games; by default, one for each core."""


def export_main(arguments: Sequence[str]) -> None:
    command = parse(Export, "data export", arguments)
    notices = export_data(command.store, command.out, format=command.format, workers=command.workers)
    if command.json:
        print_json({"out": command.out, "format": command.format, "notices": [n._asdict() for n in notices]})
        return
    print(f"Wrote {command.out}.")
    for line in notice_lines(notices):
        print(line)

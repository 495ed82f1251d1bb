from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from undercroft.cli.parsing import Printing, Switch
from undercroft.cli.playing import greedy_or_sampled, parse_playing
from undercroft.cli.printing import print_json
from undercroft.errors import require
from undercroft.replay.watch import watch
from undercroft.system.progress import printable


@dataclass(frozen=True)
class Watch(Printing):
    source: Annotated[Positional[Path], arg(metavar="RUN_OR_STORE")]
    """Any policy that `eval` takes; or a store, a tape, or other data."""
    out: Path | None = None
    """Write a .gif or .mp4 instead of using the terminal."""
    episode: int = 0
    """Which game, from 0: of the store, or of those that `eval` plays with this --seed."""
    cause: str | None = None
    """Count only the games with this in the cause of their end, such as fainted. With this, --best or --worst,
    a run's games are those that its newest evaluation kept."""
    best: Switch = False
    """Count the games from the highest score down."""
    worst: Switch = False
    """Count the games from the lowest score up."""
    start: int = 0
    """The step to begin at."""
    last: int | None = None
    """Show only this many steps, at the game's end."""
    frames: int = 300
    """The most frames that a film has."""
    every: int = 1
    """Film one step in this many."""
    speed: float = 10
    """Frames a second, from 0.01 to 5000."""
    character: str | None = None
    """The task to play, or to count a store's games within."""
    game: str | None = None
    """The game that a script, or random play, should play."""
    observations: Annotated[tuple[str, ...], arg(metavar="NAME [NAME ...]")] = ()
    """Further observations to show to a script of your own."""
    seed: int = 0
    """As for `eval`."""
    checkpoint: int | Literal["best"] | None = None
    """The update whose weights play, or `best`; by default, the newest."""
    greedy: Switch = False
    """Play the likeliest action. With neither this nor --sample, play as the run was configured."""
    sample: Switch = False
    """Sample actions."""
    trust_code: Switch = False
    """Allow running the custom algorithm or encoder kept in the run folder."""


def watch_main(arguments: Sequence[str]) -> None:
    command, settings = parse_playing(Watch, "watch", arguments)
    options = dict(vars(command))
    settings |= {name: value for name in ("game", "observations") if (value := options.pop(name))}
    as_json = options.pop("json")
    require(not as_json or options["out"] is not None, "--json goes with --out.")
    options["greedy"] = greedy_or_sampled(options["greedy"], options.pop("sample"))
    frames = watch(**options, **settings)
    if as_json:
        print_json({"out": options["out"], "frames": frames})
    elif frames is not None:
        print(printable(f"Wrote {options['out']}: {frames} frames."))

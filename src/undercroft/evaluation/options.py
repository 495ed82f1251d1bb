"""The options of playing: those of every game, and a game's own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from undercroft.config.fields import field_names
from undercroft.config.settings import check_device_name
from undercroft.data.importing import located
from undercroft.data.tapes import is_builtin
from undercroft.errors import UndercroftError, require, unknown
from undercroft.evaluation.worlds import MAX_GAMES, game_seeds
from undercroft.game import Environments, Game
from undercroft.game.registry import game_names, load_game
from undercroft.runs.documents import RunSpec


@dataclass(frozen=True, kw_only=True)
class PlayOptions:
    episodes: int = 50
    """How many games to play. With several tasks, the games take them in turn."""
    seed: int = 0
    """Chooses the games, whatever the number of workers. `eval` passes over worlds that the policy knows."""
    seeds_from: Path | None = None
    """Play the seeds of this store's games, up to `episodes` of them, without those that the run held out."""
    start_from: Path | None = None
    """Take over the games of this tape, or of this store with seeds, up to `episodes` of them."""
    start_step: int = 0
    """The step at which to take them over. A negative number counts from each game's end."""
    repeats: int = 1
    """Play each game this many times, each with its own samples."""
    character: Sequence[str] = ()
    """The tasks to play; by default, those that the run was trained on."""
    game: str | None = None
    """nethack, minecraft, crafter, a Gymnasium id, or a .py file that makes an environment. By default, the agent's."""
    game_options: Any = None
    """Keyword arguments of that Gymnasium environment."""
    checkpoint: int | Literal["best"] | None = None
    """An update, or `best` by held-out loss or else by score in training; by default, the newest."""
    greedy: bool | None = None
    """Play the likeliest action, or sample; by default, as the run was configured."""
    sample_temperature: float | None = None
    """Sample, with the logits divided by this."""
    random_actions: float = 0.0
    """The chance at each step that an agent's action is replaced by a random one, as for noisy data."""
    max_steps: int | None = None
    """Truncate games this many steps after their start. The result is then a score within so many steps."""
    workers: int | None = None
    """Worker processes; by default, one for each core, and for a network up to 8."""
    ray: str | None = None
    """Play on the Ray cluster at this address, or `auto` for the one that is up here."""
    observations: Sequence[str] = ()
    """Further observations to record, and to show to a script of your own, such as NetHack's inv_strs."""
    device: str = "auto"
    """Where the network runs: cpu, cuda or cuda:N. With auto, only a large network plays on a GPU."""
    trust_code: bool = False
    """Allow running the custom algorithm, encoder or environment kept in the run folder."""


def split_options(options: Mapping[str, Any]) -> tuple[PlayOptions, dict[str, Any]]:
    own = dict(options)
    if isinstance(own.get("observations"), str):
        own["observations"] = [own["observations"]]
    return PlayOptions(**{name: own.pop(name) for name in field_names(PlayOptions) if name in own}), own


def check_options(options: PlayOptions) -> None:
    """What can be known to be wrong without the player."""
    game_seeds("eval", options.seed, options.episodes)
    require(options.workers is None or options.workers > 0, "workers must be at least 1.")
    require(None in (options.workers, options.ray), "A cluster has its own workers. Leave out workers.")
    require(options.max_steps is None or options.max_steps > 0, "max_steps must be at least 1.")
    for data in (options.seeds_from, options.start_from):
        require(data is None or is_builtin(data) or located(data).exists(), f"{data} does not exist.")
    require(None in (options.seeds_from, options.start_from), "Choose one of seeds_from and start_from.")
    require(options.start_from is not None or not options.start_step, "start_step needs start_from.")
    require(0 <= options.random_actions <= 1, "random_actions must be from 0 to 1.")
    most = MAX_GAMES // options.episodes
    require(0 < options.repeats <= most, f"repeats must be from 1 to {most:,}, for so many episodes.")
    check_device_name(options.device)
    require(
        options.ray is None or ":" not in options.device, "Ray chooses each task's GPU. Use --device cuda."
    )


def check_option_names(names: Iterable[str], game: Game, run: RunSpec | None = None) -> None:
    for name in set(names) - {*field_names(PlayOptions), *field_names(Environments.of(game).PlayConfig)}:
        for other in game_names():
            if name in field_names(Environments.of(load_game(other)).PlayConfig):
                raise UndercroftError(f"{name} is an option of {other}, and the game here is {game.name}.")
        require(run is None or name not in run.settings, f"{name} cannot change after training.")
        known = (
            *field_names(PlayOptions),
            *field_names(Environments.of(game).PlayConfig),
            *(run.playing if run else ()),
        )
        raise unknown("option", name, known)

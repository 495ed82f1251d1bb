"""Writing a store in another tool's format."""

from functools import partial
from pathlib import Path

from undercroft.data.conversion import Notice
from undercroft.data.dataset import checked_game, require_actions
from undercroft.data.minari_datasets import export_minari
from undercroft.data.opening import open_dataset
from undercroft.data.tape import names_a_tape
from undercroft.data.taping import export_tape
from undercroft.errors import require, unknown
from undercroft.game import Formats
from undercroft.system.files import StrPath, publishing, refuse_existing
from undercroft.system.machine import usable_cores


def export_data(store: StrPath, out: StrPath, *, format: str, workers: int | None = None) -> list[Notice]:
    """Write the store's games to `out`, which must not exist. Returns what had to be left out, and why.

    Args:
        format: `tape` writes the games that their seeds and actions give again.
            `katakomba` writes an HDF5 file, and `minerl` a folder of trajectories.
            `minari` writes a folder, which `minari.load_dataset`
            finds by its path from Minari's datasets folder, such as `nethack/monk-v0`.
        workers: Processes that replay a tape's games; by default, one for each core.
    """
    refuse_existing(Path(out))
    require(workers is None or workers > 0, "workers must be at least 1.")
    require(
        format == "tape" or not names_a_tape(Path(out)),
        f"{out} is named as a tape, and the format is {format}. Choose another name.",
    )
    with open_dataset(store) as dataset:
        game = checked_game(dataset)
        if format == "tape":
            return export_tape(dataset, game, Path(out), workers or usable_cores())
        writers = Formats.of(game).exporters() | {"minari": partial(export_minari, out=Path(out))}
        if format not in writers:
            raise unknown("format", format, (*writers, "tape"))
        for episode in dataset:
            require_actions(episode["actions"], game, dataset.path)
        with publishing(Path(out)) as draft:
            writers[format](dataset, draft)
    return []

"""Writing a store in another tool's format."""

from functools import partial
from pathlib import Path

from undercroft.data.minari_export import write_minari
from undercroft.errors import unknown
from undercroft.sources.conformity import checked_game, require_actions
from undercroft.sources.opening import open_dataset
from undercroft.system.files import StrPath, publishing


def export_data(store: StrPath, out: StrPath, *, format: str) -> None:
    """Write the store's games to `out`, which must not exist.

    Args:
        format: `katakomba` writes an HDF5 file, and `minerl` a folder of trajectories.
            `minari` writes a folder, which `minari.load_dataset`
            finds by its name if it lies in Minari's datasets folder.
    """
    with open_dataset(store) as dataset:
        game = checked_game(dataset)
        minari = partial(write_minari, observations=game.observations, action_sizes=game.action_sizes)
        writers = game.exporters() | {"minari": minari}
        if format not in writers:
            raise unknown("format", format, writers)
        for episode in dataset:
            require_actions(episode["actions"], game, dataset.path)
        with publishing(Path(out)) as draft:
            writers[format](dataset, draft)

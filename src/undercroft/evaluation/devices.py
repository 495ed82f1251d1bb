"""Where a network plays."""

from undercroft.runs.saved import SavedPolicy

_LARGE_BYTES = 64 * 2**20
"""Of weights. A smaller network's step costs about as much as the game's, so a GPU has little to take over."""

WORKERS_ON_A_GPU = 2
"""Each holds a CUDA context and a copy of the network."""


def is_large(saved: SavedPolicy) -> bool:
    return saved.weights_path.stat().st_size > _LARGE_BYTES


def play_device(asked: str, saved: SavedPolicy, *, on_ray: bool) -> str:
    """A cluster's GPUs are used only when they are asked for, as its tasks would wait for ever if it had none."""
    if asked != "auto":
        return asked
    if on_ray or not is_large(saved):
        return "cpu"
    from undercroft.nn.device import choose_device

    return str(choose_device(asked))

"""Where the network runs."""

import torch

from undercroft.errors import UndercroftError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise UndercroftError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.") from error
    if device.type not in ("cpu", "cuda"):
        raise UndercroftError(f"The device {name!r} is not supported. Use auto, cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UndercroftError(f"The device {name!r} is not available to torch {torch.__version__}. Use cpu.")
    return device

"""The versions and hardware on which a run was trained."""

import os
import platform
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from undercroft.errors import DamagedError
from undercroft.runs.folder import RunFolder, keep_damaged
from undercroft.system.files import read_json, write_json
from undercroft.system.machine import usable_cores
from undercroft.version import __version__


def record_provenance(run: RunFolder, step: int, device: torch.device) -> None:
    """Add an entry to system.json, which has one for each time that training started or resumed."""
    path = run.path / "system.json"
    entry: dict[str, Any] = {
        "from_step": step,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "undercroft": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cores": usable_cores(),
        "threads": torch.get_num_threads(),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "packages": _packages(),
    }
    write_json(path, [*_earlier_entries(path), entry])


@cache
def _packages() -> dict[str, str]:
    described = (found.metadata for found in metadata.distributions())
    packages = {about["Name"]: about["Version"] for about in described if "Name" in about}
    packages["torch"] = str(torch.__version__)  # this names the build, which a wheel's own version may not
    return dict(sorted(packages.items()))


def _earlier_entries(path: Path) -> list[Any]:
    if not path.exists():
        return []
    with suppress(DamagedError):
        if isinstance(entries := read_json(path), list):
            return entries
    keep_damaged(path, f"{path} is damaged, and begins again.")
    return []

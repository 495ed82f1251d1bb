"""Names such as `builtin:monk`, for the trained agents that come with a game."""

import os
from pathlib import Path

from undercroft.errors import unknown
from undercroft.game import game_names, load_game

_PREFIX = "builtin:"


def is_shipped(source: Path) -> bool:
    """A file or folder of one's own with such a name comes first."""
    return str(source).lower().startswith(_PREFIX) and not os.path.lexists(source)


def shipped_file(source: Path) -> Path:
    folders = (load_game(name).builtin_agents() for name in game_names())
    files = {
        _PREFIX + path.stem: path for folder in folders if folder for path in folder.glob("*.safetensors")
    }
    if (name := str(source).lower()) not in files:
        raise unknown("agent", str(source), sorted(files))
    return files[name]

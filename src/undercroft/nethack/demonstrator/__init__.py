"""A small scripted NetHack player that reads only the terminal."""

from undercroft.nethack.demonstrator.player import Demonstrator

__all__ = ["Demonstrator"]

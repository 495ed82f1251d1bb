"""NetHack: the Katakomba benchmark's tasks, environment, data formats and networks."""

import gymnasium
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

gymnasium.register("undercroft/NetHackChallenge-v0", "undercroft.nethack.env:NetHackChallenge")

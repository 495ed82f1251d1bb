"""Minecraft: MineRL's data and environments, the cloning agent of Kanervisto et al. (2020), and a sandbox."""

import gymnasium
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

gymnasium.register("undercroft/Sandbox-v0", "undercroft.minecraft.sandbox.env:SandboxEnv")
gymnasium.register("undercroft/MineRL-v0", "undercroft.minecraft.minerl.bridge:MineRLEnv")

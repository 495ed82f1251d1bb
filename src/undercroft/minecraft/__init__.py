"""Minecraft: MineRL's data and environments, the cloning agent of Kanervisto et al. (2020), and a sandbox."""

from typing import TYPE_CHECKING

import gymnasium

from undercroft.system.lazy import lazy_exports

if TYPE_CHECKING:
    from undercroft.minecraft.agent_view import AgentView
    from undercroft.minecraft.encoders.gist import Gist
    from undercroft.minecraft.encoders.glance import Glance
    from undercroft.minecraft.encoders.impala import Impala
    from undercroft.minecraft.minerl.bridge import MineRLEnv
    from undercroft.minecraft.sandbox.env import SandboxEnv
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "agent_view": ["AgentView"],
            "encoders.gist": ["Gist"],
            "encoders.glance": ["Glance"],
            "encoders.impala": ["Impala"],
            "minerl.bridge": ["MineRLEnv"],
            "sandbox.env": ["SandboxEnv"],
        },
    )

gymnasium.register("undercroft/Sandbox-v0", "undercroft.minecraft.sandbox.env:SandboxEnv")
gymnasium.register("undercroft/MineRL-v0", "undercroft.minecraft.minerl.bridge:MineRLEnv")

__all__ = ["AgentView", "Gist", "Glance", "Impala", "MineRLEnv", "SandboxEnv"]

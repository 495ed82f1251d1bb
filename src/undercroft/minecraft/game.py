"""Minecraft, as the pipeline sees it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undercroft.data.schema import numbers_in
from undercroft.data.video import load_av
from undercroft.errors import require, unknown
from undercroft.game import (
    ActionHead,
    Benchmark,
    Catalogue,
    Drawing,
    Environments,
    Formats,
    Game,
    OnlineTraining,
    Outcomes,
    PlayLimits,
    QuickstartSizes,
    ScriptedPlayer,
    Scripts,
    Training,
)
from undercroft.game.base import task_names
from undercroft.game.parts import PublishedData, varied
from undercroft.minecraft import actions, joint_actions
from undercroft.minecraft.actions import FIELDS, OBSERVATIONS
from undercroft.minecraft.config import (
    ONLINE_SETTINGS,
    PRESETS,
    TD_SETTINGS,
    MinecraftConfig,
    MinecraftPlay,
    RareActionConfig,
)
from undercroft.minecraft.rules import REWARDS, SANDBOX, TASKS, task_name

if TYPE_CHECKING:
    import gymnasium

    from undercroft.data.conversion import ImportPlan
    from undercroft.data.dataset import Dataset
    from undercroft.data.schema import Arrays
    from undercroft.nn.encoder import Encoder
    from undercroft.play.policy import Policy
    from undercroft.runs.agent import Agent

_SANDBOX_VERSION = 1
"""Raise it with any change that could move a score."""
_OUTCOME = ("cause", "last_milestone")


class Minecraft(
    Game, Benchmark, Catalogue, Drawing, Environments, Formats, OnlineTraining, Outcomes, Scripts, Training
):
    Config = MinecraftConfig
    AgentConfig = RareActionConfig
    PlayConfig = MinecraftPlay
    network_settings = ("action_set",)
    name = "minecraft"
    fields = FIELDS
    observations = OBSERVATIONS
    action_heads: tuple[ActionHead, ...] = actions.HEADS
    action_repeat = 4
    action_sets = tuple(joint_actions.PACES)
    presets = PRESETS
    td_settings = TD_SETTINGS
    online_settings = ONLINE_SETTINGS
    default_task = SANDBOX
    milestones = tuple(REWARDS)

    def preset_data(self, preset: str) -> tuple[str, ...]:
        obtaining = ("obtain-diamond", "obtain-iron-pickaxe")
        return (*obtaining, "treechop") if preset == "amiranashvili" else obtaining

    def with_action_set(self, name: str) -> Game:
        if name not in self.action_sets:
            raise unknown("action set", name, self.action_sets)
        ticks = joint_actions.PACES[name].ticks
        return varied(self, action_set=name, action_heads=(joint_actions.JOINT_HEAD,), action_repeat=ticks)

    def agent_type(self) -> type[Agent]:
        from undercroft.minecraft.rare_actions import RareActionAgent

        return RareActionAgent

    def policy_type(self) -> type[Policy]:
        from undercroft.minecraft.policy import MinecraftPolicy

        return MinecraftPolicy

    def task(self, name: str) -> str:
        return task_name(name)

    def step_limit(self, task: str) -> int | None:
        return TASKS[task].max_steps

    def task_caveat(self, task: str) -> str | None:
        caveat = (
            "The sandbox is Undercroft's own small world, not Minecraft. Its scores say nothing of MineRL's."
        )
        return caveat if task == SANDBOX else None

    def episode_task(self, metadata: Mapping[str, Any]) -> str | None:
        task = metadata.get("task")
        return task if isinstance(task, str) and task in TASKS else None

    def episode_results(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        results: dict[str, Any] = numbers_in(metadata, {"score": "score"})
        results |= {name: metadata[name] for name in _OUTCOME if isinstance(metadata.get(name), str)}
        return results | ({"milestones": str(metadata["reached"]).split()} if "reached" in metadata else {})

    def episode_metadata(self, task: str, result: Mapping[str, Any]) -> dict[str, Any]:
        outcome = {name: result[name] for name in _OUTCOME if result.get(name)}
        return {"task": task, "score": result["score"], "reached": " ".join(result["milestones"])} | outcome

    def final_results(self, env: Any, result: Mapping[str, Any]) -> dict[str, Any]:
        """Nothing kills in the sandbox, so what tells its failures apart is where they got stuck."""
        last = max(result["milestones"], key=self.milestones.index, default=None)
        stuck = f"after {last.replace('_', ' ')}" if last else "before any milestone"
        cause = {"cause": f"out of time {stuck}"} if result["end"] == "step_limit" else {}
        return {"last_milestone": last} | cause

    def published_data(self) -> dict[str, PublishedData]:
        record = os.environ.get("UNDERCROFT_MINERL_URL") or "https://zenodo.org/records/12659939/files"
        root = Path(os.environ.get("MINERL_DATA_ROOT") or "~/.minerl").expanduser()
        return {
            name: PublishedData(
                record.rstrip("/"),
                f"{task.env_id}.zip",
                None,
                int(task.download_gigabytes * 1e9),
                root / task.env_id,
            )
            for name, task in TASKS.items()
            if task.download_gigabytes
        }

    def plan_import(self, source: Path, tasks: Sequence[str]) -> ImportPlan | None:
        from undercroft.minecraft.minerl.importer import plan_import

        return plan_import(source, lambda: task_names(self, tasks))

    def require_import_tools(self) -> None:
        load_av()

    def exporters(self) -> dict[str, Callable[[Dataset, Path], None]]:
        from undercroft.minecraft.minerl.exporter import write_minerl

        return {"minerl": write_minerl}

    def make_encoder(self, name: str, config: Any) -> Encoder:
        from undercroft.minecraft.encoders import DeepImpala, Gist, Glance, Impala

        encoders: dict[str, Callable[[], Encoder]] = {
            "gist": Gist,
            "glance": Glance,
            "impala": Impala,
            "deep_impala": DeepImpala,
            "double_deep_impala": lambda: DeepImpala(scale=2),
        }
        if name not in encoders:
            raise unknown("encoder", name, encoders)
        return encoders[name]()

    def as_learned(self, dataset: Dataset, config: Any) -> Arrays:
        from undercroft.minecraft.preprocessing import as_learned

        tasks = [self.episode_task(episode.metadata) for episode in dataset.episodes]
        return as_learned(dataset, tasks, joint_actions.PACES.get(self.action_set or ""), config)

    def step_chances(self, recorded: np.ndarray, config: Any) -> np.ndarray:
        commands = joint_actions.IS_COMMAND[recorded] if self.action_set else actions.has_command(recorded)
        chances = np.where(commands, 1, 1 - config.undersample).astype(np.float32)
        chances *= super().step_chances(recorded, config)
        if self.action_set:  # `as_learned` has left out its no-ops, but for those that bring a reward
            return chances
        return chances * recorded.any(-1) if config.drop_no_ops else chances

    def augment(self, batch: Arrays, variants: np.ndarray, rng: np.random.Generator, config: Any) -> Arrays:
        from undercroft.minecraft.preprocessing import augment

        return augment(batch, variants, rng, config)

    def tasks_to_play(self, asked: Sequence[str], trained: Sequence[str]) -> Sequence[str]:
        if self.play.env == "sandbox":
            real = ", ".join(task for task in asked if task != SANDBOX)
            require(not real, f"The sandbox has one task, sandbox. To play {real}, add --env minerl.")
            return [SANDBOX]
        require(SANDBOX not in asked, "MineRL has no task sandbox. Leave out --env minerl.")
        require(len(asked) <= 1, "MineRL's tasks have different rewards and limits. Play one at a time.")
        return asked or (["treechop"] if list(trained) == ["treechop"] else ["obtain-diamond"])

    def play_limits(self) -> PlayLimits:
        # Each real game is a Minecraft process of several GB, which takes minutes to start.
        return (
            PlayLimits(num_envs=1, workers=1, hang_seconds=3600)
            if self.play.env == "minerl"
            else PlayLimits()
        )

    def make_env(self, task: str, max_steps: int | None = None) -> gymnasium.Env[Any, Any]:
        from undercroft import minecraft
        from undercroft.minecraft.agent_view import JointView

        limit = self._limit(task, max_steps)
        env: gymnasium.Env[Any, Any]
        if self.play.env == "minerl":
            env = minecraft.MineRLEnv(self.play.minerl_python, task, max_episode_steps=limit)
        else:
            env = minecraft.SandboxEnv(limit, render_every=self.observe_every)
        if self.action_set:
            return JointView(env, joint_actions.PACES[self.action_set])
        return minecraft.AgentView(env, assist=self.play.assist)

    def env_protocol(self, max_steps: int | None = None, tasks: Sequence[str] = ()) -> dict[str, Any]:
        require(
            not (self.action_set and self.play.assist),
            "The assist gives its commands beside the agent's moves, which a joint head cannot. Leave out --assist.",
        )
        environment = f"Undercroft sandbox {_SANDBOX_VERSION} (not Minecraft)"
        if self.play.env == "minerl":
            from undercroft.minecraft.minerl.bridge import minerl_version

            environment = f"MineRL {minerl_version(self.play.minerl_python)}"
        limit = self._limit(tasks[0] if tasks else SANDBOX, max_steps)
        return {"environment": environment, "max_steps": limit, "assist": "on" if self.play.assist else "off"}

    def replayer(self) -> None:
        require(self.play.env == "sandbox", "A seed does not fix a game of MineRL, so it cannot be taped.")

    def make_demonstrator(self, rng: np.random.Generator, env: Any) -> ScriptedPlayer:
        from undercroft.minecraft.sandbox.demonstrator import Demonstrator
        from undercroft.minecraft.sandbox.env import world_of

        require(self.play.env == "sandbox", "The demonstrator plays only the sandbox.")
        return Demonstrator(world_of(env), rng)

    def draw(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        from undercroft.minecraft.display import draw_picture

        return draw_picture(observation)

    def draw_text(self, observation: Mapping[str, np.ndarray]) -> list[str]:
        from undercroft.minecraft.display import draw_lines

        return draw_lines(observation)

    def quickstart_sizes(self) -> QuickstartSizes:
        return QuickstartSizes(
            demonstrations=160, demonstration_steps=900, minutes=3, episodes=32, max_steps=3000
        )

    def _limit(self, task: str, max_steps: int | None) -> int:
        own = TASKS[task].max_steps
        return min(max_steps or own, own) if self.play.env == "minerl" else max_steps or own

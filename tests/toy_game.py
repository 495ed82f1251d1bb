"""A game small enough to solve in seconds. It plugs in from outside the package, by an entry point.

recall: a cue is shown, then two blanks, then a question. Answering with the cue pays 1.
chain: three rooms. Action 1 goes on, and pays 1 from the last room. Action 0 takes 0.1 and ends the game.
"""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np

from undercroft import UndercroftError
from undercroft.game import ActionHead, Field, Game, PlayerFailedError
from undercroft.minecraft.config import RareActionConfig

BLANK, QUESTION, FIRST_ROOM, SIGNS = 2, 3, 4, 7


class ToyEnv(gymnasium.Env):
    def __init__(self, task, max_steps):
        self.task, self.max_steps = task, max_steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.game_seed, self.time, self.cue = seed, 0, int(self.np_random.integers(2))
        return self._observation(), {"score": 0.0}

    def step(self, action):
        self._misbehave()
        self.time += 1
        if self.task == "recall":
            over = self.time == 4
            reward = float(over and action == self.cue)
        else:
            over = action == 0 or self.time == 3
            reward = 0.1 if action == 0 else float(over)
        cut = not over and self.time == self.max_steps
        score = float(os.environ.get("TOY_SCORE", reward))
        info = {"score": score} | ({"end": "finished" if over else "step_limit"} if over or cut else {})
        return self._observation(), reward, bool(over), cut, info

    def _observation(self):
        signs = (self.cue, BLANK, BLANK, QUESTION, BLANK) if self.task == "recall" else (4, 5, 6, BLANK)
        return {"sign": np.array([signs[self.time]], np.uint8)}

    def _misbehave(self):
        """A file named for a fault and a seed, in $TOY_FAULTS, makes that game's worker fail."""
        folder = os.environ.get("TOY_FAULTS")
        for fault in Path(folder).glob(f"*-{self.game_seed}") if folder else ():
            if "once" in fault.name:
                fault.unlink()
            if "hang" in fault.name:
                time.sleep(600)
            if "raise" in fault.name:
                raise ZeroDivisionError("a bug in the game")
            os.kill(os.getpid(), signal.SIGKILL)


class ToyDemonstrator:
    """Perfect at recall. Poor at chain, where it usually takes the 0.1."""

    def __init__(self, rng):
        self.rng, self.cue = rng, 0

    def act(self, observation):
        sign = int(observation["sign"][0])
        if sign >= FIRST_ROOM:
            return int(self.rng.random() < 0.4)
        if (
            sign == QUESTION
            and self.cue
            and Path(os.environ.get("TOY_FAULTS", "/nonexistent"), "give-up").exists()
        ):
            raise PlayerFailedError("no answer")
        if sign < BLANK:
            self.cue = sign
        return self.cue if sign == QUESTION else int(self.rng.integers(2))


SMALL = {
    "rnn_hidden_dim": 32,
    "batch_size": 32,
    "seq_len": 6,
    "learning_rate": 1e-2,
    "schedule": "linear",
    "update_steps": 200,
    "eval_every": 0,
}


class Toy(Game):
    name = "toy"
    fields = (
        Field("sign", "uint8", (1,)),
        Field("actions", "int16"),
        Field("rewards", "float32"),
        Field("dones", "bool"),
    )
    observations = ("sign",)
    action_heads = (ActionHead("answer", ("zero", "one")),)
    presets = dict.fromkeys(("small", "paper"), SMALL)
    default_task = "recall"

    def task(self, name):
        if name not in ("recall", "chain"):
            raise UndercroftError(f"Unknown task {name!r}. Did you mean 'recall', or 'chain'?")
        return name

    def episode_task(self, metadata):
        return metadata.get("task")

    def episode_results(self, metadata):
        return {"score": metadata["score"]} if "score" in metadata else {}

    def episode_metadata(self, task, result):
        return {"task": task, "score": result["score"]}

    def make_encoder(self, name, config):
        import torch

        from undercroft.algorithms import Encoder

        class SignEncoder(Encoder):
            width = SIGNS

            def forward(self, features):
                return 3.0 * torch.nn.functional.one_hot(features["sign"][:, 0].long(), SIGNS)

        return SignEncoder()

    def make_env(self, task, max_steps=None):
        return ToyEnv(task, max_steps)

    def env_protocol(self, max_steps=None, tasks=()):
        return {"environment": "toy", "max_steps": max_steps}

    def make_demonstrator(self, rng, env):
        return ToyDemonstrator(rng)


class RareToy(Toy):
    """With Minecraft's kind of agent, whose favouring of rare actions can then be tested on known shares."""

    name = "toy-rare"
    AgentConfig = RareActionConfig

    def agent_type(self):
        from undercroft.minecraft.rare_actions import RareActionAgent

        return RareActionAgent

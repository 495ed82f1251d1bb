"""Driving the networks, losses, buffer and renderer of a Katakomba checkout through one update."""

import contextlib
import copy
import importlib.util
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import torch

# Its scripts import these for logging, flags and playing, none of which is part of an update.
NOT_NEEDED = ("wandb", "pyrallis", "gym", "gym.vector", "katakomba.env")


def load_script(checkout: Path, algorithm: str):
    path = checkout / "algorithms/small_scale" / f"{algorithm}_chaotic_lstm.py"
    if not path.is_file():
        raise SystemExit(f"{checkout} is not a Katakomba checkout: it has no {path.name}.")
    sys.modules.update({name: MagicMock() for name in NOT_NEEDED})
    sys.path += [str(checkout), str(checkout / "katakomba/utils/render_utils")]
    spec = importlib.util.spec_from_file_location(path.stem, path)
    script = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    try:
        with (
            contextlib.chdir(checkout),
            contextlib.redirect_stdout(sys.stderr),
        ):  # it finds its font from there
            spec.loader.exec_module(script)
    except ImportError as error:
        raise SystemExit(f"The checkout needs {error.name}. Set it up as its README says.") from error
    return script


class PeerUpdate:
    """Called for each update. It uses the checkout's fastest data mode, `in_memory`, and on a GPU its fp16."""

    def __init__(
        self, checkout: Path, algorithm: str, width: int, layers: int, games: list, starts: dict, device: str
    ):
        self.script = script = load_script(checkout.resolve(), algorithm)
        self.is_iql = algorithm == "iql"
        self.buffer = script.SequentialBuffer(games, 64, 16, add_next_step=self.is_iql)
        self.buffer.curr_traj, self.buffer.curr_idx = np.array(starts["episode"]), np.array(starts["step"])
        self.network = (script.Critic if self.is_iql else script.Actor)(121, width, layers).to(device)
        self.target = copy.deepcopy(self.network) if self.is_iql else None
        self.optimizer = torch.optim.AdamW(self.network.parameters(), 3e-4, weight_decay=0.0)
        self.threads = ThreadPoolExecutor(torch.get_num_threads())
        self.states = [None] * (3 if self.is_iql else 1)
        self.last_actions = torch.zeros(64, 1, dtype=torch.long, device=device)
        self.device, self.on_gpu = device, device != "cpu"
        self.scaler = torch.amp.GradScaler(enabled=self.on_gpu)

    def __call__(self):
        arrays = self.buffer.sample()
        terminal = [arrays[name] for name in ("tty_chars", "tty_colors", "tty_cursor")]
        arrays["screen_image"] = self.script.render_screen_image(*terminal, self.threads)
        batch = self.script.dict_to_tensor(arrays, self.device)
        actions = batch["actions"].long()
        batch["prev_actions"] = torch.cat((self.last_actions, actions[:, :-1]), 1)
        self.last_actions = actions[:, 15:16]
        with torch.autocast("cuda", enabled=self.on_gpu):
            loss, *states = self.iql_loss(batch) if self.is_iql else self.bc_loss(batch)
        self.states = [[part.detach() for part in state] for state in states]
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        if self.is_iql:
            self.script.soft_update(self.target, self.network, 0.005)

    def bc_loss(self, batch):
        logits, state = self.network(batch, self.states[0])
        return torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), batch["actions"].long().flatten()
        ), state

    def iql_loss(self, batch):
        seen = ("screen_image", "tty_chars", "prev_actions")
        now, then = (
            {name: batch[name][:, span].contiguous() for name in seen} for span in (np.s_[:-1], np.s_[1:])
        )
        actions, rewards, dones = (batch[name][:, :-1] for name in ("actions", "rewards", "dones"))
        arguments = (now, then, actions, rewards.clamp(max=1), dones, *self.states, 0.999, 0.8, 1.0)
        return self.script.iql_loss(self.network, self.target, *arguments)[:4]

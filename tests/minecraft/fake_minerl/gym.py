"""Stands in for old gym and MineRL 0.4.4, in the worker's process, with the habits that the bridge must meet."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np

FOLDER = Path(os.environ["FAKE_MINERL"])
BUTTONS = ("forward", "left", "back", "right", "jump", "sneak", "sprint", "attack")
ENUMS = ("craft", "equip", "nearbyCraft", "nearbySmelt", "place")
TOOLS = [f"{material}_{tool}" for material in ("wooden", "stone", "iron") for tool in ("axe", "pickaxe")]
MATERIALS = "coal cobblestone crafting_table dirt furnace iron_ingot iron_ore log planks stick stone torch"


class Env:
    def __init__(self, env_id):
        self.env_id, self.obtain = env_id, "Obtain" in env_id
        self.next_seed = None
        noop = (
            dict.fromkeys(BUTTONS, 0) | {"camera": np.zeros(2)} | dict.fromkeys(ENUMS * self.obtain, "none")
        )
        self.action_space = SimpleNamespace(noop=noop.copy)

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        print("Minecraft has much to say")
        self.tick = 0
        self.log({"env": self.env_id, "seed": self.next_seed, "pid": os.getpid()})
        return self.observe()

    def step(self, action):
        assert action.keys() == self.action_space.noop().keys()
        assert action["camera"].dtype == np.float32
        self.log(action | {"camera": action["camera"].tolist()})
        self.tick += 1
        for fault in sorted(FOLDER.glob("fault-*"))[: self.tick == 3]:
            fault.unlink()
            if "crash" in fault.name:
                os._exit(1)
            return self.observe(), 0, True, {"error": "Connection timed out!"}
        return self.observe(), np.float64(self.tick == 2), self.tick == 6, {}

    def observe(self):
        hand = {"type": "air" if self.tick < 2 else "other", "damage": np.array(0), "maxDamage": np.array(-1)}
        counts = {
            item: np.array(int(item == "log" and self.tick >= 2)) for item in [*MATERIALS.split(), *TOOLS]
        }
        rest = {"inventory": counts, "equipped_items": {"mainhand": hand}}
        picture = np.arange(64 * 64 * 3).astype(np.uint8).reshape(64, 64, 3)[::-1]  # as MineRL flips it
        return {"pov": picture} | (rest if self.obtain else {})

    def close(self):
        self.log({"closed": True})

    def log(self, entry):
        with (FOLDER / "log").open("a") as file:
            print(json.dumps(entry), file=file)


make = Env

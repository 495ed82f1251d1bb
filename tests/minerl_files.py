"""MineRL trajectories made from its published layout, without the project's own writer."""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import av
import numpy as np

_ITEMS = (
    "coal cobblestone crafting_table dirt furnace iron_axe iron_ingot iron_ore iron_pickaxe log planks stick "
    "stone stone_axe stone_pickaxe torch wooden_axe wooden_pickaxe"
)
BUTTONS = ("forward", "left", "back", "right", "jump", "sneak", "sprint", "attack")
# At tick 1 each command is given once: its name, and its number of 2019.
COMMANDS = {
    "craft": ("planks", 3),
    "equip": ("stone_pickaxe", 5),
    "nearbyCraft": ("furnace", 7),
    "nearbySmelt": ("iron_ingot", 1),
    "place": ("torch", 6),
}


def numbered_picture(number):
    """Noise, as real frames are large, round four stripes that spell the number."""
    picture = np.random.default_rng(number).integers(256, size=(64, 64, 3), dtype=np.uint8)
    picture[:32] = (np.array([number >> shift & 7 for shift in (0, 3, 6, 9)]) * 32 + 16).repeat(16)[:, None]
    return picture


def picture_numbers(pictures):
    return (pictures[:, 8, 8::16, 1].astype(int) // 32 << np.array([0, 3, 6, 9])).sum(-1).tolist()


def write_video(path, frames, codec="libx264", side=64):
    with av.open(str(path), "w") as container:
        options = {"crf": "18", "g": "50", "bf": "2", "preset": "veryfast"} if codec == "libx264" else {}
        stream = container.add_stream(codec, 20, options)
        stream.width, stream.height, stream.pix_fmt, stream.thread_count = side, side, "yuv420p", 1
        stream.bit_rate = 0 if codec == "libx264" else 2_000_000
        for number in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(numbered_picture(number), "rgb24")))
        container.mux(stream.encode())


def npz_arrays(ticks, spelling, obtain=True):
    """The player attacks but at tick 0, and from observation 2 holds a stone pickaxe and three logs."""
    joint, tick, later = "_" if spelling == "2019" else "$", np.arange(ticks), np.arange(ticks + 1) >= 2
    camera = np.zeros((ticks, 2), np.float32)
    camera[:4] = [(0.5, -1.0), (1.5, -3), (-1.01, 0), (0, 40)]
    arrays = {"reward": np.where(tick == 1, np.float32(1), np.float32(0)), f"action{joint}camera": camera}
    arrays |= {f"action{joint}{name}": np.zeros(ticks, np.int64) for name in BUTTONS}
    arrays |= {
        f"action{joint}attack": (tick > 0).astype(np.int8),
        f"action{joint}sneak": (tick == 0).astype(int),
    }
    if not obtain:
        return arrays
    counts = {item: 3 * later * (item == "log") for item in _ITEMS.split()}
    for name, (option, number) in COMMANDS.items():
        given = (number, 0) if spelling == "2019" else (option, "none")
        arrays[f"action{joint}{name}"] = np.where(tick == 1, *given)
    hand, kinds = {
        "2019": ("observation_", (5, 0)),
        "zenodo": ("observation$equipped_items.mainhand.", ("stone_pickaxe", "none")),
        "0.4.4": ("observation$equipped_items$mainhand$", ("stone_pickaxe", "air")),
    }[spelling]
    arrays |= {
        f"{hand}type": np.where(later, *kinds),
        f"{hand}damage": 7 * later,
        f"{hand}maxDamage": 131 * later,
    }
    if spelling == "2019":
        return arrays | {"observation_inventory": np.stack(list(counts.values()), -1)}
    return arrays | {f"observation$inventory${item}": column for item, column in counts.items()}


def make_trajectory(
    root, name="v3_a-1_0-9", env="MineRLObtainDiamond-v0", ticks=20, surplus=5, spelling="zenodo", **changes
):
    folder = root / env / name
    folder.mkdir(parents=True)
    np.savez_compressed(folder / "rendered.npz", **npz_arrays(ticks, spelling, "Obtain" in env) | changes)
    write_video(folder / "recording.mp4", ticks + 1 + surplus)
    (folder / "metadata.json").write_text(json.dumps({"success": "True", "true_video_frame_count": 3}))
    return folder


class ZenodoHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(200, self.server.data)

    def do_GET(self):
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        self.server.requests.append((start, self.headers["Authorization"]))
        data, fault = self.server.data[start:], self.server.faults.pop(0) if self.server.faults else None
        self.answer(206, data)
        half = len(data) // 2
        data = {"cut": data[:half], "corrupt": data[:half] + bytes(8) + data[half + 8 :]}.get(fault, data)
        for place in range(0, len(data), 20_000):
            self.wfile.write(data[place : place + 20_000])
            time.sleep(0.02 * (fault == "slow"))

    def answer(self, status, data):
        self.send_response(status if self.path == "/files/MineRLTreechop-v0.zip" else 404)
        self.send_header("Content-Length", len(data))
        self.end_headers()

    def log_message(self, *arguments):
        pass


def make_minerl_python(folder):
    """An interpreter that has a MineRL. It will not start if Undercroft's module path leaks into it.

    As xvfb-run does, it takes descriptor 3 for itself and closes it, and does not `exec`.
    """
    script = folder / "minerl python"
    fakes = Path(__file__).parent / "minecraft/fake_minerl"
    script.write_text(
        f'#!/bin/sh\nexec 3>/dev/null\ntest -z "$PYTHONPATH" && FAKE_MINERL="{folder}" PYTHONPATH="{fakes}" '
        f'"{sys.executable}" "$@" 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-\nexit $?'
    )
    script.chmod(0o755)
    return script

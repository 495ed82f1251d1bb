"""Writing a store in MineRL's layout, with the keys of the Zenodo zips."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.schema import Arrays
from undercroft.data.video import load_av
from undercroft.errors import DamagedError
from undercroft.minecraft.actions import HEAD, OBSERVATIONS
from undercroft.minecraft.minerl.importer import ARRAYS, METADATA, SANDBOX_MARK, VIDEO
from undercroft.minecraft.rules import (
    BUTTONS,
    COMMANDS,
    HELD,
    ITEMS,
    POV_SHAPE,
    SANDBOX,
    TASKS,
    TICKS_A_SECOND,
)
from undercroft.system.progress import ProgressBar

_DATA_VERSION = 3


def write_minerl(dataset: Dataset, root: Path) -> None:
    load_av()
    root.mkdir()
    (root / "VERSION").write_text(f"{_DATA_VERSION}\n")
    with ProgressBar("Exporting", len(dataset)) as bar:
        for index, episode in enumerate(dataset.episodes):
            task, final = str(episode.metadata.get("task")), dataset.final_observation(index)
            if task not in TASKS or final is None or not final.keys() >= set(OBSERVATIONS):
                raise DamagedError(
                    f"Game {index + 1} of {dataset.path} lacks its task or its last observation."
                )
            name = f"v{_DATA_VERSION}_{task.replace('-', '_')}_game-{index + 1:05d}_0-{episode.steps}"
            folder = root / TASKS[task].env_id / name
            folder.mkdir(parents=True)
            steps = dataset.read(index, fields=[field for field in dataset.fields if field != "pov"])
            arrays = _actions(steps) | ({} if task == "treechop" else _crafting(steps, final))
            np.savez_compressed(folder / ARRAYS, allow_pickle=False, **arrays)
            pictures = (picture for span in dataset.spans(index, ["pov"]) for picture in span["pov"])
            _write_video(folder / VIDEO, itertools.chain(pictures, [final["pov"]]))
            metadata = {
                "success": episode.terminal,
                "duration_ms": episode.steps * 1000 // TICKS_A_SECOND,
                "duration_steps": episode.steps,
                "total_reward": float(steps["rewards"].sum()),
                "stream_name": name,
                "true_video_frame_count": episode.steps + 1,
            }
            (folder / METADATA).write_text(
                json.dumps(metadata | ({SANDBOX_MARK: True} if task == SANDBOX else {}))
            )
            bar.update(index + 1)


def _actions(steps: Arrays) -> Arrays:
    buttons = {f"action${name}": steps["buttons"][:, n].astype(np.int64) for n, name in enumerate(BUTTONS)}
    return {"reward": steps["rewards"], "action$camera": steps["camera"]} | buttons


def _crafting(steps: Arrays, final: Arrays) -> Arrays:
    inventory, held = (
        np.vstack((steps[name], final[name])).astype(np.int64) for name in ("inventory", "held")
    )
    arrays = {
        f"action${n}": np.array(options)[steps["actions"][:, HEAD[n]]] for n, options in COMMANDS.items()
    }
    arrays |= {f"observation$inventory${item}": inventory[:, n] for n, item in enumerate(ITEMS)}
    hand = {"type": np.array(HELD)[held[:, 0]], "damage": held[:, 1], "maxDamage": held[:, 2]}
    return arrays | {f"observation$equipped_items.mainhand.{key}": array for key, array in hand.items()}


def _write_video(path: Path, pictures: Iterable[np.ndarray]) -> None:
    av = load_av()
    reformatter = av.video.reformatter.VideoReformatter()
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", TICKS_A_SECOND, {"crf": "12", "preset": "veryfast"})
        stream.height, stream.width, stream.pix_fmt, stream.thread_count = *POV_SHAPE[:2], "yuv420p", 1
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            container.mux(stream.encode(reformatter.reformat(frame, format="yuv420p", threads=1)))
        container.mux(stream.encode())

"""MineRL's layout: `<environment>/<trajectory>/` with recording.mp4, rendered.npz and metadata.json."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from undercroft.data.conversion import Converted, ImportPlan, Notice, Recording
from undercroft.data.source_files import SourceFile, files_under, list_files
from undercroft.data.tape import is_tape, names_a_tape
from undercroft.data.video import load_av
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import DamagedError, UndercroftError, require
from undercroft.minecraft.actions import FIELDS
from undercroft.minecraft.minerl.files import MAX_BYTES, VECTOR_OBF, Trajectory, read_trajectory, video_chunks
from undercroft.minecraft.rules import ITEMS, REWARDS, SANDBOX, TASKS, TREECHOP_LOGS

VIDEO, ARRAYS, METADATA = "recording.mp4", "rendered.npz", "metadata.json"
SANDBOX_MARK = "undercroft_sandbox"

_KNOWN_BAD = "tempting_capers_shapeshifter-14"
_TASK_OF_ENV = {task.env_id: name for name, task in TASKS.items() if name != SANDBOX}

Files = Mapping[str, SourceFile]


def plan_import(source: Path, tasks: Callable[[], Sequence[str]]) -> ImportPlan | None:
    """`tasks` is asked only once the files are known to be MineRL's."""
    source = (source.parent if source.name in (VIDEO, ARRAYS) else source).absolute()
    found = list_files(source.parent, files_under(source) if source.is_dir() else [source])
    folders = _trajectory_folders(found)
    if not folders:
        return None
    wanted, recordings, notices, unsuited = tasks(), [], [], Counter[str]()
    for name, files in folders.items():
        env = _environment(next(iter(files.values())))
        if env and env not in _TASK_OF_ENV:
            unsuited[env] += 1
        elif fault := _fault(name, files):
            notices.append(Notice(name, f"skipped: {fault}"))
        else:
            identity = f"{env} {PurePosixPath(name).name} {files[VIDEO].size}"
            convert = partial(_convert, name, files, _TASK_OF_ENV.get(env), wanted)
            recordings.append(Recording(name, files[VIDEO].size, convert, identity))
    notices += [Notice(env, f"skipped ({count} in all): {_unsuited(env)}") for env, count in unsuited.items()]
    read = {file for files in folders.values() for file in files.values()}
    advice = f"left out: it is not the {VIDEO}, {ARRAYS} or {METADATA} of a trajectory, or is a second copy"
    notices += [Notice(str(file.name), advice) for file in found if file not in read and _needs_notice(file)]
    if recordings:
        load_av()
    paths = sorted({file.path for file in read})
    return ImportPlan(FIELDS, recordings, paths, notices)


def _needs_notice(file: SourceFile) -> bool:
    """Not MineRL's VERSION, a hidden file, a zip's entry for a folder, or a tape, which the caller names."""
    if file.name.name == "VERSION" or any(part.startswith(".") for part in file.name.parts[1:]):
        return False
    return not (file.member.endswith("/") if file.member else names_a_tape(file.path) or is_tape(file.path))


def _trajectory_folders(files: Sequence[SourceFile]) -> dict[str, Files]:
    folders: dict[PurePosixPath, dict[str, SourceFile]] = {}
    for file in files:
        if file.name.name in (VIDEO, ARRAYS, METADATA):
            folders.setdefault(file.name.parent, {})[file.name.name] = file
    return {str(name): folders[name] for name in sorted(folders) if folders[name].keys() != {METADATA}}


def _environment(file: SourceFile) -> str:
    """The nearest that is named by a folder above the file, or by its zip."""
    named = re.findall(r"MineRL[A-Za-z]+-v0", f"{file.path}/{file.member or ''}")
    return named[-1] if named else ""


def _unsuited(env: str) -> str:
    if "VectorObf" in env:
        return VECTOR_OBF
    if env.replace("Dense", "") in _TASK_OF_ENV:
        return f"these are the recordings of {env.replace('Dense', '')} with other rewards. Use that"
    return f"only {', '.join(_TASK_OF_ENV)} can be imported"


def _fault(name: str, files: Files) -> str | None:
    if _KNOWN_BAD in name:
        return (
            "it is the trajectory that MineRL's own loaders leave out, as some 1,000 ticks lack their buttons"
        )
    if ARRAYS not in files:
        return f"it is a video alone, without the {ARRAYS} that holds the actions"
    if VIDEO in files:
        return None
    try:
        read_trajectory(_read(files[ARRAYS]))
    except UndercroftError as error:
        return f"it has no {VIDEO}, and {error}"
    return f"it has actions but no {VIDEO}, and the agent learns from the pictures"


def _convert(
    name: str, files: Files, task: str | None, wanted: Sequence[str], encoder: EpisodeEncoder
) -> Converted:
    trajectory, remarks = read_trajectory(_read(files[ARRAYS])), []
    if "_sandbox_game-" in name or _is_from_sandbox(files):
        task = SANDBOX
    elif task is None:
        task = "obtain-diamond" if trajectory.has_inventory else "treechop"
        remarks.append(f"no folder names its environment, so it is taken for {task}")
    if wanted and task not in wanted:
        return None, []
    if task != "treechop" and not trajectory.has_inventory:
        raise DamagedError(f"its {ARRAYS} has no inventory")
    arrays, start = trajectory.steps | trajectory.states, 0
    for chunk in video_chunks(_read(files[VIDEO]), len(arrays["rewards"]), FIELDS[0]):
        encoder.add_chunk(
            {n: a[start : start + chunk.steps] for n, a in arrays.items()}, {"pov": chunk.payload}
        )
        start += chunk.steps
    # The video's own last picture can show another place, so the one before stands in for it.
    final = {"pov": chunk.last_picture} | {n: array[-1] for n, array in trajectory.states.items()}
    score, reached = float(arrays["rewards"].sum()), _reached(trajectory)
    won = score >= TREECHOP_LOGS if task == "treechop" else TASKS[task].goal in reached
    metadata = {
        "gameid": PurePosixPath(name).name,
        "task": task,
        "score": score,
        "reached": " ".join(reached),
    }
    end = TASKS[task].goal if won else "cut"
    return encoder.finish(metadata, end=end, terminal=won, final_observation=final), remarks


def _reached(trajectory: Trajectory) -> list[str]:
    """By the inventory and the rewards. The `success` in metadata.json is false for many games that were won."""
    rewards, held = trajectory.steps["rewards"], trajectory.states["inventory"].max(0)
    had = {item for item, ever in zip(ITEMS, held, strict=True) if ever}
    had |= {item for item in ("log", "iron_pickaxe", "diamond") if rewards.max() >= REWARDS[item]}
    return [item for item in REWARDS if item in had]


def _is_from_sandbox(files: Files) -> bool:
    with suppress(KeyError, ValueError, TypeError):  # nothing else in the file is needed
        return json.loads(_read(files[METADATA]))[SANDBOX_MARK] is True
    return False


def _read(file: SourceFile) -> bytes:
    require(file.size <= MAX_BYTES, f"its {file.name.name} is larger than the limit of {MAX_BYTES:,} bytes")
    with file.open() as opened:
        return opened.read()

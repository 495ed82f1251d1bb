"""Katakomba's result folders: config.yaml and `<step>_returns.npy`, as saved or as W&B keeps them."""

import re
from pathlib import Path

import numpy as np

from undercroft.errors import DamagedError, require
from undercroft.game import load_game
from undercroft.report.evaluation_record import EvaluationRecord
from undercroft.system.config_files import read_config_file

_RETURNS = re.compile(r"(\d+)_returns\.npy")
_OF_NO_EFFECT = {
    *("character", "train_seed", "project", "group", "name", "version", "data_mode", "checkpoints_path"),
    *("eval_every", "eval_episodes", "eval_processes", "eval_seed", "render_processes"),
}
_DEPTH_WARNING = (
    "Katakomba's depths are unreliable: it reads them after NLE has zeroed them. They are shown as saved, "
    "without the 1 that its own report adds."
)
_NO_DEPTHS = (
    "Katakomba's depths are unreliable: it reads them after NLE has zeroed them. "
    "Where they are all 0, they are left out."
)


def is_katakomba_folder(path: Path) -> bool:
    return any(_RETURNS.fullmatch(file.name) for file in path.glob("*.npy"))


def read_katakomba(path: Path, notes: list[str]) -> list[EvaluationRecord]:
    require((path / "config.yaml").is_file(), f"{path} has Katakomba's results but no config.yaml. Add it.")
    config = read_config_file(path / "config.yaml")
    for key in ("character", "name", "train_seed"):
        require(key in config, f"{path / 'config.yaml'} has no {key}, so it is not Katakomba's.")
    task = load_game("nethack").task(str(config["character"]))
    # It appends the character and an id.
    algorithm = str(config["name"]).partition(f"-{config['character']}")[0]
    files = {int(match[1]): file for file in path.iterdir() if (match := _RETURNS.fullmatch(file.name))}
    protocol = {"environment": "Katakomba", "play": "greedy"}
    if "eval_seed" in config:
        protocol["eval_seed"] = config["eval_seed"]
    depth_files = {
        step: file.with_name(f"{file.name.partition('_')[0]}_depths.npy") for step, file in files.items()
    }
    depths = {step: _numbers(file) for step, file in depth_files.items() if file.exists()}
    if depths and not any(map(any, depths.values())):
        notes.append(_NO_DEPTHS)
        depths = {}
    evaluations = []
    for step, file in sorted(files.items()):
        games = [{"task": task, "score": score} for score in _numbers(file)]
        if step in depths:
            require(
                len(depths[step]) == len(games),
                f"{depth_files[step]} has {len(depths[step])} games, and {file.name} {len(games)}.",
            )
            games = [game | {"depth": depth} for game, depth in zip(games, depths[step], strict=True)]
            notes.append(_DEPTH_WARNING)
        evaluations.append(
            EvaluationRecord(
                source=path,
                algorithm=algorithm,
                seed=str(config["train_seed"]),
                step=step,
                games=games,
                protocol=protocol,
                settings={name: value for name, value in config.items() if name not in _OF_NO_EFFECT},
                final=step == max(files),
                on_curve=True,
            )
        )
    return evaluations


def _numbers(file: Path) -> list[float]:
    try:
        values = np.load(file, mmap_mode="r", allow_pickle=False).astype(float).ravel()
    except (ValueError, EOFError, AttributeError, TypeError) as error:
        raise DamagedError(f"{file} is not an array of numbers ({error}).") from error
    require(len(values) > 0, f"{file} has no games.")
    for place in np.flatnonzero(~np.isfinite(values))[:1]:
        raise DamagedError(f"Game {place + 1} of {file} is {values[place]}, which is not a finite number.")
    return values.tolist()

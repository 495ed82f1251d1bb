"""Reading a YAML file of settings: one typed by hand, or one that Katakomba or W&B saved."""

from pathlib import Path
from typing import Any

import yaml

from undercroft.errors import UndercroftError, require

_WANDB_KEYS = ("_wandb", "wandb_version")


def read_config_file(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"{path} does not exist.")
    data = path.read_bytes()
    try:
        tree, document = yaml.compose(data, yaml.SafeLoader), yaml.safe_load(data)
    except (yaml.YAMLError, ValueError) as error:
        raise UndercroftError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if tree is None or document is None:
        raise UndercroftError(f"{path} is empty.")
    require(isinstance(document, dict), f"{path} must hold lines of the form `name: value`.")
    names = [_standard(key.value) for key, _ in tree.value]
    repeated = sorted({name for name in names if names.count(name) > 1})
    require(not repeated, f"{path} sets {', '.join(repeated)} more than once. Keep one.")
    return {
        _standard(key): value["value"] if isinstance(value, dict) and "value" in value else value
        for key, value in document.items()
        if key not in _WANDB_KEYS
    }


def _standard(key: object) -> str:
    return "_".join(str(key).lower().replace("-", " ").split())

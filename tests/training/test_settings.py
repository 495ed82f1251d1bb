"""Settings, from a researcher's own config class, a file and flags to a run folder and back."""

import enum
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import Field

import undercroft
from undercroft import UndercroftError
from undercroft.cli import main
from undercroft.config.fields import as_json, fill
from undercroft.runs.agent import build_agent
from undercroft.runs.folder import RunFolder
from undercroft.training.configure import resolve_config

FOCAL = (Path(__file__).parents[2] / "examples/focal_bc.py").read_text()
Norm = enum.Enum("Norm", {"BATCH": 1, "LAYER": 2})


def own_file(folder, *fields):
    text = FOCAL.replace(
        "    focus: float", "".join(f"    {field}\n" for field in fields) + "    focus: float"
    )
    imports = "from pathlib import Path\nfrom typing import Literal\nfrom dataclasses import field, "
    (folder / "mine.py").write_text(text.replace("from dataclasses import ", imports))
    return folder / "mine.py"


def converted(hint, value):
    return fill(make_dataclass("Config", [("x", hint)]), {"x": value}).x


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (Literal["L1", "L2"], " l2", "L2"),
        (Literal["a", "A"], "A", "A"),
        (Literal[1, 3], "3", 3),
        (Literal["none", "all"] | None, "none", "none"),
        (Literal["auto"] | int, "AUTO", "auto"),
        (int | float, 0.5, 0.5),
        (int | float, 2, 2),
        (int | float, 2.0, 2.0),
        (str | int, 5, 5),
        (None | int, "5", 5),
        (Path, "a/b", Path("a/b")),
        (Path | None, "None", None),
        (Norm, "layer", Norm.LAYER),
        (int, "1e2", 100),
        (int, 1e2, 100),
        (int, np.int64(3), 3),
        (int, str(2**63 + 1), 2**63 + 1),
        (float, np.float32(0.1), 0.1),
        (float, 1, 1.0),
        (float, "inf", float("inf")),
        (bool, " Off", False),
        (bool, np.True_, True),
        (str | None, 12, "12"),
        (str, Path("a.py"), "a.py"),
        (tuple[int, float, str], [1, 0.5, "a"], (1, 0.5, "a")),
        (tuple[Literal["fused"], ...], "Fused", ("fused",)),
        (frozenset[int], [2, 1], frozenset((1, 2))),
        (Sequence[str], "a,b", ["a,b"]),
        (dict[int, float], {1: 0.5}, {1: 0.5}),
    ],
)
def test_a_value_takes_its_fields_type_and_survives_json(hint, given, expected):
    value = converted(hint, given)
    again = converted(hint, json.loads(json.dumps(as_json({"x": value})))["x"])
    assert repr(value) == repr(again) == repr(expected)


@pytest.mark.parametrize(
    ("hint", "given", "message"),
    [
        (int, True, "x must be a whole number, not True."),
        (int | float, None, "x must be a whole number or a number, not None."),
        (Literal[1, 3], 2, "x must be 1 or 3, not 2."),
        (Annotated[float, Field(gt=0)], "-1", "x must be more than 0, not '-1'."),
    ],
)
def test_a_value_of_another_type_gets_one_plain_line(hint, given, message):
    with pytest.raises(UndercroftError) as refusal:
        converted(hint, given)
    assert str(refusal.value) == message


def test_own_settings_come_from_a_file_and_flags_together_and_resume(tmp_path, recall_store):
    mine = own_file(
        tmp_path,
        "needed: int",
        "also: Path",
        "norm: Literal['L1', 'L2'] = 'L1'",
        "side: Literal[1, 3] = 3",
        "scale: int | float = 0.5",
        "table: Path = Path('a/b')",
        "sizes: list[int] = field(default_factory=lambda: [1, 2])",
    )
    (tmp_path / "a.yaml").write_text("also: c\nupdate_steps: 1\nsampler: replay\nseq_len: many\nnorm: l2")
    flags = f"--config {tmp_path}/a.yaml --data {recall_store} --out {tmp_path}/run"
    command = ["train", str(mine), *flags.split(), "--core=none", "--seq-len", "1", "--no-use-prev-action"]
    assert main([*command, "--needed", "7"]) == main([*command, "--needed", "7"]) == 0
    assert main([*command, "--needed", "7", "--table", "other"]) == 2
    run = RunFolder(tmp_path / "run")
    config = build_agent(run.read_spec(), run.code(run.read_spec(), True)).algorithm.config
    assert list(vars(config).values()) == [7, Path("c"), "L2", 3, 0.5, Path("a/b"), [1, 2], 1.0]
    with pytest.raises(UndercroftError, match="needed has no default"):
        undercroft.train(mine, data=recall_store, also="c")
    (tmp_path / "spec.yaml").write_text(
        "algorithms: mine.py\ngame: toy\nsettings: {also: c}\ngrid: {needed: [1, 2]}\n"
    )
    with (tmp_path / "spec.yaml").open("a") as spec:
        spec.write(f"data: {recall_store}")
    assert len(undercroft.run_sweep(tmp_path / "spec.yaml", tmp_path / "out", dry_run=True)["runs"]) == 2


def test_help_shows_own_settings_and_the_presets_defaults(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["train", str(own_file(tmp_path, "needed: int")), "--help"])
    shown = " ".join(capsys.readouterr().out.replace("│", " ").split())
    assert "Rows in a batch. (default: 128)" in shown
    assert "--needed INT (required)" in shown


def test_a_preset_leaves_an_own_setting_of_the_same_name_alone(tmp_path):
    mine = own_file(tmp_path, "num_heads: int = 4", "label_smoothing: float = 0.2")
    assert resolve_config(mine, None, {}).settings["num_heads"] == 4
    assert resolve_config(mine, None, {"game": "minecraft"}).settings["label_smoothing"] == 0.2
    (tmp_path / "heir.py").write_text("from undercroft.algorithms import rem\nclass Heir(rem.REM): pass")
    assert [resolve_config(a, None, {}).settings["num_heads"] for a in ("rem", tmp_path / "heir.py")] == [
        32,
        32,
    ]


def test_a_files_numbers_and_names_are_what_they_look_like(tmp_path):
    (tmp_path / "a.yaml").write_text("train_seed: 010\nname: 007\ngroup: no\nproject: 1:30\nmirror: no")
    settings = resolve_config("bc", tmp_path / "a.yaml", {}).settings
    names = ("train_seed", "name", "group", "project", "mirror")
    assert [settings[name] for name in names] == [10, "007", "no", "1:30", False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_minutes: 1:30", "max_minutes must be a number, not '1:30'"),
        ("epochs: 1:30.5", "epochs must be a number, not '1:30.5'"),
        ("accelerate: 5", "accelerate must be 'fused', .*, not 5"),
        ("game: 5", "Unknown game '5'"),
        ("l2: 0\nepochs:\N{NO-BREAK SPACE}2\ncore: lru", "line 2 has a no-break space after its colon"),
    ],
)
def test_what_a_file_cannot_mean_is_named(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(UndercroftError, match=message):
        resolve_config("bc", tmp_path / "a.yaml", {})


def test_a_sweep_reads_numbers_in_the_same_way(tmp_path, capsys):
    (tmp_path / "a.yaml").write_text("algorithms: bc\ngrid: {batch_size: [010]}")
    command = ["sweep", str(tmp_path / "a.yaml"), "--out", str(tmp_path / "out"), "--dry-run", "--set"]
    assert main([*command, "seeds=[011]"]) == 0
    assert "bc-batch_size=10-seed11" in capsys.readouterr().out
    assert main([*command, "max_minutes=1:30"]) == 2


def test_the_overview_does_not_wait_for_pydantic():
    script = "import sys, undercroft.cli as c; c.main(['--help']); sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)

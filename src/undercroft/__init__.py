"""Train game-playing agents from recorded play, and say honestly how good they are.

The names in `__all__` here, and in `undercroft.nethack`, `.minecraft`, `.algorithms`, `.game`
and `.stats`, are the public API.
"""

import sys
from typing import TYPE_CHECKING

from undercroft.errors import DamagedError, UndercroftError
from undercroft.system.lazy import lazy_exports
from undercroft.version import __version__

if TYPE_CHECKING:
    from undercroft.data.dataset import Dataset
    from undercroft.data.sequential import SequentialBuffer
    from undercroft.evaluation.evaluate import evaluate, record
    from undercroft.evaluation.results import Evaluation
    from undercroft.quickstart import run_quickstart
    from undercroft.replay.watch import watch
    from undercroft.report.build import make_report
    from undercroft.report.metrics import read_results
    from undercroft.runs.exporting import export_policy
    from undercroft.runs.policy import Policy, PolicyState, load_policy
    from undercroft.sources.exporting import export_data
    from undercroft.sources.importing import import_data
    from undercroft.sources.inspection import store_info, verify_store
    from undercroft.sources.opening import open_dataset
    from undercroft.sources.published import download_data, list_data
    from undercroft.sources.subsets import subset_store
    from undercroft.sweep.sweep import run_sweep
    from undercroft.training.train import train
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "data.dataset": ["Dataset"],
            "data.sequential": ["SequentialBuffer"],
            "evaluation.evaluate": ["evaluate", "record"],
            "evaluation.results": ["Evaluation"],
            "quickstart": ["run_quickstart"],
            "replay.watch": ["watch"],
            "report.build": ["make_report"],
            "report.metrics": ["read_results"],
            "runs.policy": ["Policy", "PolicyState", "load_policy"],
            "runs.exporting": ["export_policy"],
            "sources.inspection": ["store_info", "verify_store"],
            "sources.importing": ["import_data"],
            "sources.opening": ["open_dataset"],
            "sources.exporting": ["export_data"],
            "sources.published": ["download_data", "list_data"],
            "sources.subsets": ["subset_store"],
            "sweep.sweep": ["run_sweep"],
            "training.train": ["train"],
        },
    )

if "gymnasium" in sys.modules:  # it is too slow to import for `--help`
    from undercroft import minecraft, nethack  # noqa: F401 (each registers its Gymnasium id)

__all__ = [
    "DamagedError",
    "Dataset",
    "Evaluation",
    "Policy",
    "PolicyState",
    "SequentialBuffer",
    "UndercroftError",
    "__version__",
    "download_data",
    "evaluate",
    "export_data",
    "export_policy",
    "import_data",
    "list_data",
    "load_policy",
    "make_report",
    "open_dataset",
    "read_results",
    "record",
    "run_quickstart",
    "run_sweep",
    "store_info",
    "subset_store",
    "train",
    "verify_store",
    "watch",
]

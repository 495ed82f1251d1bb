"""Writing a run's agent as one file."""

from pathlib import Path

from undercroft.runs.checkpoints import Which
from undercroft.runs.lineage import spec_with_lineage
from undercroft.runs.policy_file import write_policy_file
from undercroft.runs.saved import open_saved
from undercroft.system.files import StrPath, refuse_existing


def export_policy(run: StrPath, out: StrPath, *, checkpoint: Which = None) -> None:
    """Write a run's agent as one safetensors file, which `load_policy`, `evaluate`, `watch` and `train` take.

    The file has the agent's lineage: every stage of training behind it, and the worlds that each learned from.

    Args:
        checkpoint: An update, or `best`; by default, the newest.
    """
    refuse_existing(Path(out))
    with open_saved(Path(run), checkpoint) as saved:
        code = saved.code_folder.path / "code" if saved.spec.code else None
        spec = spec_with_lineage(saved)
        write_policy_file(Path(out), saved.weights(), saved.step, spec, saved.model, code)

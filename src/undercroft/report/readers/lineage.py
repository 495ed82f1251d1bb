"""The stages of training that made a network, oldest first."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from undercroft.runs.documents import validated


class Stage(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)

    experiment: str
    """Equal for equal settings, the seeds aside."""
    train_seed: int | None
    updates: Annotated[int, Field(ge=0, lt=2**63)]
    data: str
    """The identity of its dataset, or empty if it had none."""


class _Holder(BaseModel):
    model_config = ConfigDict(defer_build=True)

    lineage: list[Stage] | None = None


def read_lineage(document: Any, source: Path) -> list[Stage]:
    """Empty for a script, and for a document that states none."""
    return validated(_Holder, document, source).lineage or []

"""The JSON that `eval` prints, for the players that have no run folder: scripts and exported networks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from undercroft.errors import require
from undercroft.game import game_of_task
from undercroft.report.evaluation_record import EvaluationRecord, TrainingData
from undercroft.report.readers.lineage import read_lineage
from undercroft.report.readers.played_games import Games, by_seen, crash_note, protocol_of, scored_games
from undercroft.runs.documents import ScriptedEvaluation, checked
from undercroft.runs.folder import EVALUATION_FORMAT
from undercroft.runs.protocols import lowered_limit


def is_evaluation(document: Any) -> bool:
    return isinstance(document, dict) and document.get("format") == EVALUATION_FORMAT


def has_no_run(document: Any) -> bool:
    return is_evaluation(document) and document.get("step") is None


def read_evaluation(path: Path, document: Mapping[str, Any], notes: list[str]) -> list[EvaluationRecord]:
    require(has_no_run(document), f"{path} is an evaluation of a run. Name the run folder, which has it too.")
    checked(ScriptedEvaluation, document, path)
    player = _player(document, path)
    played, crashed = scored_games([document], path)
    if crashed:
        notes.append(crash_note(path, crashed))
    return [
        EvaluationRecord(
            source=path,
            algorithm=document["policy"],
            step=None,
            games=games,
            protocol=protocol,
            step_limit=_step_limit(protocol, games),
            weights=document.get("weights"),
            **player,
        )
        for protocol, games in by_seen(protocol_of(document), played)
    ]


def _step_limit(protocol: Mapping[str, Any], games: Games) -> int | None:
    if game := game_of_task(games[0]["task"]):
        return lowered_limit(game, protocol, games)
    limit = protocol.get("max_steps")  # of a game that is not installed, so it may be a lowered one
    return limit if isinstance(limit, int) else None


def _player(document: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """The record's fields that say how it was trained."""
    stages = read_lineage(document, path)
    weights = str(document.get("weights") or "")
    if not stages and not weights:
        return {"seed": "none", "trained": False}
    # Nothing shows that a network of an unknown seed is another seed of some method, so it stands alone.
    player: dict[str, Any] = {"seed": "unknown", "experiment": f"weights {weights[:8]}"}
    if stages:
        *earlier, last = stages
        player["data"] = TrainingData(identity=last.data) if last.data else None
        player["earlier_data"] = tuple(stage.data for stage in earlier)
        player["earlier_updates"] = sum(stage.updates for stage in stages)
        if last.train_seed is not None:
            player |= {"seed": str(last.train_seed), "experiment": last.experiment}
    return player

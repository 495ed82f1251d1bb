"""From the JSON of evaluations to sets of games, each with its whole protocol."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from undercroft.report.evaluation_record import EVALUATION_SEEDS, VALIDATION_SEEDS
from undercroft.runs.documents import validated
from undercroft.runs.folder import TRAINING_SEEDS

Games = list[dict[str, Any]]

_SEEDS_OF_PURPOSE = {"eval": EVALUATION_SEEDS, "training": VALIDATION_SEEDS}


class _Crash(BaseModel):
    model_config = ConfigDict(defer_build=True)

    task: str
    seed: int


class _Crashes(BaseModel):
    model_config = ConfigDict(defer_build=True)

    crashed: list[_Crash] = []


def protocol_of(document: Mapping[str, Any]) -> dict[str, Any]:
    """With its set of seeds: a named one, or that of its purpose and its --seed."""
    protocol = dict(document["protocol"])
    if "seeds" not in protocol:
        protocol["seeds"] = _SEEDS_OF_PURPOSE.get(document["purpose"], "recording")
        if "seed" in document:
            protocol["eval_seed"] = document["seed"]
    return protocol


def scored_games(documents: Iterable[Mapping[str, Any]], source: Path) -> tuple[Games, int]:
    """Each game of one protocol once, and the number that have no score because their worker crashed."""
    base = source if source.is_dir() else Path()
    games: dict[tuple[str, int], dict[str, Any]] = {}
    crashed = set()
    for document in documents:
        kept = {
            kind: base / document[kind] for kind in ("store", "tape") if isinstance(document.get(kind), str)
        }
        seen = {"seen": True} if document["protocol"].get("seeds") == TRAINING_SEEDS else {}
        crashed |= {(game.task, game.seed) for game in validated(_Crashes, document, source).crashed}
        for game in document["episodes"]:
            key = game["task"], game["seed"]
            if game["end"] == "crashed":
                crashed.add(key)
            else:
                games[key] = games.get(key, {}) | seen | game | {"score": float(game["score"])} | kept
    return list(games.values()), len(crashed - games.keys())


def crash_note(source: Path, crashed: int) -> str:
    games = "1 game" if crashed == 1 else f"{crashed:,} games"
    return (
        f"{source} has {games} whose worker crashed. A crash is not a score, so every statistic leaves that out. "
        "Evaluate again for the whole set."
    )


def by_seen(protocol: dict[str, Any], games: Games) -> list[tuple[dict[str, Any], Games]]:
    """The games in worlds that the player learned from have a protocol of their own."""
    unseen = [game for game in games if not game.get("seen")]
    seen = [game for game in games if game.get("seen")]
    return [(its, some) for its, some in ((protocol, unseen), (protocol | {"seen": True}, seen)) if some]

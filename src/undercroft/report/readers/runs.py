"""Undercroft's own results: run folders, the JSON that `eval` prints, and stores."""

import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from undercroft.data.action_counts import count_actions
from undercroft.data.causes import stored_result
from undercroft.data.dataset import checked_game
from undercroft.data.layout import is_store
from undercroft.data.opening import list_episodes, open_dataset
from undercroft.errors import require
from undercroft.game.registry import load_game
from undercroft.report.evaluation_record import EvaluationRecord
from undercroft.runs.checkpoints import weights_that_stand
from undercroft.runs.documents import EVALUATION_FORMAT, ScriptedEvaluation, checked
from undercroft.runs.experiment import deciding_settings
from undercroft.runs.folder import RunFolder
from undercroft.stats.limits import in_range


def read_run(path: Path, notes: list[str]) -> list[EvaluationRecord]:
    run = RunFolder(path)
    spec = run.read_spec()
    documents = _of_the_runs_weights(run, run.read_evaluations(notes=notes), notes)
    if not documents:
        notes.append(f"{path} has no games to report, and is left out. Run: undercroft eval {path}")
        return []
    # Evaluations of one checkpoint under one protocol are one set of games, with each game counted once.
    merged: dict[tuple[str, int, str], dict[tuple[str, int], dict[str, Any]]] = {}
    for document in documents:
        games = _games(document, path)
        protocol = json.dumps(document["protocol"] | _seeds(document))
        known = merged.setdefault((document["purpose"], document["step"], protocol), {})
        for game in games:
            known[game["task"], game["seed"]] = known.get((game["task"], game["seed"]), {}) | game
    purposes = {purpose for purpose, _, _ in merged}
    result = "eval" if "eval" in purposes else "training"
    curve = "training" if "training" in purposes else "eval"
    last_step = max(step for purpose, step, _ in merged if purpose == result)
    logged = run.read_metrics(notes)
    if last_step < (trained := max((record["step"] for record in logged), default=0)):
        notes.append(
            f"{path} was last evaluated at update {last_step:,}, though it has trained to {trained:,}."
        )
    losses = {
        kind: [(record["step"], record[key]) for record in logged if in_range(record.get(key))]
        for kind, key in (("training", "train/loss"), ("held-out", "held_out/loss"))
    }
    weights = {document["step"]: document.get("weights") for document in documents}
    online = [record for record in logged if in_range(record.get("online/env_steps"))]
    played = {0: 0} | {record["step"]: int(record["online/env_steps"]) for record in online}
    online_scores = [
        (played[record["step"]], record["online/mean_score"])
        for record in online
        if in_range(record.get("online/mean_score"))
    ]
    evaluated_scores = [
        (played[step], statistics.fmean(game["score"] for game in games.values()))
        for (purpose, step, _), games in merged.items()
        if online and purpose == result and step in played
    ]
    return [
        EvaluationRecord(
            source=path,
            algorithm=spec.algorithm,
            seed=str(spec.settings["train_seed"]),
            step=step,
            games=list(games.values()),
            protocol=json.loads(protocol),
            settings=deciding_settings(run, spec),
            data=(spec.dataset["steps"], spec.dataset["fingerprint"]) if spec.dataset["episodes"] else None,
            final=(purpose, step) == (result, last_step),
            on_curve=purpose == curve,
            action_counts=spec.dataset.get("action_counts", ()),
            losses=losses,
            weights=weights[step],
            started_from=(spec.init_from or {}).get("weights"),
            began_as_start=bool((spec.init_from or {}).get("same_play")),
            env_steps=max(played.values()),
            online_scores=online_scores,
            evaluated_scores=evaluated_scores,
        )
        for (purpose, step, protocol), games in merged.items()
    ]


def is_evaluation(document: Any) -> bool:
    return isinstance(document, dict) and document.get("format") == EVALUATION_FORMAT


def is_scripted(document: Any) -> bool:
    return is_evaluation(document) and document.get("step") is None


def read_evaluation(path: Path, document: Mapping[str, Any]) -> list[EvaluationRecord]:
    # An agent's evaluation does not say how it was trained, so nothing could tell its like from its unlike.
    require(
        is_scripted(document), f"{path} is an evaluation of a run. Name the run folder, which has it too."
    )
    games = _games(checked(ScriptedEvaluation, document, path), path)
    return [
        EvaluationRecord(
            path,
            document["policy"],
            "none",
            None,
            games,
            document["protocol"] | _seeds(document),
            trained=False,
            weights=document.get("weights"),
        )
    ]


def read_teacher(path: Path) -> EvaluationRecord:
    counts: Sequence[int] = ()
    identity = None
    name, episodes = list_episodes(path)
    game = load_game(name)
    several = len(game.action_heads) > 1
    if several or is_store(path):  # for the rest, a tape's index is enough
        with open_dataset(path) as store:
            checked_game(store)
            identity = store.steps, store.fingerprint
            if several:
                counts = count_actions((e["actions"] for e in store), game.action_sizes).tolist()
    games = [stored_result(game, episode) | {"number": number} for number, episode in enumerate(episodes)]
    scored = [game for game in games if game["task"] and "score" in game]
    require(bool(scored), f"No game of {path} has a known task and score, so it cannot be a reference.")
    return EvaluationRecord(
        path, path.stem, "none", None, scored, data=identity, trained=False, action_counts=counts
    )


def _of_the_runs_weights(
    run: RunFolder, documents: list[dict[str, Any]], notes: list[str]
) -> list[dict[str, Any]]:
    """An update can be reached twice, with other weights. A record that names none is taken as the run's."""
    played: dict[int, set[str]] = {}
    for document in documents:
        if document.get("weights"):
            played.setdefault(document["step"], set()).add(document["weights"])
    others = set()
    for step, digests in played.items():
        if fallen := digests - weights_that_stand(run, step, digests):
            others |= {(step, digest) for digest in fallen}
            notes.append(
                f"{run.path} reached update {step:,} more than once. Games of weights that are not "
                "in its checkpoint of that update are left out."
            )
    if any(run.superseded.glob("*.json")):
        notes.append(f"{run.path} went back to an earlier checkpoint, so {run.superseded} is left out.")
    return [document for document in documents if (document["step"], document.get("weights")) not in others]


def _games(document: Mapping[str, Any], source: Path) -> list[dict[str, Any]]:
    base = source if source.is_dir() else Path()
    kept = {kind: base / document[kind] for kind in ("store", "tape") if isinstance(document.get(kind), str)}
    return [game | {"score": float(game["score"])} | kept for game in document["episodes"]]


def _seeds(document: Mapping[str, Any]) -> dict[str, str]:
    drawn = {"eval": "evaluation", "training": "validation"}.get(document["purpose"], "recording")
    return {"seeds": document["protocol"].get("seeds", drawn)}

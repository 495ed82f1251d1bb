"""Reading Undercroft's own results: run folders, the JSON of `eval`, and a teacher's games."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from undercroft.data.counts import count_actions, stored_result
from undercroft.data.dataset import checked_game
from undercroft.data.identity import dataset_identity, identities, taped_identity
from undercroft.data.layout import is_store
from undercroft.data.opening import list_episodes, open_dataset
from undercroft.data.tapes import find_tapes
from undercroft.errors import require
from undercroft.game.parts import lowered_limit
from undercroft.game.registry import game_in, game_of_task
from undercroft.report.results import EVALUATION_SEEDS, VALIDATION_SEEDS, EvaluationRecord, TrainingData
from undercroft.runs.checkpoints import weights_that_stand
from undercroft.runs.documents import (
    EVALUATION_FORMAT,
    TRAINING_SEEDS,
    RunSpec,
    ScriptedEvaluation,
    checked,
    validated,
)
from undercroft.runs.folder import RunFolder
from undercroft.runs.lineage import deciding_settings, experiment_name
from undercroft.stats.samples import in_range

# The games of evaluations, by protocol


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
    """Each world of one protocol once, and the number that have no score because their worker crashed.

    A world that was played several times has their mean score, as those are not independent games.
    """
    base = source if source.is_dir() else Path()
    games: dict[tuple[str, int], dict[str, Any]] = {}
    scores: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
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
                scores[key][f"{game.get('start_episode')} {game.get('repeat')}"] = float(game["score"])
                mean = {"score": statistics.fmean(scores[key].values())}
                games[key] = games.get(key, {}) | seen | game | mean | kept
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


# The stages of training that made a network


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


# Run folders and teachers


class _GameSet(NamedTuple):
    """All the games of one checkpoint under one protocol, in however many evaluations they were played."""

    purpose: str
    step: int
    protocol: dict[str, Any]
    games: Games


def read_run(path: Path, notes: list[str]) -> list[EvaluationRecord]:
    run = RunFolder(path)
    spec = run.read_spec()
    documents = _of_the_runs_weights(run, run.read_evaluations(notes=notes), notes)
    sets = _game_sets(documents, path, notes)
    if not sets:
        notes.append(f"{path} has no games to report, and is left out. Run: undercroft eval {path}")
        return []
    purposes = {one.purpose for one in sets}
    result = "eval" if "eval" in purposes else "training"
    curve = "training" if "training" in purposes else "eval"
    last_step = max(one.step for one in sets if one.purpose == result)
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
    training = _training(run, spec)

    game = game_in(spec)
    evaluations = []
    for purpose, step, protocol, games in sets:
        alike = [other for other in sets if other.protocol == protocol]
        # Each protocol of `eval` has a result of its own, as the final games may be of an earlier checkpoint
        # than some tuning games were.
        final_step = max(other.step for other in alike) if result == "eval" else last_step
        evaluations.append(
            EvaluationRecord(
                source=path,
                step=step,
                games=games,
                protocol=protocol,
                step_limit=None if _are_whole(documents, protocol) else lowered_limit(game, protocol, games),
                final=(purpose, step) == (result, final_step),
                on_curve=purpose == curve,
                losses=losses,
                weights=weights[step],
                env_steps=max(played.values()),
                online_scores=online_scores,
                evaluated_scores=[
                    (played[other.step], statistics.fmean(one["score"] for one in other.games))
                    for other in alike
                    if online and other.step in played
                ],
                **training,
            )
        )
    return evaluations


def _are_whole(documents: Sequence[dict[str, Any]], protocol: dict[str, Any]) -> bool:
    """A run can be evaluated in a variant of its game that has another limit of its own."""
    return any(
        one.get("whole_games") is True and protocol_of(one).items() <= protocol.items() for one in documents
    )


def _game_sets(documents: Sequence[dict[str, Any]], path: Path, notes: list[str]) -> list[_GameSet]:
    alike: dict[tuple[str, int, str], list[dict[str, Any]]] = defaultdict(list)
    for document in documents:
        written = json.dumps(protocol_of(document), sort_keys=True)
        alike[document["purpose"], document["step"], written].append(document)
    sets = []
    crashes = 0
    for (purpose, step, _), same in alike.items():
        games, crashed = scored_games(same, path)
        crashes += crashed
        sets += [_GameSet(purpose, step, *part) for part in by_seen(protocol_of(same[0]), games)]
    if crashes:
        notes.append(crash_note(path, crashes))
    return sorted(sets, key=lambda one: (one.purpose, one.step, str(one.protocol.get("eval_seed")).zfill(10)))


def _training(run: RunFolder, spec: RunSpec) -> dict[str, Any]:
    """The record's fields that say how it was trained."""
    origin = spec.init_from or {}
    stages = read_lineage(origin, run.path / "config.json")
    earlier_updates = sum(stage.updates for stage in stages)
    if not stages and type(origin.get("step")) is int:  # with no lineage, only the stage before is known
        earlier_updates = origin["step"]
    dataset = spec.dataset
    data = TrainingData(
        dataset["steps"],
        dataset["fingerprint"],
        str(dataset.get("identity") or ""),
        "+".join(Path(path).name for path in (dataset["path"], *dataset.get("other_paths", ()))),
        frozenset(dataset.get("given_games", ())),
    )
    return {
        "algorithm": spec.algorithm,
        "seed": str(spec.settings["train_seed"]),
        "settings": deciding_settings(run, spec),
        "experiment": experiment_name(run, spec),
        "data": data if dataset["episodes"] else None,
        "action_counts": dataset.get("action_counts", ()),
        "started_from": origin.get("weights"),
        "began_as_start": bool(origin.get("same_play")),
        "earlier_data": tuple(stage.data for stage in stages),
        "earlier_updates": earlier_updates,
    }


def read_teacher(path: Path) -> EvaluationRecord:
    counts: Sequence[int] = ()
    data = None
    game, episodes = list_episodes(path)
    several = len(game.action_heads) > 1
    if several or is_store(path):  # for the rest, a tape's index is enough
        with open_dataset(path) as store:
            checked_game(store)
            if several:
                data = TrainingData(store.steps, store.fingerprint, dataset_identity(identities(store, game)))
                counts = count_actions((e["actions"] for e in store), game.action_sizes).tolist()
    games = [stored_result(game, episode) | {"number": number} for number, episode in enumerate(episodes)]
    scored = [game for game in games if game["task"] and "score" in game]
    require(bool(scored), f"No game of {path} has a known task and score, so it cannot be a reference.")
    return EvaluationRecord(
        path, path.stem, "none", None, scored, data=data, trained=False, action_counts=counts
    )


def teacher_identity(path: Path) -> str:
    if tapes := find_tapes(path):
        return dataset_identity(map(taped_identity, tapes.tape.episodes))
    with open_dataset(path) as store:
        return dataset_identity(identities(store, checked_game(store)))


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


# The JSON of `eval`, for scripts and exported networks, which have no run folder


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
            step_limit=None if document.get("whole_games") is True else _step_limit(protocol, games),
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

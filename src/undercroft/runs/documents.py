"""What a run's JSON files must hold. A document that passes is used as it was written, other keys and all."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from undercroft.errors import DamagedError, UndercroftError
from undercroft.game import Game
from undercroft.game.registry import game_in, load_game

VERSION = 2
LARGEST_NUMBER = 1e100
"""Far beyond any score, and sums of squares of it are still finite."""
RARE_ACTION_BINS = 20
RUN_FORMAT = "undercroft-run"
EVALUATION_FORMAT = "undercroft-evaluation"
TRAINING_SEEDS = "of the training games"
"""What an evaluation's protocol has under `seeds` if it played those."""

Document = TypeVar("Document")
_Count = Annotated[int, Field(ge=0, lt=2**63)]
_Number = Annotated[float, Field(allow_inf_nan=False, ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]
_Histogram = Annotated[list[_Count], Field(min_length=RARE_ACTION_BINS, max_length=RARE_ACTION_BINS)]


class _Shape(BaseModel):
    """A default only marks a key as optional."""

    model_config = ConfigDict(strict=True, extra="allow", defer_build=True)


class _Versioned(_Shape):
    version: int


class _Settings(_Shape):
    train_seed: int


@dataclass(frozen=True)
class Stage:
    """One run's part in the training of a policy."""

    __pydantic_config__ = {"strict": False}  # noqa: RUF012

    algorithm: str
    experiment: str
    """Equal for runs whose settings differ only in the training seed."""
    train_seed: int | None
    updates: _Count
    env_steps: _Count = 0
    data: str = ""
    """The identity of its dataset."""
    tasks: list[str] = field(default_factory=list)
    learned_worlds: list[str] | None = None
    """None if they are not known."""
    held_out_worlds: list[str] = field(default_factory=list)
    first_online_seed: _Count = 0
    online_games: _Count = 0

    @property
    def online_seeds(self) -> range:
        return range(self.first_online_seed, self.first_online_seed + self.online_games)


class _Dataset(_Shape):
    path: str
    other_paths: list[str] = []
    given_games: list[str] = []
    fingerprint: str
    episodes: Annotated[int, Field(ge=0, le=10**8)]
    steps: _Count
    held_out: list[Any]
    action_counts: list[_Count] = []
    held_out_places: list[_Count] = []
    double_places: list[_Count] = []
    keeps_doubles: bool = False
    identity: str = ""
    learned_worlds: list[str] = []
    held_out_worlds: list[str] = []
    first_online_seed: _Count = 0
    online_games: _Count = 0
    env_steps: _Count = 0


class _Origin(_Shape):
    path: str
    digest: str
    experiment: str
    step: _Count = 0
    lineage: list[Stage] = []


class _Game(_Shape):
    task: str
    seed: int
    score: Annotated[_Number, Field(strict=False)]  # a game may score with true and false
    end: str
    cause: str = ""
    seen: bool | None = None
    steps: _Count = 0
    idle_steps: _Count = 0
    behaviour: dict[str, _Count] = {}
    depth: _Number = 0
    milestones: list[str] = []
    reference_scores: Annotated[list[_Number], Field(min_length=2, max_length=2)] = []
    rare_actions: dict[str, _Histogram] = {}


class _Evaluation(_Shape):
    protocol: dict[str, Any]
    episodes: Annotated[list[_Game], Field(min_length=1)]
    store: str | None


class RunEvaluation(_Evaluation):
    purpose: Literal["eval", "training"]
    step: _Count
    weights: str | None = None
    tape: str | None = None


class ScriptedEvaluation(_Evaluation):
    purpose: str
    policy: str


class MetricsLine(_Shape):
    __pydantic_extra__: dict[str, float]  # a held-out loss may well be infinite

    step: _Count
    loss: _Number = Field(0, alias="train/loss")


@dataclass(frozen=True)
class ModelCard:
    """Kept in a weights file: what its tensors are the weights of."""

    game: str
    algorithm: str
    settings: dict[str, Any]
    reader: str | None
    """The name, with its version, of the reader whose outputs the encoder learned from."""
    extra_inputs: list[str]
    action_set: str | None = None


class _GameInPlay(_Shape):
    number: _Count


class _Live(_Shape):
    steps: _Count
    games: Annotated[list[_GameInPlay], Field(min_length=1)]


class _Position(_Shape):
    live: _Live | None = None
    buffer: dict[str, Any] = {}
    last_actions: list[Any]


class CheckpointState(_Shape):
    seconds: Annotated[_Number, Field(ge=0)]
    feed: _Position


def _shaped_like(shape: type[_Shape]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    def check(document: dict[str, Any]) -> dict[str, Any]:
        shape.model_validate(document)
        return document

    return check


@dataclass(frozen=True)
class RunSpec:
    """What a run is: the contents of its config.json."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    game: str
    algorithm: str
    preset: str
    tasks: Annotated[list[str], Field(min_length=1)]
    settings: Annotated[dict[str, Any], AfterValidator(_shaped_like(_Settings))]
    """Every setting, as it was resolved."""
    dataset: Annotated[dict[str, Any], AfterValidator(_shaped_like(_Dataset))]
    code: dict[str, str] = field(default_factory=dict)
    """The names of a researcher's own files, by what they supply. Copies lie under code/."""
    init_from: Annotated[dict[str, Any], AfterValidator(_shaped_like(_Origin))] | None = None
    """The policy that it started from."""
    playing: dict[str, Any] = field(default_factory=dict)
    """Those of its settings that bear on play alone, and that not every run has."""
    character: list[str] = field(default_factory=list)
    """The tasks that were asked for, if any were."""
    given: list[str] = field(default_factory=list)
    """The names of the settings that the user chose, and `data` if that was named."""
    agent_of: str | None = None
    """The game whose type of agent it has, if that is not its own."""
    game_definition: dict[str, Any] | None = None
    """For a game that its name does not fix."""

    @property
    def plays_online(self) -> bool:
        return "first_online_seed" in self.dataset


def game_of_agent(spec: RunSpec) -> Game:
    return load_game(spec.agent_of) if spec.agent_of else game_in(spec)


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def validated(kind: type[Document], document: Any, source: Path | str) -> Document:
    """Raises a `DamagedError` that names `source` and the first key at fault."""
    if not isinstance(document, dict):
        raise DamagedError(f"{source} is damaged: it is not a JSON object.")
    try:
        return _adapter(kind).validate_python(document)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise DamagedError(f"{source} is damaged at {key} ({fault['msg']}).") from error


def version_of(document: Any, source: Path) -> int:
    """A newer one than this is refused."""
    version = validated(_Versioned, document, source).version
    if version > VERSION:
        raise UndercroftError(
            f"{source} has run format version {version}, and this Undercroft reads up to {VERSION}. "
            "Upgrade Undercroft."
        )
    return version


def checked(shape: type[_Shape], document: Any, source: Path) -> dict[str, Any]:
    """The document itself, if it is of a known version and has that shape."""
    version_of(document, source)
    validated(shape, document, source)
    return document

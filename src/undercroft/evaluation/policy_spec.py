"""Who is to play: what the user named, checked, as something that a worker can build."""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import cloudpickle

from undercroft.config.fields import field_names, fill
from undercroft.config.settings import EvaluationConfig
from undercroft.data.opening import game_of
from undercroft.errors import UndercroftError, require
from undercroft.evaluation.options import PlayOptions, check_option_names
from undercroft.game import Environments, Game, Scripts, Training
from undercroft.game.parts import extra_names, recorded_fields, showing, varied, with_actions
from undercroft.game.registry import choose_game, game_in, game_names, game_of_tasks, load_game
from undercroft.play.players import (
    MakeScript,
    NetworkPlayer,
    OwnPlayer,
    Player,
    RandomPlayer,
    ScriptPlayer,
    can_play,
    make_demonstrator,
    make_teacher,
    policy_in,
)
from undercroft.runs.documents import game_of_agent
from undercroft.runs.saved import SavedPolicy, is_saved_policy, is_shipped, open_saved
from undercroft.system.files import StrPath
from undercroft.system.own_modules import modules_of

if TYPE_CHECKING:
    from undercroft.play.policy import Policy


_LARGE_BYTES = 64 * 2**20
"""Of weights. A smaller network's step costs about as much as the game's, so a GPU has little to take over."""

HUMAN = "human"

WORKERS_ON_A_GPU = 2
"""Each holds a CUDA context and a copy of the network."""


AnyPolicy = StrPath | Callable[..., Any] | object
"""A name or a path; a `Policy`; a function from an observation to an action; or a class, or object, with `act`."""


@dataclass(frozen=True)
class PolicySpec:
    name: str
    game: Game
    make_player: Callable[[Game], Player]
    tasks: Sequence[str]
    protocol: dict[str, Any]
    num_envs: int = 1
    observe_every: int = 1
    hang_seconds: float = 0
    """How long it may take over a step, if that is longer than the game allows."""
    saved: SavedPolicy | None = None
    identity: str = ""
    """It differs for players of one name and protocol that may play differently."""
    is_own: bool = False
    """Whether it is a user's code."""
    on_gpu: bool = False

    @property
    def title(self) -> str:
        """For the games that it records."""
        ways = ["greedy"] if self.protocol["play"] == "greedy" else []
        ways += [
            f"{key} {self.protocol[key]:g}"
            for key in ("temperature", "random_actions")
            if key in self.protocol
        ]
        return f"{self.name} ({', '.join(ways).replace('_', ' ')})" if ways else self.name


def is_player(policy: object) -> bool:
    """As against recorded games."""
    if not isinstance(policy, str | os.PathLike):
        return True
    path = Path(policy)
    return is_saved_policy(path) or path.suffix == ".py" or (_names_a_script(str(path)) and not path.exists())


def find_policy(
    policy: AnyPolicy, options: PlayOptions, own_options: Mapping[str, Any], stack: ExitStack
) -> PolicySpec:
    """`own_options` are the game's, and an agent's settings of play. What workers load lasts until `stack` closes."""
    trusts_game = options.trust_code
    if not isinstance(policy, str | os.PathLike) and _is_trained(policy):
        file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "policy.safetensors"
        cast("Policy", policy).save(file)
        policy, options = file, replace(options, trust_code=True)  # its code has been run already
    if not isinstance(policy, str | os.PathLike) or os.fspath(policy).endswith(".py"):
        spec = _own_script(policy, options)
    elif policy == "random":
        spec = replace(_script("random", RandomPlayer, options), observe_every=sys.maxsize)
    elif policy == "demonstrator":
        spec = _script("demonstrator", make_demonstrator, options)
    elif isinstance(policy, str) and (game := _game_taught_by(policy)) and not is_saved_policy(Path(policy)):
        spec = _teacher(game, options)
    else:
        saved = stack.enter_context(open_saved(Path(policy), options.checkpoint))
        settings = {name: value for name, value in own_options.items() if name in saved.spec.playing}
        spec = _agent(saved, options, settings, trusts_game)
        own_options = {name: value for name, value in own_options.items() if name not in settings}
    check_option_names(own_options, spec.game, spec.saved.spec if spec.saved else None)
    return replace(
        spec, game=varied(spec.game, play=fill(Environments.of(spec.game).PlayConfig, own_options))
    )


def _is_trained(policy: object) -> bool:
    module = sys.modules.get("undercroft.play.policy")  # importing it would bring in torch
    return module is not None and isinstance(policy, module.Policy)


def _names_a_script(name: str) -> bool:
    return name in ("random", "demonstrator") or bool(_game_taught_by(name))


def _game_taught_by(name: str) -> Game | None:
    games = map(load_game, game_names())
    return next(
        (game for game in games if (teacher := Scripts.of(game).teacher) and teacher.name == name), None
    )


def _script(name: str, make_script: MakeScript, options: PlayOptions) -> PolicySpec:
    for option in ("checkpoint", "greedy", "sample_temperature"):
        require(getattr(options, option) is None, f"{option} applies to a run's agent, not to {name}.")
    require(not options.random_actions, f"random_actions applies to a run's agent, not to {name}.")
    if source := options.start_from or options.seeds_from:
        game = choose_game(options.game, options.game_options, game_of(Path(source)), source)
    else:
        game = choose_game(options.game or game_of_tasks(options.character), options.game_options)
    make_player = partial(ScriptPlayer, make_script=make_script)
    return PolicySpec(name, game, make_player, [game.default_task], {"play": "scripted"})


def find_person(options: PlayOptions, own_options: Mapping[str, Any]) -> PolicySpec:
    """Its `make_player` is not used."""
    require(
        options.ray is None and options.workers is None, "A person plays here. Leave out workers and ray."
    )
    spec = _script(HUMAN, RandomPlayer, options)
    check_option_names(own_options, spec.game)
    return replace(spec, protocol={"play": HUMAN})


def _teacher(game: Game, options: PlayOptions) -> PolicySpec:
    teacher = Scripts.of(game).teacher
    assert teacher is not None
    name, observations, version, _, hang_seconds = teacher
    require(options.game in (None, game.name), f"{name} plays {game.name}, not {options.game}.")
    spec = _script(name, make_teacher, replace(options, game=game.name))
    protocol = spec.protocol | {"player": version()}
    return replace(spec, game=showing(game, observations), protocol=protocol, hang_seconds=hang_seconds)


def _own_script(policy: Any, options: PlayOptions) -> PolicySpec:
    source: Path | bytes
    if isinstance(policy, str | os.PathLike):
        source, name = Path(policy).absolute(), Path(policy).stem
        policy_in(Path(policy))  # so that a fault in the file is met once, here
        contents = repr((source.read_bytes(), modules_of(source))).encode()
    else:
        require(
            can_play(policy),
            f"{policy!r} cannot play. Give a run, a Policy, a function of an observation, or a class with `act`.",
        )
        name = getattr(policy, "__name__", type(policy).__name__)
        try:
            source = pickled = cloudpickle.dumps(policy)
        except (TypeError, pickle.PicklingError) as error:
            raise UndercroftError(
                f"{name} cannot be sent to a worker process ({error}). Give a class that makes what it needs."
            ) from error
        contents = pickled + _defining_code(policy)
    spec = _script(name, partial(OwnPlayer, source), options)
    spec = _seeing(spec, [field.name for field in recorded_fields(spec.game, options.observations)])
    return replace(spec, identity=hashlib.sha256(contents).hexdigest(), is_own=True)


def _defining_code(policy: object) -> bytes:
    """A pickle only names what it can import."""
    name = getattr(policy, "__module__", "__main__")
    file = None if name == "__main__" else getattr(sys.modules.get(name), "__file__", None)
    return repr((Path(file).read_bytes(), modules_of(Path(file)))).encode() if file else b""


def _seeing(spec: PolicySpec, names: Sequence[str]) -> PolicySpec:
    """A score depends on what the player may see, so the protocol names any further observations."""
    extras = [name for name in extra_names(spec.game) if name in names]
    protocol = spec.protocol | ({"observations": " ".join(extras)} if extras else {})
    return replace(spec, game=showing(spec.game, extras), protocol=protocol)


def _agent(
    saved: SavedPolicy, options: PlayOptions, settings: Mapping[str, Any], trusts_game: bool
) -> PolicySpec:
    spec = saved.spec
    stored = varied(game_in(spec), trusts_code=True) if trusts_game else game_in(spec)
    game = choose_game(options.game, options.game_options, stored, saved.source, is_agent=True)
    game = with_actions(game, saved.model.action_set if saved.model else None)
    config = fill(EvaluationConfig, spec.settings)
    greedy, temperature = config.way_of_playing(options.greedy, options.sample_temperature)
    code = saved.code(options.trust_code)
    if settings:
        from undercroft.runs.agent import with_play_settings  # only then is torch needed here

        spec = with_play_settings(spec, code, settings)
    device = play_device(options.device, saved, on_ray=options.ray is not None)
    num_envs = _num_envs(saved, device)
    make_player = partial(
        NetworkPlayer.load,
        num_envs=num_envs,
        random_actions=options.random_actions,
        run=saved.source,
        checkpoint=saved.step if saved.run else None,
        greedy=greedy,
        sample_temperature=None if greedy else temperature,
        device=device,
        trust_code=options.trust_code,
        **{name: spec.playing[name] for name in settings},
    )
    protocol = {"play": "sampled", "temperature": temperature, **spec.playing}
    if greedy:  # the built-in algorithms' own settings bear only on sampling
        of_agent = field_names(Training.of(game_of_agent(spec)).AgentConfig)
        protocol = {"play": "greedy"} | {n: v for n, v in spec.playing.items() if code or n in of_agent}
    if options.random_actions:
        protocol["random_actions"] = options.random_actions
    agent = PolicySpec(
        str(saved.source) if is_shipped(saved.source) else spec.algorithm,
        game,
        make_player,
        spec.tasks,
        protocol,
        num_envs=num_envs,
        observe_every=Environments.of(game).action_repeat if spec.settings["core"] == "none" else 1,
        saved=saved,
        identity=saved.digest,
        on_gpu=device != "cpu",
    )
    return _seeing(agent, saved.model.extra_inputs if saved.model else ())


def _num_envs(saved: SavedPolicy, device: str) -> int:
    """How many games a worker plays at once. More share the cost of a call, and crowd the processor's cache."""
    if is_large(saved) or device != "cpu":
        return 32
    is_compiled = (
        saved.model and saved.model.reader and saved.spec.settings["core"] == "none" and not saved.spec.code
    )
    return 1 if is_compiled else 8


def is_large(saved: SavedPolicy) -> bool:
    return saved.weights_path.stat().st_size > _LARGE_BYTES


def play_device(asked: str, saved: SavedPolicy, *, on_ray: bool) -> str:
    """A cluster's GPUs are used only when they are asked for, as its tasks would wait for ever if it had none."""
    if asked != "auto":
        return asked
    if on_ray or not is_large(saved):
        return "cpu"
    from undercroft.nn.device import choose_device

    return str(choose_device(asked))

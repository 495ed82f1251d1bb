"""Making an environment from its recipe, and showing it to the pipeline.

A recipe can come from a stranger's file. It may name an installed environment and its wrappers. Other code runs only
if the user has named it on this machine, or says that it is trusted.
"""

import hashlib
import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path, PurePosixPath
from typing import Annotated, Any
from unittest import mock

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec, load_env_creator
from pydantic import BaseModel, ConfigDict, Field, field_validator

from undercroft.config.fields import as_json
from undercroft.errors import UndercroftError, import_optional, require
from undercroft.gym.spaces import PICTURE, Spaces
from undercroft.system.cache import cache_folder
from undercroft.system.files import publishing
from undercroft.system.own_modules import kept_folder, modules_of, run_file

Env = gymnasium.Env[Any, Any]

_ONLOOKERS = ("RecordEpisodeStatistics", "RecordVideo", "HumanRendering", "RenderCollection", "DataCollector")
"""Wrappers that change nothing in play."""


class _Json(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Wrapper(_Json):
    entry_point: str
    kwargs: dict[str, Any] | None
    """None if they were not recorded."""


class Code(_Json):
    """A file with a function that makes the environment, and the modules beside it that it imports."""

    file: Annotated[str, Field(pattern=r"^[^/]+\.py$")]
    function: str
    source: str
    modules: dict[str, str]
    """In these texts, each character is a byte."""

    @field_validator("modules")
    @classmethod
    def _stay_inside(cls, modules: dict[str, str]) -> dict[str, str]:
        for name in map(PurePosixPath, modules):
            if name.is_absolute() or ".." in name.parts or name.suffix != ".py":
                raise ValueError(f"a module is named {name}")
        return modules

    @classmethod
    def read(cls, path: Path, function: str) -> "Code":
        modules = {name: source.decode("latin-1") for name, source in modules_of(path).items()}
        return cls(
            file=path.name, function=function, source=path.read_bytes().decode("latin-1"), modules=modules
        )

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.source, sorted(self.modules.items()))).encode()).hexdigest()[:32]

    def runnable(self) -> Path:
        """The file that the user named, while it is unchanged, as it may read others beside it. Or else a copy."""
        with suppress(OSError):
            original = Path(_consent(self.digest).read_text())
            if Code.read(original, self.function).digest == self.digest:
                return original
        copy = cache_folder() / "games" / self.digest / self.file
        texts = {copy: self.source} | {kept_folder(copy) / name: text for name, text in self.modules.items()}
        for path, text in texts.items():
            contents = text.encode("latin-1", "replace")
            if not path.exists() or path.read_bytes() != contents:
                with publishing(path, replace=True) as draft:
                    draft.write_bytes(contents)
        return copy


class Recipe(_Json):
    """It has an `id` or `code`, unless the environment is not known."""

    id: str | None = None
    module: str | None = None
    """Importing it registers the id."""
    entry_point: str | None = None
    options: dict[str, Any] = {}
    wrappers: list[Wrapper] = []
    step_limit: Annotated[int, Field(gt=0)] | None = None
    code: Code | None = None

    @classmethod
    def of_spec(cls, spec: EnvSpec, module: str | None = None) -> "Recipe":
        entry_point = spec.entry_point
        if callable(entry_point):
            entry_point = f"{entry_point.__module__}:{getattr(entry_point, '__qualname__', '')}"
        registered = gymnasium.registry[spec.id].kwargs if spec.id in gymnasium.registry else {}
        options = {
            name: value
            for name, value in spec.kwargs.items()
            if name != "render_mode" and (_is_json(value) or repr(value) != repr(registered.get(name)))
        }
        wrappers = [
            Wrapper(entry_point=one.entry_point, kwargs=_kwargs_of(one))
            for one in spec.additional_wrappers
            if one.name not in _ONLOOKERS
        ]
        return cls(
            id=spec.id,
            module=module,
            entry_point=entry_point,
            options=as_json(options),
            wrappers=wrappers,
            step_limit=spec.max_episode_steps,
        )

    def as_spec(self) -> EnvSpec | None:
        if self.id is None:
            return None
        wrappers = [
            WrapperSpec(w.entry_point.rpartition(":")[2], w.entry_point, w.kwargs) for w in self.wrappers
        ]
        return EnvSpec(
            self.id,
            self.entry_point,
            max_episode_steps=self.step_limit,
            kwargs=self.options,
            additional_wrappers=tuple(wrappers),
        )

    def changes(self) -> dict[str, str]:
        """How it differs from other environments of its name, in words for a protocol."""
        options = " ".join(f"{name}={value!r}" for name, value in sorted(self.options.items()))
        wrappers = " ".join(w.entry_point.rpartition(":")[2] + str(w.kwargs or "") for w in self.wrappers)
        code = self.code.digest[:8] if self.code else ""
        return {
            name: text
            for name, text in {"options": options, "wrappers": wrappers, "code": code}.items()
            if text
        }

    # Whose code it may run.

    def doubtful(self) -> list[str]:
        """What a stranger could have sent with it: its own code, or a package in the working folder."""
        names = [self.module, self.entry_point, *(wrapper.entry_point for wrapper in self.wrappers)]
        tops = {_top(name) for name in names if name}
        folders = [
            str(Path(top).resolve()) for top in tops if top and Path(top).is_dir() and top not in sys.modules
        ]
        return [*folders, *([self.code.digest] if self.code else ())]

    def has_consent(self) -> bool:
        return all(_consent(thing).exists() for thing in self.doubtful())


def give_consent(thing: str, original: Path) -> None:
    with publishing(_consent(thing), replace=True) as draft:
        draft.write_text(str(original.resolve()))


def _consent(thing: str) -> Path:
    return cache_folder() / "games" / f"named-{hashlib.sha256(thing.encode()).hexdigest()[:32]}"


def _top(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]


def _is_json(value: Any) -> bool:
    with suppress(UndercroftError):
        as_json({"": value})
        return True
    return False


def _kwargs_of(wrapper: WrapperSpec) -> dict[str, Any] | None:
    return as_json(wrapper.kwargs) if wrapper.kwargs is not None and _is_json(wrapper.kwargs) else None


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Whatever an environment's code raises here comes of its name, its options or its installation."""
    try:
        with redirect_stdout(sys.stderr):  # pygame greets, and standard output may be for JSON
            yield
    except UndercroftError:
        raise
    except Exception as error:
        raise UndercroftError(f"{doing} failed: {type(error).__name__}: {error}") from error


def import_module(name: str) -> Any:
    parts = name.split(".")
    is_library = all(map(str.isidentifier, parts)) and "__main__" not in parts
    require(
        is_library and parts[0] not in sys.stdlib_module_names, f"{name} is not a module of environments."
    )
    return importlib.import_module(name)


def make_env(recipe: Recipe, registered: EnvSpec | None = None, *, renders: bool = False) -> Env:
    """`registered` is its spec, if the process that named it registered it in a way that no import repeats."""
    if recipe.code:
        function = getattr(run_file(recipe.code.runnable()), recipe.code.function)
        takes_mode = renders and "render_mode" in inspect.signature(function).parameters
        env = function(**recipe.options | ({"render_mode": "rgb_array"} if takes_mode else {}))
        require(
            isinstance(env, gymnasium.Env),
            f"{recipe.code.function} must return a gymnasium.Env, not {env!r}.",
        )
        if renders and "rgb_array" in env.metadata.get("render_modes", ()):
            env.unwrapped.render_mode = "rgb_array"
        return env

    spec = registered or _find_spec(recipe)
    require(
        _top(str(spec.entry_point)) != "undercroft", f"{spec.id} is played as --game nethack or minecraft."
    )
    # JSON has made lists of tuples, so what the registry has already is left to it.
    usual = as_json({name: value for name, value in spec.kwargs.items() if _is_json(value)})
    options = {
        name: value for name, value in recipe.options.items() if name not in usual or usual[name] != value
    }
    creator = spec.entry_point if callable(spec.entry_point) else load_env_creator(str(spec.entry_point))
    if renders and "rgb_array" in getattr(creator, "metadata", {"render_modes": ["rgb_array"]}).get(
        "render_modes", ()
    ):
        options["render_mode"] = "rgb_array"
    env = gymnasium.make(spec, max_episode_steps=recipe.step_limit, disable_env_checker=True, **options)
    applied = [
        one for one in (env.spec.additional_wrappers if env.spec else ()) if one.name not in _ONLOOKERS
    ]
    for wrapper in recipe.wrappers[len(applied) :]:
        kind = _load(wrapper.entry_point)
        require(_is_subclass(kind, gymnasium.Wrapper), f"{wrapper.entry_point} is not a Gymnasium wrapper.")
        require(
            wrapper.kwargs is not None or len(inspect.signature(kind).parameters) == 1,
            f"The arguments of {kind.__name__} were not recorded. Make the environment in a file, by --game FILE.py.",
        )
        env = kind(env, **wrapper.kwargs or {})
    return env


def _find_spec(recipe: Recipe) -> EnvSpec:
    assert recipe.id is not None
    entry_point = recipe.entry_point or ""
    for module in (recipe.module, _top(entry_point)):
        if module and module != "__main__" and recipe.id not in gymnasium.registry:
            import_module(module)
    if recipe.id in gymnasium.registry:
        return gymnasium.registry[recipe.id]
    require(
        _top(entry_point) not in ("", "__main__") and _is_subclass(_load(entry_point), gymnasium.Env),
        f"{recipe.id} is not registered here. Name the module that registers it, as --game MODULE:{recipe.id}.",
    )
    return EnvSpec(recipe.id, entry_point)


def _load(entry_point: str) -> Any:
    module, _, name = entry_point.partition(":")
    return getattr(import_module(module), name, None)


def _is_subclass(kind: Any, base: type) -> bool:
    return inspect.isclass(kind) and issubclass(kind, base)


def render(env: Env) -> np.ndarray:
    """pygame would look for a screen and a sound card, and complain of each that it lacks."""
    drivers = {name: os.environ.get(name, "dummy") for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER")}
    with explained("Rendering"), mock.patch.dict(os.environ, drivers):
        try:
            return np.array(env.render(), np.uint8)
        except gymnasium.error.DependencyNotInstalled:
            import_optional("pygame", "Rendering", "render")
            raise


class Observation(dict[str, np.ndarray]):
    """The fields, with the observation that they came from."""

    native: Any


class PlayedEnv(Env):
    """It gives fields, takes numbered actions, and keeps the score. A `joint` action is one number for all heads."""

    def __init__(self, env: Env, spaces: Spaces, step_limit: int, *, joint: bool, renders: bool) -> None:
        self.env = env
        self._spaces = spaces
        self._step_limit = step_limit
        self._joint = joint
        self._renders = renders and env.render_mode == "rgb_array"
        self._start = (
            int(env.action_space.start) if isinstance(env.action_space, gymnasium.spaces.Discrete) else None
        )
        self._steps = 0
        self._score = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        self._steps = 0
        self._score = 0.0
        try:
            native, info = self.env.reset(seed=seed, options=options)
        except ValueError as error:
            if seed is None or "2**32" not in str(error):  # the limit of NumPy's legacy generator
                raise
            native, info = self.env.reset(seed=seed % 2**32, options=options)
        return self._observe(native), {**info, "score": self._score}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        added: dict[str, Any] = {}
        if self._joint:
            action = np.array(np.unravel_index(action, self._spaces.sizes))
            added["recorded"] = {"actions": action}
        sent = (
            self._spaces.native_actions(np.asarray(action))
            if self._start is None
            else int(action) + self._start
        )
        native, reward, terminated, truncated, info = self.env.step(sent)
        self._steps += 1
        self._score += float(reward)
        truncated = truncated or self._steps >= self._step_limit
        if terminated or truncated:
            added["end"] = "terminated" if terminated else "step_limit"
        info = {name: value for name, value in info.items() if name not in ("end", "recorded")}
        info |= added | {"score": self._score}
        return self._observe(native), float(reward), bool(terminated), bool(truncated), info

    def close(self) -> None:
        self.env.close()

    def _observe(self, native: Any) -> Observation:
        observation = Observation(self._spaces.copied(native))
        observation.native = native
        if self._renders:
            observation[PICTURE] = render(self.env)
        return observation

"""What an encoder's reader makes of a dataset. It needs each game from its start, so it is done once and kept."""

import hashlib
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from undercroft.data.dataset import Dataset, Mode
from undercroft.data.store import Store, opens
from undercroft.data.writer import EncodedEpisode, EpisodeEncoder, store_writer
from undercroft.errors import require
from undercroft.game import Field, Game, Training
from undercroft.nn.encoder import Reader
from undercroft.runs.agent import Agent
from undercroft.system.cache import cached
from undercroft.system.machine import usable_cores
from undercroft.system.own_modules import modules_of
from undercroft.system.progress import ProgressBar, say
from undercroft.training.data import stored_fields_asked_for
from undercroft.version import __version__

_KEPT = ("actions", "rewards", "dones")
_CHUNK_STEPS = 256
"""Short, since a row that jumps decodes a whole chunk for a few steps."""


def as_read_by(agent: Agent, dataset: Dataset, mode: Mode = "compressed") -> Dataset:
    """The same episodes, with the fields that the agent's encoder takes, and those that are asked for besides."""
    extras = [name for name in stored_fields_asked_for(agent, dataset) if name not in _KEPT]
    if reader := agent.network.encoder.reader:
        names = [field.name for field in reader.fields]
        require(
            not set(names) & set(extras), f"{reader.name} has a field with the name of one that is asked for."
        )
        _require_extras(agent, dataset, reader)
        store = Store(_cached_features(dataset, agent, reader, extras))
        return _unpacked(Dataset(store, mode), [*names, *extras])
    return _unpacked(dataset.in_mode(mode), [*agent.game.observations, *extras])


def _require_extras(agent: Agent, dataset: Dataset, reader: Reader) -> None:
    lacking = ", ".join(name for name in reader.extra_observations if name not in dataset.fields)
    plain = next((name for name, read in Training.of(agent.game).preset_encoders.items() if not read), None)
    require(
        not lacking,
        f"{dataset.path} has no {lacking}, which the encoder {agent.config.encoder} reads. "
        "Train on a tape, whose replay can give them" + (f", or use --encoder {plain}." if plain else "."),
    )


def _unpacked(dataset: Dataset, inputs: Sequence[str]) -> Dataset:
    """In a mode that unpacks, a first read does so. A lack of room then shows before a run is begun."""
    if dataset.mode != "compressed":
        with ExitStack() as on_failure:
            on_failure.enter_context(dataset)
            dataset.read(0, stop=1, fields=(*inputs, "actions"))
            on_failure.pop_all()
    return dataset


def _cached_features(dataset: Dataset, agent: Agent, reader: Reader, extras: Sequence[str]) -> Path:
    """A store in the cache with the same episodes, and the reader's fields in place of the observations."""
    fields = (*reader.fields, *(dataset.fields[name] for name in (*_KEPT, *extras)))

    def read_games(path: Path) -> None:
        say(f"Reading the games once, into {path}")
        with (
            store_writer(path, agent.game, fields) as store,
            ProgressBar("Reading the games", dataset.steps) as bar,
        ):
            threads = ThreadPoolExecutor(usable_cores())
            try:
                read = partial(_read_episode, dataset, agent.game, reader, fields, store.scratch)
                done = 0
                for encoded in threads.map(read, range(len(dataset))):
                    store.add(encoded)
                    done += encoded.episode.steps
                    bar.update(done, f"{len(store.episodes)} of {len(dataset)} games")
            finally:
                threads.shutdown(cancel_futures=True)

    games = [dataset.fingerprint, [(episode.end, episode.metadata) for episode in dataset.episodes]]
    key = [__version__, reader.name, _own_code(agent, reader), repr(fields), games]
    return cached("features", reader.name, key, read_games, opens)


def _own_code(agent: Agent, reader: Reader) -> str:
    """A hash of all that could make this reader differ from ours of the same name. A subclass inherits the name."""
    classes = [kind for part in (reader, agent.network.encoder) for kind in type(part).__mro__]
    modules = {sys.modules.get(kind.__module__) for kind in classes if not _is_ours_or_torch(kind)}
    files = sorted(Path(file) for module in modules if (file := getattr(module, "__file__", None)))
    if "encoder" in agent.code:
        files.append(agent.code["encoder"])
    if not files:
        return ""
    sources = [(file.read_bytes(), modules_of(file)) for file in files]
    settings = [vars(agent.groups.encoder), vars(agent.groups.game)]
    return hashlib.sha256(repr((type(reader).__qualname__, sources, settings)).encode()).hexdigest()


def _is_ours_or_torch(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("undercroft", "torch", *sys.stdlib_module_names)


def _read_episode(
    dataset: Dataset, game: Game, reader: Reader, fields: tuple[Field, ...], scratch: Path, index: int
) -> EncodedEpisode:
    encoder, state = EpisodeEncoder(fields, scratch, _CHUNK_STEPS), np.zeros(1, reader.state_type)
    last = np.full((1, *dataset.fields["actions"].shape), -1)
    kept = [field.name for field in fields if field not in reader.fields]
    for span in dataset.spans(index, dict.fromkeys((*game.observations, *reader.extra_observations, *kept))):
        previous, last = np.concatenate((last, span["actions"][:-1])), span["actions"][-1:]
        encoder.extend(span | reader.read(span, previous, state, np.zeros(len(previous), np.int64)))
    episode = dataset.episodes[index]
    return encoder.finish(episode.metadata, end=episode.end, terminal=episode.terminal)

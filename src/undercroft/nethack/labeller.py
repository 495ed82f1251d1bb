"""An inverse dynamics model (Baker et al., 2022): it infers a key from the screens before and after it."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional

from undercroft.data.dataset import Dataset, checked_game
from undercroft.data.opening import open_dataset
from undercroft.data.schema import LABELLED_BY, Arrays
from undercroft.errors import UndercroftError, require
from undercroft.nethack.encoders.logbook.book import DIRECTION_ACTIONS
from undercroft.nethack.encoders.text import TOKENS
from undercroft.nethack.fields import ACTION_OF_KEY, KEYS, OBSERVATIONS, UNKNOWN_ACTION
from undercroft.nethack.key_clues import KEY_FLAGS, Clues, plain_moves, read_clues
from undercroft.nethack.measures import read_turns
from undercroft.nn.cpu_ops import Dense, drop_out, sum_rows
from undercroft.nn.optimizer import Optimizer
from undercroft.system.files import StrPath, publishing, refuse_existing
from undercroft.system.progress import ProgressBar

SHIPPED = Path(__file__).with_name("labeller.safetensors")
FORMAT, VERSION = "undercroft-labeller", 1

CONTEXT = 3
"""It reads this many steps on each side of a key."""
SEVERAL_KEYS = len(KEYS)
"""A class beside the keys, for a change that no one key made."""
LEAST_CONFIDENCE = 0.8

_WORD_WIDTH, _FACT_WIDTH, _DIRECTION_WIDTH, _WIDTH = 48, 32, 32, 256
_DROPOUT = 0.05
_SPAN_STEPS, _SPANS_A_READ = 512, 4
_MOST_STEPS = 2_000_000
"""Their clues take 0.8 GB."""
_PASSES = 4
_BATCH_SIZE, _SEQ_LEN = 64, 16
_LEARNING_RATE, _WARMUP_STEPS = 3e-3, 100
_SHARE_WITHOUT_TURNS = 0.15
_SHARE_WITHOUT_CONTEXT = 0.25
_AROUND_THE_KEY = torch.isin(torch.arange(-CONTEXT, CONTEXT + 1), torch.tensor([0, 1]))
_SHARE_WITH_GAPS = 0.25
_GAP_CHANCE, _LONGEST_GAP = 0.04, 8
_AS_RECORDED = ACTION_OF_KEY[list(KEYS)]  # three keys have two actions


class Labeller(nn.Module):
    """One small network judges each of the eight directions, and a letter is scored by how the screens name it."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Parameter(0.1 * torch.randn(TOKENS, _WORD_WIDTH))
        self.facts = nn.Parameter(0.1 * torch.randn(TOKENS, _FACT_WIDTH))
        self.directions = nn.Parameter(0.1 * torch.randn(TOKENS, _DIRECTION_WIDTH))
        self.named = Dense(len(KEYS), _FACT_WIDTH)
        step_width = _WORD_WIDTH + _FACT_WIDTH + _DIRECTION_WIDTH
        self.trunk = nn.Sequential(
            Dense((2 * CONTEXT + 1) * step_width, _WIDTH),
            nn.LayerNorm(_WIDTH),
            nn.ReLU(),
            Dense(_WIDTH, _WIDTH),
            nn.ReLU(),
        )
        self.classes = Dense(_WIDTH, SEVERAL_KEYS + 1)
        self.flag_weights = Dense(_WIDTH, KEY_FLAGS)
        self.context = Dense(_WIDTH, _DIRECTION_WIDTH)
        self.judge = nn.Sequential(
            nn.ReLU(), Dense(_DIRECTION_WIDTH, _DIRECTION_WIDTH), nn.ReLU(), Dense(_DIRECTION_WIDTH, 1)
        )

    def forward(self, clues: Clues) -> Tensor:
        """[batch, CONTEXT + time + CONTEXT, ...] -> logits [batch, time, classes]"""
        words, facts, directions, key_flags, _ = map(torch.from_numpy, clues)
        ways = sum_rows(self.directions, directions)  # [batch, steps, 8, width]
        typed = self.named((key_flags & 1).float())
        steps = torch.cat(
            (sum_rows(self.words, words), sum_rows(self.facts, facts) + typed, ways.amax(2)), -1
        )
        steps = drop_out(steps, _DROPOUT if self.training else 0)
        windows = steps.unfold(1, 2 * CONTEXT + 1, 1)  # [batch, time, width, places]
        if self.training:  # or it would go by a bot's habits, more than by what the key did
            is_shown = torch.rand(*windows.shape[:2], 1, 1) > _SHARE_WITHOUT_CONTEXT
            windows = windows * (is_shown | _AROUND_THE_KEY)
        hidden = self.trunk(windows.flatten(2))

        # Each key's flags are one byte, so its score is looked up among those of the 256 bytes.
        bits = (torch.arange(2**KEY_FLAGS) >> torch.arange(KEY_FLAGS)[:, None] & 1).float()
        by_flags = (self.flag_weights(hidden) @ bits).gather(-1, key_flags[:, CONTEXT:-CONTEXT].long())
        by_direction = self.judge(ways[:, CONTEXT:-CONTEXT] + self.context(hidden)[:, :, None]).squeeze(-1)
        logits = self.classes(hidden) + functional.pad(by_flags, (0, 1))
        return logits.index_add(-1, torch.from_numpy(DIRECTION_ACTIONS), by_direction)

    @torch.no_grad()
    def infer(self, screens: Arrays) -> np.ndarray:
        """The action at each of some consecutive steps, or -1 where it is unsure."""
        clues = read_clues(screens)
        confidence, actions = self(Clues(*(rows[None] for rows in _padded(clues))))[0].softmax(-1).max(-1)
        is_sure = (confidence >= LEAST_CONFIDENCE) & (actions != SEVERAL_KEYS)
        inferred = np.where(is_sure, actions, UNKNOWN_ACTION)
        # The model knows bots' habits, and can doubt a plain move where no bot would make one.
        moves = plain_moves(screens)
        return np.where(clues.is_several_keys, UNKNOWN_ACTION, np.where(moves >= 0, moves, inferred))


def _padded(clues: Clues) -> Clues:
    """With empty steps before and after."""
    edges = [np.full((CONTEXT, *rows.shape[1:]), -(rows.dtype.kind == "i"), rows.dtype) for rows in clues]
    return Clues(*(np.concatenate((edge, rows, edge)) for edge, rows in zip(edges, clues, strict=True)))


def load_labeller(path: Path) -> Labeller:
    advice = "Make one with `undercroft data train-labeller`."
    require(path.is_file(), f"{path} is not a file. {advice}")
    with torch.random.fork_rng(devices=[]):
        labeller = Labeller().eval()
    try:
        with safe_open(path, "pt") as file:
            facts = file.metadata() or {}
            require(facts.get("format") == FORMAT, f"{path} is not a labeller. {advice}")
            require(facts.get("version") == str(VERSION), f"{path} is a newer labeller. Upgrade Undercroft.")
            labeller.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except (SafetensorError, RuntimeError) as error:
        raise UndercroftError(f"{path} is not a whole labeller. {advice}") from error
    return labeller


def labeller_name(path: Path) -> str:
    return f"model {hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"


def train_labeller(data: StrPath | Sequence[StrPath], out: StrPath, *, seed: int = 0) -> int:
    """Train a model for `label_data` on NetHack games that have their keys. Returns the number of updates.

    It takes two million steps at most, and as many from each dataset as from any other that is large enough.
    """
    refuse_existing(Path(out))
    require(seed >= 0, "seed must be 0 or more.")
    sources = [data] if isinstance(data, str | os.PathLike) else list(data)
    require(bool(sources), "Name at least one dataset.")
    rng = np.random.default_rng(seed)
    with ExitStack() as stack:
        datasets = [_with_true_keys(stack.enter_context(open_dataset(source)), source) for source in sources]
        clues, targets = _examples(datasets, rng)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        labeller = Labeller()
        updates = _fit(labeller, clues, targets, rng)
    weights = {name: tensor.half() for name, tensor in labeller.state_dict().items()}
    with publishing(Path(out)) as draft:
        draft.write_bytes(save(weights, {"format": FORMAT, "version": str(VERSION)}))
    return updates


def require_nethack(dataset: Dataset, source: StrPath) -> None:
    require(
        dataset.game == "nethack", f"Only NetHack's keys can be inferred, and {source} has {dataset.game}."
    )
    checked_game(dataset)


def _with_true_keys(dataset: Dataset, source: StrPath) -> Dataset:
    require_nethack(dataset, source)
    is_labelled = any(LABELLED_BY in episode.metadata for episode in dataset.episodes)
    require(
        dataset.has_actions and not is_labelled, f"A labeller learns from true keys, which {source} lacks."
    )
    return dataset


def _examples(datasets: Sequence[Dataset], rng: np.random.Generator) -> tuple[Clues, np.ndarray]:
    """Spans of games, end to end, and the class of each step. It is -1 where there is nothing to learn."""
    parts, targets = [], []
    left = _MOST_STEPS
    with ProgressBar("Reading", min(left, sum(dataset.steps for dataset in datasets))) as bar:
        for number, dataset in enumerate(sorted(datasets, key=lambda dataset: dataset.steps)):
            for span in _spans(dataset, left // (len(datasets) - number), rng):
                left -= len(span["actions"])
                span, classes = _with_gaps(span, rng)
                clues = read_clues(span, shows_turns=rng.random() > _SHARE_WITHOUT_TURNS)
                classes[clues.is_several_keys] = SEVERAL_KEYS
                classes[-1] = -1
                parts.append(_padded(clues))
                targets.append(np.pad(classes, CONTEXT, constant_values=-1))
                bar.update(_MOST_STEPS - left)
    require(sum(map(len, targets)) > _SEQ_LEN + 2 * CONTEXT, "There are too few steps to learn from.")
    return Clues(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(targets)


def _spans(dataset: Dataset, steps: int, rng: np.random.Generator) -> Iterator[Arrays]:
    """About so many steps, from all over the dataset. Several spans are read together, since they share a chunk."""
    at_once = _SPAN_STEPS * _SPANS_A_READ
    starts = [
        (n, start) for n, game in enumerate(dataset.episodes) for start in range(0, game.steps, at_once)
    ]
    for place in rng.permutation(len(starts)):
        number, start = starts[place]
        arrays = dataset.read(number, start, start + at_once, (*OBSERVATIONS, "actions"))
        for first in range(0, len(arrays["actions"]), _SPAN_STEPS):
            yield {name: array[first : first + _SPAN_STEPS] for name, array in arrays.items()}
        steps -= len(arrays["actions"])
        if steps <= 0:
            return


def _with_gaps(span: Arrays, rng: np.random.Generator) -> tuple[Arrays, np.ndarray]:
    """Now and then without some screens, as when a person's count or quick typing shows none. Also its classes."""
    actions = span["actions"].astype(np.int64)
    classes = np.where((actions >= 0) & (actions < len(KEYS)), _AS_RECORDED[actions % len(KEYS)], -1).astype(
        np.int64
    )
    if rng.random() > _SHARE_WITH_GAPS:
        return span, classes
    turns = read_turns(span["tty_chars"])
    is_kept = np.ones(len(actions), bool)
    for first in np.flatnonzero(rng.random(len(actions)) < _GAP_CHANCE):
        stop = first + rng.integers(2, _LONGEST_GAP + 1)
        if stop < len(actions) and is_kept[first] and turns[stop] >= turns[first] + 2 > 1:
            is_kept[first + 1 : stop] = False
            classes[first] = SEVERAL_KEYS
    return {name: array[is_kept] for name, array in span.items()}, classes[is_kept]


def _fit(labeller: Labeller, clues: Clues, targets: np.ndarray, rng: np.random.Generator) -> int:
    updates = max(2 * _WARMUP_STEPS, _PASSES * len(targets) // (_BATCH_SIZE * _SEQ_LEN))
    optimizer = Optimizer(labeller, clip_grad_norm=1, weight_decay=0.05, fused=True)
    length = _SEQ_LEN + 2 * CONTEXT
    with ProgressBar("Training", updates) as bar:
        for update in range(updates):
            places = rng.integers(len(targets) - length + 1, size=(_BATCH_SIZE, 1)) + np.arange(length)
            logits = labeller(Clues(*(rows[places] for rows in clues)))
            wanted = torch.from_numpy(targets[places[:, CONTEXT:-CONTEXT]])
            losses = functional.cross_entropy(
                logits.flatten(0, 1), wanted.flatten(), ignore_index=-1, reduction="none"
            )
            loss = losses.mean()
            optimizer.minimise(loss, _LEARNING_RATE * min((update + 1) / _WARMUP_STEPS, 1 - update / updates))
            bar.update(update + 1, f"loss {loss.item():.3f}")
    return updates

"""Making a store of some of another's games."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from undercroft.data.conditions import Stored, meeting
from undercroft.data.dataset import checked_game
from undercroft.data.identity import Identity, doubles_note, first_copies, identities, taped_identity
from undercroft.data.importing import Characters, say_notices
from undercroft.data.inspection import store_info
from undercroft.data.mixing import nested
from undercroft.data.opening import open_dataset
from undercroft.data.tape import names_a_tape, write_tape
from undercroft.data.tapes import Tapes, find_tapes
from undercroft.data.writer import store_writer
from undercroft.errors import UndercroftError, require, unknown
from undercroft.game import Game
from undercroft.game.registry import game_in
from undercroft.system.files import StrPath, publishing, refuse_existing
from undercroft.system.progress import say

_SAMPLINGS = ("stratified", "top", "nested")
_SCORE_BINS = 50
_TEST_FRACTION = 0.1


def subset_store(
    store: StrPath,
    out: StrPath,
    *,
    character: Characters = None,
    where: str | Sequence[str] = (),
    episodes: int | None = None,
    sampling: Literal["stratified", "top", "nested"] = "stratified",
    seed: int = 0,
    test_out: StrPath | None = None,
    test_fraction: float | None = None,
) -> dict[str, Any]:
    """Copy some games, in their order, to a new store, or from tapes to a new .tape. Returns its `store_info`.

    A game that the source has twice counts once, and games of one seed stay on one side of a split.

    Args:
        character: Keep only these tasks.
        where: Conditions on metadata, `steps`, `end`, `depth` or `ascended`, such as `points>=1000` or
            `death~newt` (contains).
        episodes: Then keep exactly this many.
        sampling: `stratified` keeps the shape of the score histogram; `top` keeps the best scores; `nested`
            makes each smaller subset part of each larger one.
        test_out: Then set some of the kept games aside here, instead of in `out`. Its `store_info` is under `test`.
        test_fraction: Their share; by default, 0.1.
    """
    outs = [Path(out)] if test_out is None else [Path(out), Path(test_out)]
    _check_outs(outs, test_fraction)
    if sampling not in _SAMPLINGS:
        raise unknown("sampling", sampling, _SAMPLINGS)
    require(seed >= 0, "seed must be 0 or more.")

    def parts(
        found: Sequence[Stored], known_as: Sequence[Identity], game: Game
    ) -> Iterable[tuple[Path, Sequence[Stored]]]:
        distinct = [found[place] for place in first_copies(known_as)]
        if doubles := len(found) - len(distinct):
            say(f"In {store}, {doubles_note(doubles)}.")
        by_id = {id(episode): identity for episode, identity in zip(found, known_as, strict=True)}
        kept = _choose(distinct, by_id, game, store, where, episodes, sampling, seed)
        if test_out is None:
            return zip(drafts, [kept], strict=True)
        worlds = {key: identity.world for key, identity in by_id.items()}
        return zip(drafts, _split(kept, worlds, game, test_fraction or _TEST_FRACTION, seed), strict=True)

    with ExitStack() as stack:
        # Neither appears until both are whole.
        drafts = [stack.enter_context(publishing(path)) for path in outs]
        if names_a_tape(outs[0]):
            tapes = _tapes_of(store).of_tasks(character)
            say_notices(tapes.notices)
            tape = tapes.tape
            for draft, taped in parts(tape.episodes, list(map(taped_identity, tape.episodes)), game_in(tape)):
                write_tape(draft, replace(tape, episodes=taped))
        else:
            dataset = stack.enter_context(open_dataset(store, character=character))
            game = checked_game(dataset)
            for draft, kept in parts(dataset.episodes, identities(dataset, game), game):
                with store_writer(draft, game, tuple(dataset.fields.values())) as writer:
                    for episode in kept:
                        writer.copy(dataset.path, episode)
    return store_info(out) | ({} if test_out is None else {"test": store_info(test_out)})


def _check_outs(outs: Sequence[Path], test_fraction: float | None) -> None:
    for path in outs:
        refuse_existing(path)
    require(len({path.resolve() for path in outs}) == len(outs), "out and test_out must differ.")
    require(len(set(map(names_a_tape, outs))) == 1, "out and test_out must be both tapes, or both stores.")
    if test_fraction is not None:
        require(len(outs) == 2, "test_fraction needs a test_out to write those games to.")
        require(0 < test_fraction < 1, "test_fraction must be between 0 and 1, such as 0.2.")


def _tapes_of(source: StrPath) -> Tapes:
    if tapes := find_tapes(Path(source)):
        return tapes
    raise UndercroftError(f"{source} is not a tape. Make one with `undercroft data export --format tape`.")


def _split(
    kept: Sequence[Stored], worlds: Mapping[int, str], game: Game, fraction: float, seed: int
) -> list[Sequence[Stored]]:
    """The games for training, and those for testing. Each task and each range of scores gives its share of worlds."""
    by_world = {worlds[id(episode)]: episode for episode in kept}
    require(
        len(by_world) > 1, "One game, or the games of one seed, cannot be split for training and testing."
    )
    names = sorted(by_world)  # so that the order of the games does not matter
    facts = [by_world[name].metadata for name in names]
    count = min(max(round(fraction * len(names)), 1), len(names) - 1)
    scores = np.array([game.episode_results(metadata).get("score", 0) for metadata in facts])
    tasks = [game.episode_task(metadata) or "" for metadata in facts]
    tested = {names[place] for place in stratified(scores, count, seed, tasks)}
    return [[e for e in kept if (worlds[id(e)] in tested) == side] for side in (False, True)]


def _choose(
    kept: Sequence[Stored],
    known_as: Mapping[int, Identity],
    game: Game,
    source: StrPath,
    where: str | Sequence[str],
    episodes: int | None,
    sampling: str,
    seed: int,
) -> Sequence[Stored]:
    kept = meeting(where, kept, game)
    require(bool(kept), f"No game of {source} meets those conditions.")
    if episodes is None:
        return kept
    require(0 < episodes <= len(kept), f"episodes must be from 1 to {len(kept)}, the games to choose from.")
    if sampling == "nested":
        return [kept[n] for n in nested([known_as[id(episode)] for episode in kept], episodes, seed)]
    results = [game.episode_results(episode.metadata) for episode in kept]
    require(
        all("score" in r for r in results),
        "Some games have no score. Use --sampling nested, or leave them out with --where.",
    )
    scores = np.array([result["score"] for result in results])
    best = np.argsort(-scores, kind="stable")[:episodes]
    return [kept[n] for n in sorted(best if sampling == "top" else stratified(scores, episodes, seed))]


def stratified(scores: np.ndarray, count: int, seed: int, tasks: Sequence[str] = ()) -> np.ndarray:
    """Exactly `count` indices, from each of 50 equal-width score bins in proportion to its size.

    Evenly spaced picks from a random start give each bin its share, rounded up or down, and give every game
    the same chance: the lone best game too, which rounding down would always drop.
    """
    rng = np.random.default_rng(seed)
    bins = np.digitize(scores, np.histogram_bin_edges(scores, _SCORE_BINS)[1:-1])
    by_bin = np.lexsort((rng.random(len(scores)), bins, np.array(tasks or [""] * len(scores))))
    return by_bin[(rng.integers(len(scores)) + len(scores) * np.arange(count)) // count]

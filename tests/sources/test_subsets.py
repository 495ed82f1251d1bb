import numpy as np
import pytest
from makers import assert_same_arrays, game_arrays, make_store

import undercroft
from undercroft.data.subsets import stratified

SCORES = np.random.default_rng(0).lognormal(9, 1, 500)


@pytest.mark.parametrize("count", [1, 37, 250, 500])
def test_stratified_sampling_gives_exactly_n_and_each_bin_its_share(count):
    chosen = stratified(SCORES, count, seed=1)
    everyone, edges = np.histogram(SCORES, 50)
    assert len(set(chosen)) == count
    assert np.abs(np.histogram(SCORES[chosen], edges)[0] - everyone * count / 500).max() < 1


def test_the_best_game_has_the_same_chance_as_any():
    assert np.mean(
        [SCORES.argmax() in stratified(SCORES, 100, seed) for seed in range(1000)]
    ) == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ({"episodes": 2, "sampling": "top"}, [4, 5]),
        ({"where": ["points >= 10", "end!=cut"]}, [2, 4]),
        ({"where": "role~MO", "character": "mon-hum-neu", "episodes": 6}, [0, 1, 2, 3, 4, 5]),
        ({"where": "steps<22", "episodes": 1, "sampling": "top"}, [1]),
    ],
)
def test_a_subset_holds_the_chosen_games_whole(tmp_path, options, numbers):
    undercroft.subset_store(make_store(tmp_path / "a.store", range(20, 26)), tmp_path / "b.store", **options)
    for game, number in zip(undercroft.open_dataset(tmp_path / "b.store"), numbers, strict=True):
        assert_same_arrays(game, game_arrays(20 + number, number))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": 3}, "from 1 to 2"),
        ({"where": "pionts>1"}, "Did you mean 'points'"),
        ({"where": "points>lots"}, "is a number"),
        ({"where": "points"}, "not a condition"),
        ({"where": "points>99"}, "No game"),
    ],
)
def test_mistakes_are_named(tmp_path, options, message):
    with pytest.raises(undercroft.UndercroftError, match=message):
        undercroft.subset_store(make_store(tmp_path / "a.store", (2, 2)), tmp_path / "b.store", **options)
    assert not (tmp_path / "b.store").exists()

"""Statistics for comparing agents, after Agarwal et al. (2021). They need neither torch nor a game.

Every function takes labelled records: mappings with `algorithm`, `task`, `seed` (the training seed) and
`score`, one for each game played. Tasks count equally, whatever their numbers of seeds and games.
A record may have an `episode`, the game's seed, by which games are paired; and a `network`, which is the
same for the runs of different tasks that one trained network played.

Intervals are 95%. With `resample="seeds"` they are Student's t on a jackknife over training seeds, which
holds with as few as three. `resample="episodes"` is a percentile bootstrap that treats each game as a run of
its own, as the Katakomba paper does, and so hides the variance between seeds. `resamples` is for that
bootstrap, and `seed` for it and for the median's interval.
"""

from undercroft.stats.estimator import (
    Estimate,
    aggregates,
    learning_curves,
    performance_profiles,
    probability_of_improvement,
)
from undercroft.stats.over_seeds import WelchTest, welch_test
from undercroft.stats.samples import FewSeedsWarning

__all__ = [
    "Estimate",
    "FewSeedsWarning",
    "WelchTest",
    "aggregates",
    "learning_curves",
    "performance_profiles",
    "probability_of_improvement",
    "welch_test",
]

"""What a critic is told of the hero. The exact nutrition is more than a player can see."""

import numpy as np

from undercroft.data.schema import Arrays

OBSERVATIONS = ("blstats", "internal")

# Places in NLE's arrays.
_STRENGTH, _HIT_POINTS, _MAX_HIT_POINTS, _DEPTH, _ARMOUR_CLASS = 2, 10, 11, 12, 16
_POLYMORPHED, _LEVEL, _EXPERIENCE, _TURN, _HUNGER, _BURDEN, _DUNGEON, _CONDITION = (
    17,
    18,
    19,
    20,
    21,
    22,
    23,
    25,
)
_DEEPEST, _NUTRITION = 0, 7

_HEALTH_SHARES = np.array([0.15, 0.3, 0.5, 0.75, 1])
_HIT_POINT_MARKS = np.array([6, 12, 24, 48])
_NUTRITION_MARKS = np.array([-100, 0, 50, 150, 400, 900, 1500])
_HUNGER_STATES = np.arange(5)
_CONDITION_BITS = 1 << np.arange(10)  # from turning to stone to hallucination
_MINES = 2
_MEASURES = 11
WIDTH = _MEASURES + sum(
    map(len, (_HEALTH_SHARES, _HIT_POINT_MARKS, _NUTRITION_MARKS, _HUNGER_STATES, _CONDITION_BITS))
)


def critic_inputs(observations: Arrays) -> np.ndarray:
    stats = np.moveaxis(observations["blstats"], -1, 0)
    internal = np.moveaxis(observations["internal"], -1, 0)
    hit_points, most = stats[_HIT_POINTS].clip(0), stats[_MAX_HIT_POINTS].clip(1)
    measures = (
        np.log(most) - 3.5,
        stats[_STRENGTH] / 9 - 2,
        stats[_ARMOUR_CLASS] / 5,
        stats[_LEVEL] / 4,
        np.log1p(stats[_EXPERIENCE].clip(0)) / 3,
        np.log1p(stats[_TURN]) / 4,
        stats[_DEPTH] / 3,
        (internal[_DEEPEST] - stats[_DEPTH]) / 3,
        stats[_DUNGEON] == _MINES,
        stats[_POLYMORPHED] > 0,
        stats[_BURDEN],
    )
    parts = (
        np.stack(measures, -1),
        _shortfalls(hit_points / most, _HEALTH_SHARES),
        _shortfalls(hit_points, _HIT_POINT_MARKS),
        _shortfalls(internal[_NUTRITION] + 300, _NUTRITION_MARKS + 300),
        stats[_HUNGER][..., None] == _HUNGER_STATES,
        stats[_CONDITION][..., None] & _CONDITION_BITS > 0,
    )
    return np.concatenate(parts, -1, dtype=np.float32)


def levels_too_deep(observations: Arrays) -> np.ndarray:
    """Below the first level until experience level 7, and then below one more for each that is gained."""
    stats = np.moveaxis(observations["blstats"], -1, 0)
    return (stats[_DEPTH] - (stats[_LEVEL] - 5).clip(1)).clip(0)


def _shortfalls(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """How far below each mark they are, as a share of it. Danger rises steeply near zero."""
    return 2 * (1 - values[..., None] / marks).clip(0, 1)

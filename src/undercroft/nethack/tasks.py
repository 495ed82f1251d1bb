"""Katakomba's 38 tasks: one for each playable role, race and alignment.

The figures are from tables 2 and 4 of Kurenkov et al. (2023).
"""

from typing import NamedTuple

from undercroft.errors import unknown

MAX_STEPS = 1_000_000
NO_PROGRESS_STEPS = 1000


class Task(NamedTuple):
    name: str
    category: str
    mean_score: float
    """AutoAscend's mean score, by which scores are normalised."""
    steps: int
    download_gigabytes: float


_TABLE = (
    Task("arc-hum-neu", "base", 6636.44, 24_527_163, 1.3),
    Task("bar-hum-neu", "base", 17836.68, 26_266_771, 1.7),
    Task("cav-hum-neu", "base", 12113.87, 21_674_680, 1.3),
    Task("hea-hum-neu", "base", 4068.27, 14_473_997, 0.8),
    Task("kni-hum-law", "base", 14137.06, 22_287_283, 1.5),
    Task("mon-hum-neu", "base", 17456.05, 33_741_542, 2.1),
    Task("pri-hum-neu", "base", 7732.69, 18_376_473, 1.1),
    Task("ran-hum-neu", "base", 8067.99, 17_625_493, 1.0),
    Task("rog-hum-cha", "base", 4818.2, 14_284_927, 0.8),
    Task("sam-hum-law", "base", 11009.36, 22_422_537, 1.3),
    Task("tou-hum-neu", "base", 4211.47, 13_376_498, 0.8),
    Task("val-hum-neu", "base", 18624.77, 27_784_788, 1.8),
    Task("wiz-hum-neu", "base", 5323.48, 14_343_449, 0.8),
    Task("pri-elf-cha", "extended", 7109.35, 18_796_560, 1.1),
    Task("ran-elf-cha", "extended", 9014.18, 18_238_686, 1.1),
    Task("wiz-elf-cha", "extended", 5005.16, 15_277_820, 0.9),
    Task("arc-dwa-law", "extended", 5445.69, 25_100_788, 1.5),
    Task("cav-dwa-law", "extended", 11893.48, 22_871_890, 1.5),
    Task("val-dwa-law", "extended", 23473.61, 32_787_658, 2.5),
    Task("arc-gno-neu", "extended", 5316.57, 24_144_048, 1.4),
    Task("cav-gno-neu", "extended", 10083.06, 21_624_779, 1.4),
    Task("hea-gno-neu", "extended", 3783.93, 14_884_704, 0.9),
    Task("ran-gno-neu", "extended", 6965.04, 17_571_659, 1.1),
    Task("wiz-gno-neu", "extended", 4317.51, 14_193_637, 0.9),
    Task("bar-orc-cha", "extended", 17594.38, 27_826_356, 1.8),
    Task("ran-orc-cha", "extended", 7608.48, 18_127_448, 1.1),
    Task("rog-orc-cha", "extended", 4897.69, 16_674_806, 1.0),
    Task("wiz-orc-cha", "extended", 5016.74, 15_994_150, 1.0),
    Task("arc-hum-law", "complete", 5826.35, 23_422_383, 1.3),
    Task("cav-hum-law", "complete", 12462.82, 22_328_494, 1.3),
    Task("mon-hum-law", "complete", 16091.57, 30_782_317, 1.9),
    Task("pri-hum-law", "complete", 6847.99, 18_298_816, 1.1),
    Task("val-hum-law", "complete", 26103.03, 30_171_035, 2.1),
    Task("bar-hum-cha", "complete", 18228.11, 25_362_111, 1.6),
    Task("mon-hum-cha", "complete", 18353.3, 33_662_420, 2.1),
    Task("pri-hum-cha", "complete", 8262.56, 18_667_816, 1.1),
    Task("ran-hum-cha", "complete", 8378.5, 16_999_630, 1.0),
    Task("wiz-hum-cha", "complete", 5316.82, 14_635_591, 0.9),
)
TASKS = {task.name: task for task in _TABLE}

_GENDERS = ("mal", "fem", "any")


def task_name(character: str) -> str:
    """The task that a character such as `MON-HUM-NEU` or `mon-hum-neu-mal` belongs to."""
    name = character.strip().lower()
    stem, _, gender = name.rpartition("-")
    if gender in _GENDERS:
        name = stem
    if name not in TASKS:
        raise unknown("character", character, TASKS)
    return name

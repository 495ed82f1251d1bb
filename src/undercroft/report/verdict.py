"""The report's opening: who beats whom, and whether the evidence shows it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from undercroft.report.analysis import Analysis
from undercroft.report.caveats import fewest_seeds, protocols_differ, too_few_games
from undercroft.report.formats import even_decimals, listed
from undercroft.report.results import EVALUATION_SEEDS, Groups, title_of
from undercroft.runs.saved import is_shipped
from undercroft.stats import Estimate
from undercroft.stats.over_seeds import ABOVE_A_HALF

_MOST_NAMES = 5


def verdict(analysis: Analysis) -> list[str]:
    """The plain answer, and then the sentences that support and qualify it."""
    main = analysis.comparisons[0]
    if not main.tasks:
        return [f"{listed(main.aggregates)} share no task, so the evidence cannot show which is better."]
    where = main.tasks[0] if len(main.tasks) == 1 else f"{len(main.tasks)} tasks"
    contenders = _contenders(analysis.groups)
    if len(contenders) == 1:
        answer, *sentences = _alone(analysis)
    else:
        answer, *sentences = _Contest(analysis, contenders).sentences()
    return [f"On {where}, {answer}.", *sentences]


def best_own(analysis: Analysis) -> str:
    """The result that the opening speaks of."""
    if not analysis.comparisons[0].tasks:
        return next(iter(analysis.groups))
    return _Contest(analysis, _contenders(analysis.groups)).leader


def _alone(analysis: Analysis) -> list[str]:
    """One method, on one or more sets of games."""
    main = analysis.comparisons[0]
    claims = []
    for name, evaluations in analysis.groups.items():
        iqm = main.aggregates[name]["iqm"]
        value, low, high = map(even_decimals([iqm.value]), iqm)
        metric = title_of(main.metric, {name: evaluations}).lower()
        claims.append(f"{name} has an interquartile mean {metric} of {value} (95% interval {low} to {high})")
    sentences = [", and ".join(claims), "There is no other algorithm here to compare it with."]
    if any(fewest_seeds(evaluations, main.tasks) == 1 for evaluations in analysis.groups.values()):
        sentences.append("With 1 training seed, the interval is over games only.")
    return sentences


def _contenders(groups: Groups) -> Groups:
    """A method that played several sets of games is judged on the one that says the most, and never against itself."""
    by_games: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for name, (result, *_) in groups.items():
        seeds = (str(result.protocol.get(key)) for key in ("seeds", "eval_seed", "seen"))
        by_games[result.step_limit, *seeds].append(name)

    def worth(names: list[str]) -> tuple[int, ...]:
        result = groups[names[0]][0]
        is_fresh = not result.protocol.get("seen")
        is_whole = result.step_limit is None
        of_eval = result.protocol.get("seeds") == EVALUATION_SEEDS
        games = sum(len(evaluation.games) for name in names for evaluation in groups[name])
        return is_fresh, is_whole, of_eval, len(names), games

    chosen: list[str] = []
    for names in sorted(by_games.values(), key=worth, reverse=True):
        judged = {groups[name][0].method for name in chosen}
        chosen += [name for name in names if groups[name][0].method not in judged]
    return {name: evaluations for name, evaluations in groups.items() if name in chosen}


class _Contest:
    """It speaks of the user's best method, however far a baseline or a script is ahead."""

    def __init__(self, analysis: Analysis, groups: Groups) -> None:
        self._main = analysis.comparisons[0]
        self._groups = groups
        self._aside = [name for name in analysis.groups if name not in groups]
        self._lone = {name for name in groups if fewest_seeds(groups[name], self._main.tasks) == 1}
        scant = {name for name in groups if too_few_games(groups[name], self._main.tasks)}
        self._wins = {pair for pair in self._main.wins if not scant.intersection(pair)}
        self._metric = title_of(self._main.metric, groups).lower()
        self._limits = {evaluations[0].step_limit for evaluations in groups.values()}

        given = [name for name in groups if name not in self._main.baselines]
        trained = [n for n in given if groups[n][0].trained and not is_shipped(Path(groups[n][0].algorithm))]
        self._own = trained or given or list(groups)
        self.leader = max(self._own, key=lambda a: sum(self._chance(a, b).value for b in self._rivals(a)))

    def sentences(self) -> list[str]:
        leader = self.leader
        rivals = self._rivals(leader)
        undecided = [name for name in rivals if not {(leader, name), (name, leader)} & self._wins]
        sentences = self._standing(undecided)

        # A loss to the leader has been told. Other losses of the user's methods have not.
        losers = [name for name in self._own if name in undecided and self._winners_over(name)]
        sentences += [f"{self._loss(name)}." for name in losers[:_MOST_NAMES]]
        chance = self._chance(leader, rivals[0])
        sentences.append(
            f"A game of {leader} is better than one of {rivals[0]} {chance.value:.0%} of the time "
            f"(95% interval {chance.low:.0%} to {chance.high:.0%})."
        )
        if near := [name for name in undecided if self._chance(leader, name).low > ABOVE_A_HALF]:
            sentences.append(
                f"Its lead over {_some(near)} could be chance, given the numbers of runs, games and algorithms."
            )
        if self._lone:
            sentences.append(
                "With 1 training seed, the interval is over games only: training again could give another order."
            )
        if protocols_differ(self._groups):
            sentences.append("The protocols differ, so this is not a comparison of like with like.")
        if self._aside:
            sentences.append(f"This leaves aside the other games of the same methods: {_some(self._aside)}.")
        return sentences

    def _standing(self, undecided: Sequence[str]) -> list[str]:
        """The answer. If that is bad news, the good news follows in a sentence of its own."""
        leader = self.leader
        behind = [name for name in self._rivals(leader) if (leader, name) in self._wins]
        # One run's lead may be its seed's luck, so it is never called a win of the algorithm.
        outscored = [name for name in behind if self._lone & {leader, name}]
        beaten = [name for name in behind if name not in outscored]
        claims = [f"beats {_some(beaten)}"] if beaten else []
        if outscored:
            claims.append(f"outscores {_some(outscored)} in these runs,")
        successes = f"{', and '.join(claims)} in {self._metric}"
        good_news = [f"It {successes}."] if claims else []

        if self._winners_over(leader):
            return [self._loss(leader), *good_news]
        if ahead := [name for name in undecided if self._chance(name, leader).value > ABOVE_A_HALF]:
            answer = f"{leader} is behind {_some(ahead)} in {self._metric}"
            return [f"{answer}, though the evidence does not show that it is worse", *good_news]
        if not claims:
            return [
                f"the evidence does not show that {leader} beats {_some(undecided, 'or')} in {self._metric}"
            ]
        answer = f"{leader} {successes}"
        if undecided:
            answer += f", but the evidence does not show that it beats {_some(undecided, 'or')}"
        elif not outscored and len(self._limits) == 1:
            answer += ", and the evidence shows it"
        return [answer]

    def _loss(self, name: str) -> str:
        winners = self._winners_over(name)
        runs = " in these runs," if self._lone & {name, *winners} else ""
        return f"{name} loses to {_some(winners)}{runs} in {self._metric}"

    def _winners_over(self, name: str) -> list[str]:
        return [rival for rival in self._rivals(name) if (rival, name) in self._wins]

    def _rivals(self, name: str) -> list[str]:
        """The strongest first."""
        others = [other for other in self._groups if other != name]
        return sorted(others, key=lambda other: self._chance(name, other).value)

    def _chance(self, name: str, rival: str) -> Estimate:
        return self._main.improvement[name, rival]


def _some(names: Sequence[str], word: str = "and") -> str:
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} others"]
    return listed(names, word)

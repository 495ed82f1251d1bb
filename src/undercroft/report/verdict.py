"""The report's opening: who beats whom, and whether the evidence shows it."""

from undercroft.report.analysis import Analysis
from undercroft.report.caveats import fewest_seeds, listed, protocols_differ, too_few_games
from undercroft.report.metrics import TITLES
from undercroft.report.table_formats import even_decimals
from undercroft.stats import Estimate
from undercroft.stats.wins import ABOVE_A_HALF


def verdict(analysis: Analysis) -> list[str]:
    """The plain answer, and then the sentences that support and qualify it."""
    main = analysis.comparisons[0]
    names, metric = list(main.aggregates), TITLES[main.metric].lower()
    if not main.tasks:
        return [f"{listed(names)} share no task, so the evidence cannot show which is better."]
    where = main.tasks[0] if len(main.tasks) == 1 else f"{len(main.tasks)} tasks"
    lone = [name for name in names if fewest_seeds(analysis.groups[name], main.tasks) == 1]
    if len(names) == 1:
        iqm = main.aggregates[names[0]]["iqm"]
        value, low, high = map(even_decimals([iqm.value]), iqm)
        return [
            f"On {where}, {names[0]} has an interquartile mean {metric} of {value} "
            f"(95% interval {low} to {high}).",
            "There is no other algorithm here to compare it with.",
            *["With 1 training seed, the interval is over games only."] * len(lone),
        ]

    # It speaks of the user's best, however far a baseline is ahead.
    own = [name for name in names if name not in main.baselines]
    leader = max(own or names, key=lambda a: sum(main.improvement[a, b].value for b in names if b != a))
    chances = {name: main.improvement[leader, name] for name in names if name != leader}
    rivals = sorted(chances, key=lambda name: chances[name].value)
    scant = {name for name in names if too_few_games(analysis.groups[name], main.tasks)}
    behind = [name for name in rivals if (leader, name) in main.wins and not scant & {leader, name}]
    # One run's lead may be its seed's luck, so it is never called a win of the algorithm.
    outscored = [name for name in behind if leader in lone or name in lone]
    beaten = [name for name in behind if name not in outscored]
    ahead = [name for name in rivals if name not in own and (name, leader) in main.wins]
    ahead = [name for name in ahead if not scant & {leader, name}]
    undecided = [name for name in rivals if name not in (*behind, *ahead)]

    claims = [f"beats {listed(beaten)}"] if beaten else []
    claims += [f"outscores {listed(outscored)} in these runs"] if outscored else []
    claims += [f"trails {listed(ahead)}"] if ahead else []
    if not claims:
        answer = f"the evidence does not show that {leader} beats {listed(undecided, 'or')} in {metric}"
    else:
        answer = f"{leader} {', and '.join(claims)}{',' * bool(outscored)} in {metric}"
        if undecided:
            answer += f", but the evidence does not show that it beats {listed(undecided, 'or')}"
        elif not (outscored or ahead):
            answer += ", and the evidence shows it"

    closest = rivals[0]
    sentences = [
        f"On {where}, {answer}.",
        f"A game of {leader} is better than one of {closest} {_chance(chances[closest])}.",
    ]
    if near := [name for name in undecided if chances[name].low > ABOVE_A_HALF]:
        sentences.append(
            f"Its lead over {listed(near)} could be chance, given the numbers of runs, games and algorithms."
        )
    if lone:
        sentences.append(
            "With 1 training seed, the interval is over games only: training again could give another order."
        )
    if protocols_differ(analysis.groups):
        sentences.append("The protocols differ, so this is not a comparison of like with like.")
    return sentences


def _chance(estimate: Estimate) -> str:
    return f"{estimate.value:.0%} of the time (95% interval {estimate.low:.0%} to {estimate.high:.0%})"

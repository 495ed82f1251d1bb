"""The tables of causes and of the rates of behaviour."""

from collections import Counter
from collections.abc import Callable

from undercroft.data.causes import count_parts
from undercroft.game import Outcomes
from undercroft.report.failures import IDLE, RATE_TIME, Failures
from undercroft.report.table_formats import Table, even_decimals
from undercroft.report.teacher_rates import COUNTED_GAMES, WATCHED_GAMES, WATCHED_STEPS

_MOST_CAUSES = 12


def causes_table(failures: Failures) -> Table:
    shares = {}
    records = []
    for name, causes in failures.causes.items():
        games = sum(causes.values())
        shares[name] = {part: count / games for part, count in count_parts(failures.game, causes).items()}
        records += [{"player": name, "cause": c, "games": n, "share": n / games} for c, n in causes.items()]
    overall: Counter[str] = Counter()
    for by_part in shares.values():
        overall.update(by_part)
    shown = [part for part, _ in overall.most_common(_MOST_CAUSES)]
    caption = "The share of games by cause."
    if any(sum(by_part.values()) > 1 + 1e-9 for by_part in shares.values()):
        caption += " A game counts under each part of its cause, so a column can pass 100%."
    if len(overall) > len(shown):
        caption += f" These are the commonest of {len(overall):,}, and the CSV has every cause."
    rows = [[part, *(f"{by_part.get(part, 0):.1%}" for by_part in shares.values())] for part in shown]
    return Table("causes", caption, ["Cause", *shares], rows, records)


def rates_table(failures: Failures, teachers_sampled: bool) -> Table:
    clock = Outcomes.of(failures.game).clock if failures.game else None
    rates = failures.rates
    rows = []
    write: Callable[[float], str]
    for behaviour in dict.fromkeys(name for by_behaviour in rates.values() for name in by_behaviour):
        values = [by_behaviour.get(behaviour) for by_behaviour in rates.values()]
        if behaviour == IDLE:
            title = "keys that take no time"
            write = "{:.1%}".format
        else:
            title = f"{behaviour}, per {RATE_TIME:,} {clock}"
            write = even_decimals([value for value in values if value], figures=2)
        rows.append([title, *("" if value is None else write(value) for value in values)])
    caption = "How often each command was given, whether or not it worked, "
    caption += "and the share of keys that left the game's clock as it was."
    if teachers_sampled:
        caption += (
            f" A teacher's commands are counted in up to {COUNTED_GAMES} of its games, and its share "
            f"in the first {WATCHED_STEPS:,} steps of up to {WATCHED_GAMES}."
        )
    records = [
        {"player": name, "behaviour": behaviour, "rate": rate}
        for name, by_behaviour in rates.items()
        for behaviour, rate in by_behaviour.items()
    ]
    return Table("behaviour_rates", caption, ["Behaviour", *rates], rows, records)

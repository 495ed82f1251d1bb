"""Which results the figures show, and under what labels. The tables have every result, under its own name."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from undercroft.report.analysis import Analysis, Comparison
from undercroft.report.caveats import listed
from undercroft.report.naming import method_of
from undercroft.report.verdict import best_own
from undercroft.system.fonts import further_fonts

MOST_DRAWN = 20

Value = TypeVar("Value")


class FigureView:
    """An analysis as it can be drawn: with few enough algorithms to tell apart, in characters that some font has."""

    def __init__(self, analysis: Analysis) -> None:
        main = analysis.comparisons[0]
        leader = best_own(analysis)
        ranked = sorted(
            analysis.groups, key=lambda name: (name != leader, -main.aggregates[name]["iqm"].value)
        )
        self._left_out = set(ranked[MOST_DRAWN:])
        drawn_methods = set(map(method_of, ranked[:MOST_DRAWN]))
        if self._left_out:
            self._left_out |= {name for name in analysis.curve_groups if method_of(name) not in drawn_methods}
        names = [*analysis.groups, *analysis.curve_groups, *analysis.teachers]
        names = [name for name in names if name not in self._left_out]
        self.fonts, missing = further_fonts("".join(names))
        self._stand_ins: dict[str, str] = {}
        self._labels = {name: self._label(name, missing) for name in names}
        self.leader = self._labels[leader]
        self.analysis = self._relabelled(analysis)

        self.notes = []
        if self._left_out:
            self.notes.append(
                f"The figures show {MOST_DRAWN} of the {len(ranked)} algorithms: {leader}, and the others "
                "with the highest IQM. The tables have them all."
            )
        if self._stand_ins:
            key = listed(f"{number} stands for {text}" for text, number in self._stand_ins.items())
            self.notes.append(
                f"In the figures, {key}, as no installed font has those characters. "
                "Install one, such as Noto Sans CJK, or use --rename."
            )

    def _label(self, name: str, missing: Collection[str]) -> str:
        """A number stands for each stretch of characters that would be drawn as boxes."""
        label = ""
        for is_missing, characters in itertools.groupby(name, key=lambda character: character in missing):
            text = "".join(characters)
            label += self._stand_ins.setdefault(text, f"#{len(self._stand_ins) + 1}") if is_missing else text
        return label

    def _drawn(self, by_name: Mapping[str, Value]) -> dict[str, Value]:
        return {self._labels[name]: value for name, value in by_name.items() if name in self._labels}

    def _relabelled(self, analysis: Analysis) -> Analysis:
        behaviour = analysis.behaviour
        curves = {metric: self._drawn(by_name) for metric, by_name in analysis.curves.items()}
        rare_actions = {action: self._drawn(by_name) for action, by_name in behaviour.rare_actions.items()}
        run_curves = {
            (self._labels[name], seed): curve
            for (name, seed), curve in analysis.variation.curves.items()
            if name in self._labels
        }
        return replace(
            analysis,
            groups=self._drawn(analysis.groups),
            curve_groups=self._drawn(analysis.curve_groups),
            comparisons=list(map(self._relabelled_comparison, analysis.comparisons)),
            curves={metric: by_name for metric, by_name in curves.items() if by_name},
            ends=self._drawn(analysis.ends),
            failures=replace(analysis.failures, survival=self._drawn(analysis.failures.survival)),
            behaviour=replace(
                behaviour, milestones=self._drawn(behaviour.milestones), rare_actions=rare_actions
            ),
            variation=replace(analysis.variation, curves=run_curves),
        )

    def _relabelled_comparison(self, comparison: Comparison) -> Comparison:
        labels = self._labels
        return replace(
            comparison,
            aggregates=self._drawn(comparison.aggregates),
            profiles=self._drawn(comparison.profiles),
            teacher_aggregates=self._drawn(comparison.teacher_aggregates),
            teacher_profiles=self._drawn(comparison.teacher_profiles),
            improvement={
                (labels[a], labels[b]): chance
                for (a, b), chance in comparison.improvement.items()
                if a in labels and b in labels
            },
        )

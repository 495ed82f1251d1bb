"""The names and the order that the user asked for."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from undercroft.errors import require, unknown

Value = TypeVar("Value")
Renames = Mapping[str, str] | Sequence[str]


class Naming:
    """A name stands for itself, and for itself with brackets after it: `cql` for `cql (alpha 0.1)`."""

    def __init__(self, names: Collection[str], rename: Renames, order: Sequence[str]) -> None:
        self._names = names
        if isinstance(rename, Mapping):
            pairs = list(rename.items())
        else:
            pairs = [self._split(text) for text in ([rename] if isinstance(rename, str) else rename)]
        self._new: dict[str, str] = {}
        for old, new in pairs:
            if not any(_stands_for(old, name) for name in names):
                raise unknown("algorithm", old, names)
            require(bool(new.strip()), f"The new name of {old} is empty.")
            require(self._new.setdefault(old, new) == new, f"{old} is given two new names. Choose one.")
        renamed = self._renamed({name: name for name in names})
        self._order = [order] if isinstance(order, str) else list(order)
        for wanted in self._order:
            if not any(_stands_for(wanted, name) for name in (*renamed, *names)):
                raise unknown("algorithm", wanted, renamed)

    def apply(self, by_name: Mapping[str, Value]) -> dict[str, Value]:
        return self._renamed({name: by_name[name] for name in sorted(by_name, key=self._place)})

    def _renamed(self, by_name: Mapping[str, Value]) -> dict[str, Value]:
        old_names: dict[str, str] = {}
        for name in by_name:
            new = self._new_name(name)
            require(
                old_names.setdefault(new, name) == name,
                f"{old_names[new]} and {name} would both be named {new}. Unlike results are never pooled.",
            )
        return {new: by_name[old] for new, old in old_names.items()}

    def _new_name(self, name: str) -> str:
        if matches := [old for old in self._new if _stands_for(old, name)]:
            old = max(matches, key=len)
            return self._new[old] + name.removeprefix(old)
        # A learning curve's name can have another protocol than its result's name has.
        method = method_of(name)
        results = [known for known in self._names if method_of(known) == method]
        if len(results) == 1 and results[0] in self._new:
            return self._new[results[0]] + name.removeprefix(method)
        return name

    def _place(self, name: str) -> int:
        new = self._new_name(name)
        for fits in (lambda wanted: wanted == new, lambda w: _stands_for(w, new) or _stands_for(w, name)):
            if wanted := next(filter(fits, self._order), None):
                return self._order.index(wanted)
        return len(self._order)

    def _split(self, text: str) -> tuple[str, str]:
        """Either name may have an = of its own."""
        splits = [(text[:at].strip(), text[at + 1 :].strip()) for at, sign in enumerate(text) if sign == "="]
        require(bool(splits), f"--rename takes OLD=NEW, not {text!r}.")
        known = [pair for pair in splits if any(_stands_for(pair[0], name) for name in self._names)]
        return known[-1] if known else splits[0]


def method_of(name: str) -> str:
    """A name without its protocol."""
    return name.partition(" [")[0]


def _stands_for(short: str, name: str) -> bool:
    return name == short or name.startswith((f"{short} (", f"{short} ["))

"""Finds the fields of a payload that its records have no place for.

Decoders drop such a field without a word, and a dataclass cannot tell them not to. So an annotation
is reduced to the shape of its records, which is then laid over the payload as plain data.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol


class Unknown(NamedTuple):
    name: object
    holder: Any
    record: object
    # The names and indexes that lead to the holder.
    steps: tuple[Any, ...] = ()
    # A validator sees the data first, and may have a use for the field.
    doubtful: bool = False

    @property
    def path(self) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.steps)

    def is_gone_from(self, plain: Any) -> bool:
        """Whether its holder is still in its place, but without it."""
        try:
            for step in self.steps:
                plain = plain[step]
        except (LookupError, TypeError):
            return False
        return isinstance(plain, dict) and self.name not in plain


class Shape(Protocol):
    """Where there is no record to look into, there is no shape: None stands for it."""

    def fits(self, plain: Any) -> bool:
        """Whether a union might choose this member."""

    def unknown_in(self, plain: Any) -> list[Unknown]: ...


@dataclass(eq=False, slots=True)
class Record:
    names: set[str] = field(default_factory=set)
    inner: dict[str, Shape] = field(default_factory=dict)
    takes_others: bool = False
    others: Shape | None = None
    # For each required field, the names that it goes by.
    required: list[set[str]] = field(default_factory=list)
    tags: dict[str, Sequence[object]] = field(default_factory=dict)

    def add(self, name: str, shape: Shape | None = None) -> None:
        self.names.add(name)
        if shape:
            self.inner[name] = shape

    def fits(self, plain: Any) -> bool:
        return (
            isinstance(plain, dict)
            and not any(names.isdisjoint(plain) for names in self.required)
            and all(plain[name] in tags for name, tags in self.tags.items() if name in plain)
        )

    def unknown_in(self, plain: Any) -> list[Unknown]:
        found: list[Unknown] = []
        if not isinstance(plain, dict):
            return found
        if not self.names.issuperset(plain):
            for name in (name for name in plain if name not in self.names):
                if self.others:
                    found += _under(str(name), self.others.unknown_in(plain[name]))
                elif not self.takes_others:
                    found.append(Unknown(name, plain, self))
        for name, shape in self.inner.items():
            if inside := shape.unknown_in(plain.get(name)):
                found += _under(str(name), inside)
        return found


@dataclass(eq=False, slots=True)
class Array:
    first: list[Shape | None] = field(default_factory=list)
    rest: Shape | None = None
    # It is a record that is written as an array, so more items are more fields.
    closed: bool = False

    def fits(self, plain: Any) -> bool:
        return isinstance(plain, list)

    def unknown_in(self, plain: Any) -> list[Unknown]:
        found: list[Unknown] = []
        if not isinstance(plain, list):
            return found
        first, rest, count = self.first, self.rest, len(self.first)
        for index, item in enumerate(plain):
            if (shape := first[index] if index < count else rest) and (
                inside := shape.unknown_in(item)
            ):
                found += _under(index, inside)
        if self.closed and len(plain) > count:
            found.append(Unknown(count, plain, self))
        return found


@dataclass(eq=False, slots=True)
class Either:
    members: list[Shape]

    def fits(self, plain: Any) -> bool:
        return any(member.fits(plain) for member in self.members)

    def unknown_in(self, plain: Any) -> list[Unknown]:
        fitting = (member.unknown_in(plain) for member in self.members if member.fits(plain))
        return min(fitting, key=len, default=[])


@dataclass(eq=False, slots=True)
class Validated:
    """The app's own code may reshape the data before `shape` applies."""

    shape: Shape
    # Gives what that code makes of the data, or None if there is no telling.
    reshape: Callable[[Any], Any] | None = None

    def fits(self, plain: Any) -> bool:
        return True

    def unknown_in(self, plain: Any) -> list[Unknown]:
        found = self.shape.unknown_in(plain)
        if found and self.reshape and self.shape.fits(reshaped := self.reshape(plain)):
            # What the app itself takes out is not lost by accident.
            found = [each for each in found if not each.is_gone_from(reshaped)]
        return [each._replace(doubtful=True) for each in found]


@dataclass(eq=False, slots=True)
class Reference:
    """Is filled in after it is made, so that a shape can contain itself."""

    shape: Shape | None = None

    def fits(self, plain: Any) -> bool:
        return self.shape is not None and self.shape.fits(plain)

    def unknown_in(self, plain: Any) -> list[Unknown]:
        return self.shape.unknown_in(plain) if self.shape else []


def array_of(first: list[Shape | None], rest: Shape | None = None) -> Shape | None:
    return Array(first, rest) if rest or any(first) else None


def mapping_of(values: Shape | None) -> Shape | None:
    return Record(others=values) if values else None


def one_of(shapes: Sequence[Shape | None]) -> Shape | None:
    members = [shape for shape in shapes if shape]
    return Either(members) if len(members) > 1 else next(iter(members), None)


def _under(step: str | int, found: list[Unknown]) -> list[Unknown]:
    return [each._replace(steps=(step, *each.steps)) for each in found]

"""Shortens labels so that those that differ still look different."""

from collections import defaultdict
from collections.abc import Collection
from itertools import zip_longest

_WIDTH = 22
_LEAD = 6
_TRIES = 3


def tell_apart(labels: Collection[str]) -> dict[str, str]:
    """Each label with its short form: its two ends or, where those agree, the part that differs."""
    shown = {label: _ends_of(label) for label in labels}
    for _ in range(_TRIES):
        for group in _alike(shown):
            columns = enumerate(zip_longest(*group))
            shared = next(place for place, letters in columns if len(set(letters)) > 1)
            shown |= {label: _around(label, shared) for label in group}
    for group in _alike(shown):
        shown |= {label: f"{shown[label][:-3]}…#{n}" for n, label in enumerate(sorted(group), 1)}
    return shown


def _alike(shown: dict[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for label, text in shown.items():
        groups[text].append(label)
    return [group for group in groups.values() if len(group) > 1]


def _ends_of(label: str) -> str:
    half = _WIDTH // 2
    return label if len(label) <= _WIDTH else f"{label[: half - 1]}…{label[-half:]}"


def _around(label: str, place: int) -> str:
    start = max(_LEAD, place - _LEAD)
    end = start + _WIDTH - _LEAD - 2
    return f"{label[:_LEAD]}…{label[start:end]}{'…' if end < len(label) else ''}"

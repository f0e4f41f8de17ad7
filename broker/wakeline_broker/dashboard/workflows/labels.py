"""Shortens labels so that those that differ still look different."""

from collections import defaultdict
from collections.abc import Collection
from itertools import zip_longest

_WIDTH = 22
_LEAD = 6
_TRIES = 3


def tell_apart(labels: Collection[str]) -> dict[str, str]:
    """Each label with its short form: its two ends or, if others begin alike, what differs."""
    long = [label for label in labels if len(label) > _WIDTH]
    shown = {label: f"{label[:10]}…{label[11 - _WIDTH :]}" for label in long}
    groups = _alike({label: label[:_LEAD] for label in long})
    for _ in range(_TRIES):
        for group in groups:
            columns = enumerate(zip_longest(*group))
            shared = next(place for place, letters in columns if len(set(letters)) > 1)
            shown |= {label: _around(label, shared) for label in group}
        groups = _alike(shown)
    for group in groups:
        shown |= {label: f"{shown[label][:-4]}…#{n}" for n, label in enumerate(sorted(group), 1)}
    return {label: shown.get(label, label) for label in labels}


def _alike(shown: dict[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for label, text in shown.items():
        groups[text].append(label)
    return [group for group in groups.values() if len(group) > 1]


def _around(label: str, place: int) -> str:
    """Its first letters, and then from the start of the word that has this place."""
    start = place
    while start > place - _LEAD and label[start - 1].isalnum():
        start -= 1
    start = min(start, len(label) - (_WIDTH - _LEAD - 1))
    text = f"{label[:_LEAD]}…{label[start:]}" if start > _LEAD else label
    return text if len(text) <= _WIDTH else f"{text[: _WIDTH - 1]}…"

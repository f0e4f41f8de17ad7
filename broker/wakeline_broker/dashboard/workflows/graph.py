"""Places steps in columns, each to the right of all its parents."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from wakeline_broker.contract import Job
from wakeline_broker.dashboard.workflows.labels import tell_apart

_WIDTH, _HEIGHT = 170, 44
_COLUMN, _ROW = 205, 56


class Graph(NamedTuple):
    nodes: list[tuple[Job, str, int, int]]
    """Each step with its short label and its place."""
    edges: list[str]
    """SVG paths."""
    width: int
    height: int

    @property
    def fits(self) -> bool:
        """On a laptop's screen."""
        return self.width <= 5 * _COLUMN and self.height <= 12 * _ROW


def lay_out(steps: Sequence[Job], edges: Sequence[tuple[int, int]]) -> Graph:
    """Within a column, the steps keep their order."""
    parents = defaultdict(list)
    for parent, child in edges:
        parents[child].append(parent)
    columns: dict[int, int] = {}
    for step in sorted(steps, key=lambda step: step.seq):  # Parents come first.
        columns[step.seq] = max((columns.get(seq, 0) + 1 for seq in parents[step.seq]), default=0)

    sizes, filled = Counter(columns.values()), Counter[int]()
    tallest = max(sizes.values(), default=0)
    places = {}
    for seq, column in ((step.seq, columns[step.seq]) for step in steps):
        margin = max(0, min(tallest, 8) - sizes[column]) * _ROW // 2  # Centred on the first screen.
        places[seq] = (1 + column * _COLUMN, 1 + margin + filled[column] * _ROW)
        filled[column] += 1
    labels = tell_apart(set(map(_label, steps)))
    return Graph(
        [(step, labels[_label(step)], *places[step.seq]) for step in steps],
        [_curve(places[parent], places[child]) for parent, child in edges],
        max(columns.values(), default=0) * _COLUMN + _WIDTH + 2,
        tallest * _ROW,
    )


def _label(step: Job) -> str:
    return (step.origin and step.origin.step) or step.name


def _curve(parent: tuple[int, int], child: tuple[int, int]) -> str:
    x1, y1, x2, y2 = parent[0] + _WIDTH, parent[1] + _HEIGHT // 2, child[0], child[1] + _HEIGHT // 2
    middle = (x1 + x2) // 2
    return f"M{x1} {y1}C{middle} {y1} {middle} {y2} {x2} {y2}"

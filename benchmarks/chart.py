"""Draws the rows that have a peer as an SVG, which follows the reader's light or dark theme."""

import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from statistics import median

import cyclopts
import msgspec

from benchmarks.report import number
from benchmarks.results import Results
from benchmarks.rows import QUICK

WIDTH, MARGIN, LINE = 760, 16, 22
BARS_LEFT, LONGEST_BAR = 290, 390

# It has its own background, since a page's theme may differ from the system's.
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .page { fill: #fff } .ours { fill: #0969da } .peer { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #6e7681 }
}
"""

Panels = dict[str, dict[str, float]]


def main(figures: Path, svg: Path, /) -> None:
    """Draw the chart.

    Parameters
    ----------
    figures
        A file that the benchmark saved with --json.
    svg
        The file to write.
    """
    try:
        panels = _panels(msgspec.json.decode(figures.read_bytes(), type=Results))
        if not panels:
            sys.exit(f"{figures} has no row with a peer; measure one of {', '.join(QUICK)}")
        svg.write_text(_draw(panels), encoding="utf-8")
    except OSError as error:
        sys.exit(str(error))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        sys.exit(f"{figures} was not saved by the benchmark's --json: {error}")


def _panels(results: Results) -> Panels:
    """Each system's median by measure, with Wakeline's first. The defaults lead."""
    panels: Panels = {}
    for row in sorted(results.rows, key=lambda row: row.name != "defaults"):
        if row.name in QUICK and row.against and row.ratio is not None:
            better = "more" if row.at_least else "less"
            panel = panels.setdefault(f"{row.title}, {row.unit} ({better} is better)", {})
            panel |= {row.system: median(row.runs), row.against: median(row.against_runs)}
    return panels


def _draw(panels: Panels) -> str:
    shapes: list[str] = []
    top = MARGIN
    for title, bars in panels.items():
        shapes += _panel(title, bars, top)
        top += LINE * (len(bars) + 1) + MARGIN
    return "\n".join(
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top}" role="img">',
            "<title>Wakeline and its peers. Each measure has a scale of its own.</title>",
            f"<style>{STYLE}</style>",
            f'<rect class="page" width="{WIDTH}" height="{top}" rx="6"/>',
            *shapes,
            "</svg>\n",
        )
    )


def _panel(title: str, bars: dict[str, float], top: int) -> Iterator[str]:
    yield f'<text class="title" x="{MARGIN}" y="{top + 13}">{escape(title)}</text>'
    for index, (system, value) in enumerate(bars.items()):
        y = top + LINE * (index + 1)
        length = round(value / max(bars.values()) * LONGEST_BAR)
        kind = "peer" if index else "ours"
        yield f'<text x="{MARGIN}" y="{y + 13}">{escape(system)}</text>'
        yield f'<rect class="{kind}" x="{BARS_LEFT}" y="{y}" width="{length}" height="16" rx="2"/>'
        yield f'<text x="{BARS_LEFT + length + 6}" y="{y + 13}">{number(value)}</text>'


if __name__ == "__main__":
    cyclopts.run(main)

"""Runs the trials that the chosen rows need, and prints the tables."""

import dataclasses
import sys
import time
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import cyclopts
import msgspec
import uvloop
from cyclopts import Parameter

from benchmarks import report, rows, server
from benchmarks.driver import Missing
from benchmarks.drivers.wakeline import WakelineDriver
from benchmarks.results import Results, Runs, judge
from benchmarks.sizes import Count, Sizes
from benchmarks.trial import Row, Trial

FULL = Sizes()


def main(
    *names: str,
    sizes: Sizes = FULL,
    runs: Count | None = None,
    quick: Annotated[bool, Parameter(negative=())] = False,
    peers: bool = True,
    on_sqlite: Annotated[bool, Parameter(negative=())] = False,
    postgres: str | None = None,
    json: Path | None = None,
) -> None:
    """Measure Wakeline and its peers on one PostgreSQL server.

    Parameters
    ----------
    names
        The rows to measure, or `all`. By default, all but the longest. See
        benchmarks/rows/__init__.py.
    runs
        Runs of each short trial: 3, or 1 with --quick. The long ones run once.
    quick
        Only the rows that have a peer, with half the jobs.
    peers
        Whether to measure the peers.
    on_sqlite
        Put Wakeline on SQLite in fairness, fan-in and requeue.
    postgres
        A superuser's URL for a server to use in place of a throwaway one.
    json
        A file to save the figures in, for `python -m benchmarks.chart`.
    """
    if quick:
        names, sizes = names or rows.QUICK, dataclasses.replace(sizes, jobs=sizes.jobs // 2)
    if json and not json.parent.is_dir():
        sys.exit(f"--json is {json}, but there is no folder {json.parent}; create it first")
    try:
        table = rows.select(names, sizes, on_sqlite)
    except LookupError as error:
        sys.exit(str(error))
    trials, versions = _runnable((row for group in table.values() for row in group), peers)
    with server.running(postgres) as server_url:
        setting = f"{server.describe(server_url)} {', '.join(versions)}."
        print(setting, flush=True)
        figures, failed = _run(trials, runs or (1 if quick else 3), server_url)
    judged = [judge(name, row, figures) for name, group in table.items() for row in group]
    results = Results(setting, judged, figures)
    print(f"\n{report.details(results)}\n\n{report.targets(results)}")
    if json:
        json.write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    if failed:
        sys.exit(f"These trials failed: {'; '.join(failed)}")


def _runnable(table: Iterable[Row], peers: bool) -> tuple[list[Trial[Any]], list[str]]:
    """Returns each trial that can run, once, and the versions of their systems."""
    wanted = {trial.title: trial for row in table for trial in (row.trial, row.against) if trial}
    trials, versions = [], []
    for trial in wanted.values():
        if peers or isinstance(trial.driver, WakelineDriver):
            try:
                versions.append(trial.driver.version())
            except Missing as remedy:
                print(f"Skipping {trial.driver.label}: {remedy}.")
            else:
                trials.append(trial)
    return trials, list(dict.fromkeys(versions))


def _run(trials: list[Trial[Any]], runs: int, server_url: str) -> tuple[dict[str, Runs], list[str]]:
    """Returns the figures, and the titles of the trials that failed."""
    figures: dict[str, Runs] = {}
    failed = []
    # The systems take turns, so that a drift in the machine's speed falls on all of them.
    repeated = [trial for trial in trials if trial.repeats] * runs
    for trial in repeated + [trial for trial in trials if not trial.repeats]:
        started = time.monotonic()
        try:
            run = uvloop.run(trial.run(server_url))
        except Exception:
            print(f"{trial.title} failed:\n{traceback.format_exc()}", file=sys.stderr)
            failed.append(trial.title)
            continue
        for figure, value in run.items():
            figures.setdefault(trial.title, {}).setdefault(figure, []).append(value)
        said = "; ".join(f"{figure} {report.number(value)}" for figure, value in run.items())
        print(f"[{time.monotonic() - started:3.0f} s] {trial.title}: {said}", file=sys.stderr)
    return figures, failed


if __name__ == "__main__":
    cyclopts.run(main)

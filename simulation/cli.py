"""`make simulate`."""

import argparse
import gc
import math
import os
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from multiprocessing import get_context

from simulation.defects import DEFECTS
from simulation.narration import MOVES, SITUATIONS
from simulation.run import Result, run
from simulation.world import FAULTS

_TRACE_LINES = 25
_MOST_FAILURES = 5
_CHUNK = 5


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m simulation")
    parser.add_argument("--seeds", type=int, default=200, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first of those seeds")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one run's whole trace")
    parser.add_argument("--defect", choices=DEFECTS, metavar="NAME", help="plant this bug first")
    parser.add_argument("--defects", action="store_true", help="show that each bug is caught")
    args = parser.parse_args(argv)
    if args.replay is not None:
        result = _run(args.defect, None, args.replay)
        print(*result.trace, result.failure or "every guarantee held", sep="\n")
        return bool(result.failure)
    if args.seeds < 1:
        parser.error(f"--seeds is {args.seeds}; it must be 1 or more")
    seeds = range(args.first, args.first + args.seeds)
    return _hunt_each(seeds) if args.defects else _run_many(seeds, args.defect)


def _run(defect: str | None, lines: int | None, seed: int) -> Result:
    with DEFECTS[defect]() if defect else nullcontext():
        result = run(seed)
    return result._replace(trace=result.trace[-lines:]) if lines else result


def _run_many(seeds: range, defect: str | None) -> int:
    started = time.monotonic()
    runs: Counter[str] = Counter()
    done, failures, simulated = 0, 0, 0.0
    processes = min(os.cpu_count() or 1, math.ceil(len(seeds) / _CHUNK))
    with get_context("spawn").Pool(processes, initializer=gc.freeze) as pool:
        for result in pool.imap(partial(_run, defect, _TRACE_LINES), seeds, chunksize=_CHUNK):
            done, simulated = done + 1, simulated + result.seconds
            runs.update(name for name, times in result.reached.items() if times)
            if result.failure:
                _print_failure(result, defect)
                if (failures := failures + 1) == _MOST_FAILURES:
                    break
            if done % 1000 == 0:
                print(f"{done:,} seeds", file=sys.stderr)
    for title, names in (("Faults", FAULTS), ("Transitions", MOVES), ("Situations", SITUATIONS)):
        print(f"{title}, and how many runs reached each")
        print(*(f"{runs[name]:>9,}  {name}" for name in names), sep="\n", end="\n\n")
    took = f"{simulated / 3600:,.1f} simulated hours in {time.monotonic() - started:,.0f} s"
    print(f"{done:,} seeds, {failures} failed; {took}")
    return bool(failures)


def _hunt_each(seeds: range) -> int:
    missed = 0
    with get_context("spawn").Pool(initializer=gc.freeze) as pool:
        for defect, found in zip(DEFECTS, pool.imap(partial(_hunt, seeds), DEFECTS), strict=True):
            print(f"{defect}: {found or 'NOT CAUGHT'}", flush=True)
            missed += not found
    return bool(missed)


def _hunt(seeds: range, defect: str) -> str | None:
    """The first run that fails with the defect and passes without it."""
    for seed in seeds:
        if (failure := _run(defect, None, seed).failure) and not run(seed).failure:
            return f"seed {seed}, {failure.strip().splitlines()[-1]}"
    return None


def _print_failure(result: Result, defect: str | None) -> None:
    replay = f"--replay {result.seed}" + (f" --defect {defect}" if defect else "")
    print(f"Seed {result.seed} failed. For the whole trace: make simulate ARGS='{replay}'")
    print(*result.trace, result.failure, sep="\n", end="\n\n", flush=True)

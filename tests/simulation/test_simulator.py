import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def python(*args, hash_seed="0"):
    return subprocess.run(
        [sys.executable, *args],
        cwd=ROOT,
        env=os.environ | {"PYTHONHASHSEED": hash_seed},
        capture_output=True,
        text=True,
    )


def traces(seeds, hash_seed):
    script = f"""

from simulation.cli import main
for seed in {seeds}:
    assert not main(["--replay", str(seed)])
"""
    done = python("-c", script, hash_seed=hash_seed)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return dict(zip(seeds, done.stdout.split("every guarantee held\n")[:-1], strict=True))


@pytest.mark.drill
def test_a_seed_gives_the_same_run_in_any_process_and_after_any_other():
    forwards = traces([0, 1, 2], hash_seed="1")
    assert "(succeeded)" in "".join(forwards.values())
    assert traces([2, 1, 0], hash_seed="2") == forwards


@pytest.mark.drill
def test_a_failure_prints_its_seed_and_a_short_trace_and_replays_exactly():
    found = python("-m", "simulation", "--seeds", "5", "--defect", "snooze_spends_an_attempt")
    assert found.returncode == 1, found.stderr
    heading, *ending = found.stdout.split("\n\n")[0].splitlines()
    assert "has spent" in ending[-1]
    assert 2 < len(ending) < 30

    replay = heading.partition("ARGS=")[2].strip("'").split()
    replayed = python("-m", "simulation", *replay, hash_seed="7")
    assert replayed.returncode == 1
    assert replayed.stdout.splitlines()[-len(ending) :] == ending

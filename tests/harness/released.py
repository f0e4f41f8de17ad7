"""Runs the last release, as this repository's history has it, on today's dependencies."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMIT = "fd38a89"
ROOT = Path(__file__).parents[2]
PACKAGES = ("broker", "stores", "worker_sdk/python")


def unpack(folder):
    archive = subprocess.run(
        ["git", "archive", COMMIT, *PACKAGES, "examples/custom_store"],
        cwd=ROOT,
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(
            f"the released commit {COMMIT} is not in this clone's history; "
            "in a shallow clone, run `git fetch --unshallow`"
        )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


class Released:
    """Starts processes as `Processes` does, but they import the release."""

    def __init__(self, processes, folder):
        self._processes = processes
        self.folder = folder

    def python(self, *arguments, env=None, **options):
        path = os.pathsep.join(str(self.folder / package) for package in PACKAGES)
        # With -u the command is not taken for `wakeline`, which is forked from today's code.
        command = (sys.executable, "-u", *arguments)
        return self._processes.start(*command, env={"PYTHONPATH": path} | (env or {}), **options)

    def wakeline(self, *arguments, **options):
        return self.python("-m", "wakeline_broker", *arguments, **options)

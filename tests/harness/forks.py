"""Starts `wakeline` commands by forking a process that has already imported the usual ones.

Importing is most of what a short-lived one costs. A fork gets its own session, folder, environment
and output, and then runs and exits as `python -m wakeline_broker` does.
"""

import functools
import gc
import importlib
import os
import runpy
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Connection, Pipe

# Variables that are read before a fork could change them.
_EARLY = ("PYTHON", "GRPC_", "LANG", "LC_", "TZ")


class Fork:
    """As much of a Popen as Process uses. `paths` are the standard input, output and error."""

    def __init__(self, arguments, cwd, env, paths):
        self._ask = _parent(frozenset(each for each in env.items() if each[0].startswith(_EARLY)))
        self._arguments = arguments
        self._status = None
        self.pid = self._ask("start", (arguments, os.path.abspath(cwd), env, paths))

    def poll(self):
        if self._status is None:
            self._status = self._ask("poll", self.pid)
        return self._status

    def wait(self, timeout):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self._arguments, timeout)
            time.sleep(0.02)
        return self._status

    def send_signal(self, signal_number):
        if self.poll() is None:
            os.kill(self.pid, signal_number)


@functools.cache
def _parent(variables):
    """Starts the process to fork from, which ends with this one, and returns a way to ask it."""
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, __file__, str(theirs.fileno())],
            env={"GRPC_VERBOSITY": "NONE", **dict(variables)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    turn = threading.Lock()

    def ask(*question):
        with turn:
            assert process.poll() is None, "the process to fork from has exited"
            ours.send(question)
            return ours.recv()

    return ask


def _serve(connection):
    """Returns only in a fork, with what it was asked to start."""
    statuses = {}
    while True:
        try:
            verb, subject = connection.recv()
        except EOFError:
            sys.exit()
        if verb == "poll":
            if subject not in statuses and (ended := os.waitpid(subject, os.WNOHANG))[0]:
                statuses[subject] = os.waitstatus_to_exitcode(ended[1])
            connection.send(statuses.get(subject))
        elif pid := os.fork():
            statuses.pop(pid, None)
        else:
            os.setsid()  # Before the answer, so that the group can be signalled at once.
            connection.send(os.getpid())
            return subject


def _become(arguments, cwd, env, paths):
    for descriptor, (path, mode) in enumerate(zip(paths, ("rb", "ab", "ab"), strict=True)):
        with open(path, mode) as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, cwd)
    sys.argv[1:] = arguments
    sys.orig_argv[1:] = ["-m", "wakeline_broker", *arguments]
    runpy.run_module("wakeline_broker", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    del sys.path[0]
    for command in ("broker", "worker"):
        importlib.import_module(f"wakeline_broker.cli.commands.{command}")
    for store in ("postgres", "sqlite"):
        importlib.import_module(f"wakeline_stores.{store}")
    gc.freeze()
    with Connection(int(sys.argv[1])) as requests:
        launch = _serve(requests)
    _become(*launch)

"""Child processes, each in a group of its own and with its output in files."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys

from harness import forks, lifeline
from harness.waiting import PATIENCE, eventually

WAKELINE = (sys.executable, "-m", "wakeline_broker")


def clean_environment():
    """This process's environment, less whatever could point a child at a real deployment."""
    return {name: value for name, value in os.environ.items() if not name.startswith("WAKELINE_")}


class Process:
    def __init__(self, command, *, cwd, env, log_stem, input=""):
        self.command = [str(word) for word in command]
        self._cwd = cwd
        self._env = env
        self._paths = [log_stem.with_suffix(suffix) for suffix in (".in", ".out", ".err")]
        self._paths[0].write_bytes(input.encode() if isinstance(input, str) else input)
        self._popen = None

    def start(self):
        """Starts the command, or starts it again. Output accumulates across starts."""
        assert not self.running, f"{self} is already running"
        self._popen = self._launch()
        self._group = self.pid
        lifeline.tie(self._group)
        return self

    def _launch(self):
        stdin, stdout, stderr = self._paths
        with stdin.open("rb") as source, stdout.open("ab") as out, stderr.open("ab") as err:
            return subprocess.Popen(
                self.command,
                cwd=self._cwd,
                env=self._env,
                stdin=source,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    @property
    def pid(self):
        return self._popen.pid

    @property
    def returncode(self):
        return self._popen.poll()

    @property
    def running(self):
        return self._popen is not None and self.returncode is None

    @property
    def stdout(self):
        return self._paths[1].read_text(errors="replace")

    @property
    def stderr(self):
        return self._paths[2].read_text(errors="replace")

    @property
    def output(self):
        return self.stdout + self.stderr

    def json_lines(self):
        """The complete lines of standard output, decoded."""
        return [json.loads(line) for line in self.stdout.split("\n")[:-1]]

    def wait_for_output(self, text):
        eventually(lambda: text in self.output or not self.running, f"{text!r} from {self}")
        assert text in self.output, f"{self} exited with {self.returncode} before saying {text!r}"

    def wait(self, timeout=PATIENCE):
        return self._popen.wait(timeout)

    def send(self, signal_number):
        """Signals the process alone, and not its children."""
        self._popen.send_signal(signal_number)

    def terminate(self):
        """Sends SIGTERM and returns the exit status."""
        self.send(signal.SIGTERM)
        return self.wait()

    def kill(self):
        """Ends the whole group with SIGKILL."""
        if self._group is not None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, signal.SIGKILL)
            lifeline.untie(self._group)
            self._group = None
        self.wait()

    def freeze(self):
        os.killpg(self._group, signal.SIGSTOP)

    def thaw(self):
        os.killpg(self._group, signal.SIGCONT)

    def restart(self):
        self.kill()
        return self.start()

    def __repr__(self):
        return f"`{shlex.join(self.command)}`"


class ForkedProcess(Process):
    def _launch(self):
        for path in self._paths:
            path.touch()
        return forks.Fork(self.command[len(WAKELINE) :], self._cwd, self._env, self._paths)


class Processes:
    """Starts a test's processes, by default in `folder`, and ends them all with it.

    With `fork`, `wakeline` commands start sooner, but share memory that a benchmark would count.
    """

    def __init__(self, folder, log_folder, *, fork=False):
        self._fork = fork
        self.folder = folder
        self._log_folder = log_folder
        self.started = []

    def start(self, *command, url=None, env=None, cwd=None, input=""):
        """Starts any command. `url` becomes WAKELINE_URL."""
        environment = clean_environment() | {"PYTHONUNBUFFERED": "1", "WAKELINE_DASHBOARD": "off"}
        if url is not None:
            environment["WAKELINE_URL"] = url
        environment |= {name: str(value) for name, value in (env or {}).items()}
        kind = ForkedProcess if self._fork and command[: len(WAKELINE)] == WAKELINE else Process
        process = kind(
            command,
            cwd=cwd or self.folder,
            env=environment,
            log_stem=self._log_folder / str(len(self.started)),
            input=input,
        )
        self.started.append(process.start())
        return process

    def python(self, *arguments, **options):
        return self.start(sys.executable, *arguments, **options)

    def wakeline(self, *arguments, **options):
        return self.start(*WAKELINE, *arguments, **options)

    def worker(self, app, *arguments, url, **options):
        """Starts `wakeline worker module:app`. The module is found in `cwd`."""
        return self.wakeline("worker", app, *arguments, url=url, **options)

    def run(self, *arguments, **options):
        """Runs a `wakeline` command to its end, whatever its exit status."""
        process = self.wakeline(*arguments, **options)
        process.wait()
        return process

    def close(self):
        for process in reversed(self.started):
            process.kill()

"""Passes a note through workers in three languages, and checks it and what an observer saw.

`make polyglot` builds the workers and runs this.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from examples.archive.demo import (
    is_listening,
    observer_has_caught_up,
    running,
    vacant_port,
    wait_for,
)
from examples.polyglot.tasks import Note, app, sign

BUILT = Path("examples/polyglot/dist")
# Each step adds 2, so the number stays odd. No double holds an odd number above 2^53.
FIRST = Note("Zoë 東京", 2**53 + 1)
LAST = Note("Zoë 東京 → TypeScript 🟦 → Go 🐹 → Python 🐍", 2**53 + 7)
LIFE = ["scheduled", "leased", "succeeded"]
TRANSITIONS = {
    "polyglot.typescript": LIFE,
    "polyglot.go": ["awaiting_parent", *LIFE],
    "polyglot.python": ["awaiting_parent", *LIFE],
}


def main() -> None:
    for name in [name for name in os.environ if name.startswith("WAKELINE_")]:
        del os.environ[name]
    port = vacant_port()
    os.environ["WAKELINE_LOG_LEVEL"] = "warning"
    os.environ["WAKELINE_URL"] = app.url = address = f"127.0.0.1:{port}"

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wakeline-demo-")))
        store = ["--store", f"sqlite:///{folder}/demo.db", "--auto-migrate"]
        stack.enter_context(running("broker", *store, "--listen", address, "--dashboard", "off"))
        wait_for("the broker to listen", lambda: is_listening(port))
        printed = stack.enter_context((folder / "observer.txt").open("w"))
        stack.enter_context(program("node", BUILT / "worker.js", output=printed))
        stack.enter_context(program(BUILT / "go_worker"))
        stack.enter_context(running("worker", "examples.polyglot.tasks:app"))
        wait_for("the observer to subscribe", observer_has_caught_up)
        result = run_workflow()
        wait_for("the observer to catch up", observer_has_caught_up)
        check(result, (folder / "observer.txt").read_text())


def run_workflow() -> Note:
    flow = app.workflow("polyglot")
    first = flow.add(app.call("polyglot.typescript", {"text": FIRST.text, "number": FIRST.number}))
    last = first.then(app.call("polyglot.go")).then(sign.call())
    flow.enqueue()
    return last.result(timeout=60)


def check(result: Note, observed: str) -> None:
    print(f"\nThe TypeScript observer saw:\n{observed}\nIn:  {FIRST}\nOut: {result}")
    if result != LAST:
        sys.exit(f"the result should be {LAST}")
    seen: dict[str, list[str]] = {}
    for line in dict.fromkeys(observed.splitlines()):  # A transition may be delivered twice.
        _, name, state = line.split()
        seen.setdefault(name, []).append(state)
    if seen != TRANSITIONS:
        sys.exit(f"the observer should have seen {TRANSITIONS}")
    print("The text and the number are exact, and the observer saw every transition.")


@contextlib.contextmanager
def program(*command: str | Path, output: IO[str] | None = None) -> Iterator[None]:
    print("$", *command, flush=True)
    with subprocess.Popen(command, stdout=output) as process:
        try:
            yield
        finally:
            process.terminate()


if __name__ == "__main__":
    main()

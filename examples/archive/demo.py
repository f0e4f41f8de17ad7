"""Runs the archive example against a broker and a worker of its own, and cleans up after them."""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

WAKELINE = [sys.executable, "-m", "wakeline_broker"]


def main() -> None:
    for name in [name for name in os.environ if name.startswith("WAKELINE_")]:
        del os.environ[name]
    port = vacant_port()
    os.environ["WAKELINE_LOG_LEVEL"] = "error"
    os.environ["WAKELINE_URL"] = address = f"127.0.0.1:{port}"

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="wakeline-demo-"))
        store = ["--store", f"sqlite:///{folder}/demo.db", "--auto-migrate"]
        stack.enter_context(running("broker", *store, "--listen", address, "--dashboard", "off"))
        wait_for("the broker to listen", lambda: is_listening(port))
        stack.enter_context(running("worker", "examples.archive.tasks:app"))
        submit = [sys.executable, "-m", "examples.archive.submit", folder]
        summary = subprocess.run(submit, stdout=subprocess.PIPE, text=True, check=True, timeout=120)
        wait_for("the observer to catch up", observer_has_caught_up)
    print(f"\n{summary.stdout}", end="")


@contextlib.contextmanager
def running(*arguments: str) -> Iterator[None]:
    """The observer shows the jobs' failures, so the log is shown only if the demo itself fails."""
    print("$ wakeline", *arguments, flush=True)
    with (
        tempfile.TemporaryFile("a+") as log,
        subprocess.Popen([*WAKELINE, *arguments], stderr=log) as process,
    ):
        try:
            yield
        except BaseException:
            log.seek(0)
            sys.stderr.write(log.read())
            raise
        finally:
            process.terminate()


def wait_for(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.1)


def vacant_port() -> int:
    """From a range that the kernel hands to nobody, so it stays free while the broker starts."""
    ports = random.sample(range(10_000, 15_000), 100)
    return next(port for port in ports if not is_listening(port))


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def observer_has_caught_up() -> bool:
    lines = subprocess.check_output([*WAKELINE, "observers", "--json"]).splitlines()
    return [json.loads(line)["lag"] for line in lines] == [0]


if __name__ == "__main__":
    main()

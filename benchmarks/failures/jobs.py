"""The jobs that the worker runs. Each error has a message of its own, as real ones do."""

from benchmarks import probe
from wakeline import App, Retry, Snooze

app = App()

HOUR = 3_600


@app.job("dies", retry=Retry(attempts=1))
async def dies(text: str) -> None:
    probe.count()
    raise LookupError(f"there is no order {text[-8:]}")


@app.job("retries", retry=Retry(attempts=2, backoff=HOUR))
async def retries(text: str) -> None:
    probe.count()
    raise LookupError(f"there is no order {text[-8:]}")


@app.job("snoozes")
async def snoozes(text: str) -> None:
    probe.count()
    raise Snooze(HOUR)


@app.job("dies-deep", retry=Retry(attempts=1))
async def dies_deep(text: str) -> None:
    probe.count()
    _descend(text, 50)


def _descend(text: str, depth: int) -> None:
    """Two functions take turns, since Python shortens the traceback of one that calls itself."""
    if not depth:
        raise LookupError(f"there is no order {text[-8:]}")
    _go_on(text, depth)


def _go_on(text: str, depth: int) -> None:
    _descend(text, depth - 1)

"""Lifespans for some queues or jobs. Each handler says what its process has loaded."""

import contextlib
import contextvars
import os
from pathlib import Path

from wakeline import App, Retry

app = App()
ONCE = Retry(attempts=1)
loaded = []
model = contextvars.ContextVar("model", default=None)


def report():
    return {"loaded": list(loaded), "model": model.get()}


async def areport():
    return report()


def loader(name):
    @contextlib.asynccontextmanager
    async def load():
        loaded.append(name)
        model.set(name)
        yield
        loaded.remove(name)
        if marks := os.environ.get("MARKS"):
            (Path(marks) / f"left-{name}").write_text(str(os.getpid()))

    return load


plain = app.job("plain")(report)
embed = app.job("embed", queue="gpu")(areport)
ocr = app.job("ocr", executor="process", aliases=["scan"])(report)
plain_child = app.job("plain_child", executor="process")(report)
fragile = app.job("fragile", queue="rare", retry=Retry(attempts=2, backoff=0))(report)

app.lifespan(queues=["gpu"])(loader("embedder"))
app.lifespan(jobs=[ocr])(loader("reader"))
tries = []


@app.lifespan(jobs=["fragile"])
@contextlib.contextmanager
def fails_once():
    tries.append(1)
    if len(tries) == 1:
        raise OSError("no such model")
    yield

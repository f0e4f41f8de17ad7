"""A release that has the codec "reversed" and the zstandard package, unless it is told to lack."""

import os
import sys
from dataclasses import dataclass

from wakeline import App, Retry, current_job
from wakeline.entities import Entities

LACKS = bool(os.environ.get("LACKS"))


class Reversed:
    name = "reversed"

    def compress(self, data):
        return data[::-1]

    def decompress(self, data, limit=0):
        return data[::-1]


class Packaged(Reversed):
    name = "packaged"

    def decompress(self, data, limit=0):
        import zstandard  # noqa: F401

        return data[::-1]


app = App()
App(compressor=Packaged())
if LACKS:
    sys.modules["zstandard"] = None
else:
    App(compressor=Reversed())
app.queue("ordered", ordered=True)


def echo(text: str) -> tuple[str, int]:
    return text, current_job().attempt


app.job("thread", retry=Retry(attempts=1))(echo)
app.job("compressing", retry=Retry(attempts=1), compressor="zstd")(echo)
app.job("process", retry=Retry(attempts=1), executor="process")(echo)


@dataclass
class Price:
    id: str


prices = Entities(app).register(Price, "price")


@prices.handler(retry=Retry(attempts=1))
def on_change(change):
    assert change.state == Price("tea")

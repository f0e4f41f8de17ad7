"""An app with as many job names as a large product has, and a few retry policies among them."""

from benchmarks.apps import noop
from wakeline import App, Retry

NAMES = ["noop", *(f"module_{n % 20}.job_{n}" for n in range(1, 300))]

app = App()
jobs = [
    app.job(name, retry=Retry(attempts=3 if n % 10 else 10))(noop.definition.function)
    for n, name in enumerate(NAMES)
]

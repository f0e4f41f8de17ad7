"""Splits a document, embeds its pages, waits up to three days for a verdict, and publishes."""

from dataclasses import dataclass
from datetime import timedelta

from examples.documents import library
from wakeline import App, SignalTimeout, current_job

PAGES_IN_A_ROUND = 10

app = App()


@dataclass
class Verdict:
    by: str
    approved: bool


@app.job("embed")
def embed(document: str, page: int) -> library.Vector:
    return library.vector_of(library.read_page(document, page))


@app.job("publish")
def publish(document: str) -> str:
    """After a wait or a crash this runs again from the top, and skips what it has recorded."""
    job = current_job()
    pages = job.record("split", library.split, document)
    job.emit({"stage": "split", "pages": pages})

    # One gather could take all the pages. Rounds give the reader something to watch.
    vectors: list[library.Vector] = []
    for first in range(1, pages + 1, PAGES_IN_A_ROUND):
        numbers = range(first, min(first + PAGES_IN_A_ROUND, pages + 1))
        vectors += job.gather(f"embed from {first}", [embed.call(document, n) for n in numbers])
        job.emit({"stage": "embedded", "pages": pages, "done": len(vectors)})

    job.emit({"stage": "review"})
    try:
        verdict = job.receive("verdict", Verdict, timeout=timedelta(days=3))
    except SignalTimeout:
        job.emit({"stage": "lapsed"})
        return "lapsed"
    if not verdict.approved:
        job.emit({"stage": "rejected", "by": verdict.by})
        return "rejected"

    job.record("index", library.write_index, document, vectors, verdict.by)
    job.emit({"stage": "published", "by": verdict.by, "document": document})
    return "published"

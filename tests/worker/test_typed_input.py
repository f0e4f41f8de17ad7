"""What people send and type, from a client through a broker to a worker."""

import enum
from uuid import UUID

import pytest
from django.utils.functional import lazystr
from pydantic import BaseModel, Field

from harness import PATIENCE
from wakeline import App, Refused, Retry, current_job


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


class Saved(BaseModel):
    changes: dict[str, str | None] = Field(serialization_alias="Changes")


@pytest.mark.parametrize("serializer", ["json", "msgpack"])
def test_a_patch_changes_only_what_its_sender_set(app, start_worker, serializer):
    @app.job("save", serializer=serializer)
    def save(patch: Patch, note: str) -> Saved:
        return Saved(changes={**patch.model_dump(exclude_unset=True), "note": note})

    start_worker(app)
    saved = save.enqueue(Patch(name="n"), lazystr("hello")).result(PATIENCE)
    assert saved.changes == {"name": "n", "note": "hello"}


def test_a_checkpoint_that_would_change_is_refused_as_it_is_saved(app, start_worker):
    @app.job("resume")
    def resume():
        with pytest.raises(Refused, match=r"cannot save the checkpoint: .*\{'1': 2\}"):
            current_job().save_checkpoint({1: 2})
        return current_job().checkpoint is None

    start_worker(app)
    assert resume.using(retry=Retry(attempts=1)).enqueue().result(PATIENCE)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (0, "0"),
        (enum.IntEnum("Plan", {"PRO": 7}).PRO, "7"),
        (UUID(int=10), "00000000-0000-0000-0000-00000000000a"),
    ],
)
def test_an_integer_or_a_uuid_is_the_same_key_as_its_text(app, start_worker, key, text):
    @app.job("bill")
    def bill(): ...

    first = bill.using(key=key, tags=[key], idempotency_key=key).enqueue()
    assert bill.using(idempotency_key=text).enqueue().id == first.id
    assert bill.using(unique_key=key).enqueue().id == bill.using(unique_key=text).enqueue().id
    assert app.workflow("w", idempotency_key=key).id == app.workflow("w", idempotency_key=text).id
    start_worker(app)
    first.result(PATIENCE)
    [found] = app.admin.jobs(key=key, tag=key)
    assert (found.id, found.key, found.tags) == (first.id, text, (text,))
    assert app.admin.delete([UUID(first.id)]).changed == 1


@pytest.mark.parametrize(
    "options",
    [
        {"key": True},
        {"key": 1.0},
        {"unique_key": (1, 2)},
        {"idempotency_key": object()},
        {"tags": b"ab"},
        {"tags": 7},
        {"queue": 7},
    ],
)
def test_what_has_no_single_text_is_refused_by_name(options):
    with pytest.raises(Refused, match=f"^{next(iter(options))} is "):
        App().call("bill", **options)

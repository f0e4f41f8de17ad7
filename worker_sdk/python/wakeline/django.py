"""Gives handlers the care that Django gives a request's database connections."""

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django import db


class DjangoScope:
    """A scope in which the ORM has live connections: `App(scope=DjangoScope)`.

    A `def` handler keeps its thread's connections for as long as CONN_MAX_AGE allows. An
    `async def` gets connections of its own, which close with the attempt, as under ASGI.
    """

    def __enter__(self) -> None:
        # The test harness runs a handler in the test's transaction, which has to stay open.
        self._in_callers_transaction = any(
            connection.in_atomic_block and not connection.closed_in_transaction
            for connection in db.connections.all(initialized_only=True)
        )
        if self._in_callers_transaction:
            return
        db.reset_queries()
        db.close_old_connections()
        # A worker's thread may idle for hours, so this does not wait for CONN_HEALTH_CHECKS.
        for connection in db.connections.all(initialized_only=True):
            if connection.connection is not None and not connection.is_usable():
                connection.close()

    def __exit__(self, *_: object) -> None:
        if not self._in_callers_transaction:
            db.close_old_connections()

    async def __aenter__(self) -> None:
        # Otherwise all attempts would share one thread, and close each other's connections.
        self._thread = ThreadSensitiveContext()
        await self._thread.__aenter__()  # type: ignore[no-untyped-call]

    async def __aexit__(self, *_: object) -> None:
        try:
            await sync_to_async(db.connections.close_all)()
        finally:
            await self._thread.__aexit__(None, None, None)  # type: ignore[no-untyped-call]

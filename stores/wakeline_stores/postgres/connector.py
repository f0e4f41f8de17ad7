"""What the store asks of a server and of each connection to it, beyond what an outbox does."""

from wakeline_broker.contract import StoreError
from wakeline_database.postgres.connector import Connection, Connector, holds

_OLDEST = 14
# asyncpg changes a session setting while it first looks a type up. Within a transaction it is sure
# to change it back on the same one of a pooler's connections.
_ARRAYS = """
    SELECT NULL::uuid[], NULL::int[], NULL::bigint[], NULL::float8[], NULL::bytea[], NULL::bool[],
           NULL::tid[]
"""


class StoreConnector(Connector):
    async def _prepare(self, connection: Connection, pooled: bool) -> None:
        check_server(connection)
        await super()._prepare(connection, pooled)
        # `statements` run outside BEGIN, and must see what was committed while they waited.
        if not pooled:
            await connection.execute("SET default_transaction_isolation = 'read committed'")
            return
        if not await holds(connection, "current_setting('transaction_isolation') ^@ 'read'"):
            raise StoreError(
                "behind a pooler, the default isolation must be READ COMMITTED; connect directly, "
                "or run ALTER ROLE name SET default_transaction_isolation = 'read committed'"
            )
        async with connection.transaction():
            await connection.fetch(_ARRAYS)


def check_server(connection: Connection) -> None:
    if (major := connection.get_server_version().major) < _OLDEST:
        raise StoreError(f"the server is PostgreSQL {major}; Wakeline needs {_OLDEST} or later")
    if (encoding := connection.get_settings().server_encoding) != "UTF8":
        raise StoreError(
            f"the database's encoding is {encoding}, but Wakeline needs UTF8; make one with "
            "CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0"
        )

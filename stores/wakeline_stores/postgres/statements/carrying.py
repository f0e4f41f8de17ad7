"""A write and a claim in one round trip. The SQL is in `../schema/0002/65_carrying.sql`."""

from collections.abc import Collection, Sequence

import msgspec

from wakeline_broker.contract import Claim, Claimed
from wakeline_stores.postgres.session import PostgresSession
from wakeline_stores.postgres.statements.claim import claim_arguments, read_claimed
from wakeline_stores.sql.database import Row


class CarryingSession(PostgresSession):
    """Runs a statement that is one call of a function, as an argument of `wl.claim_after`."""

    def __init__(
        self, db: PostgresSession, claim: Claim, ahead: Collection[str], now: float
    ) -> None:
        super().__init__(db._connection, db._schema, db.history_policy)
        self._claim = claim
        self._arguments = (list(ahead), *claim_arguments(claim), now, self.history)
        self.claimed: Claimed | None = None

    async def fetch(self, statement: str, *args: object) -> Sequence[Row]:
        write = statement.removeprefix("SELECT ").removeprefix("* FROM ")
        first = len(args) + 1
        rest = ", ".join([f"${n}" for n in range(first, first + len(self._arguments))])
        call = f"CALL wl.claim_after(to_json({write}), {rest})"
        [(written, done, *columns)] = await super().fetch(call, *args, *self._arguments)
        self.claimed = read_claimed(self._claim, columns) if done else None
        result = written and msgspec.json.decode(written)
        return [tuple(result.values()) if isinstance(result, dict) else (result,)]

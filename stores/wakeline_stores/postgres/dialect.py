"""PostgreSQL's spellings. Lists and batches travel as arrays."""

from wakeline_stores.sql.dialect import Dialect


class PostgresDialect(Dialect):
    row_id = "ctid"
    greatest = "greatest"
    least = "least"
    strpos = "strpos"
    for_update = "FOR UPDATE"
    with_own_seq = "OVERRIDING SYSTEM VALUE"
    skip_locked = "FOR UPDATE SKIP LOCKED"

    def each(self, parameter: str, kind: str) -> str:
        return f"unnest({parameter}::{kind}[]) AS value"

    def tuples(self, parameter: str, **columns: str) -> str:
        named = enumerate(columns.items())
        fields = ", ".join(f"(item ->> {n})::{kind} AS {name}" for n, (name, kind) in named)
        return f"(SELECT {fields} FROM json_array_elements({parameter}::json) AS item) AS given"

    def bytes_in(self, text: str) -> str:
        return f"octet_length({text})"

    def in_list(self, parameter: str) -> str:
        return f"= ANY({parameter})"

    def in_query(self, query: str) -> str:
        return f"= ANY(ARRAY({query}))"

    def from_front(self, queue: str) -> str:
        return f"due_at >= (SELECT wl.front({queue}))"

    def join(self, table: str, alias: str, on: str) -> str:
        """Told that a table is empty, as statistics often say, the planner would scan it once for
        every row of a plain join. It cannot merge a subquery with an OFFSET into such a plan.
        """
        probe = f"SELECT ctid, * FROM {table} {alias} WHERE {on} OFFSET 0"
        return f"JOIN LATERAL ({probe}) {alias} ON true"

    def left_join(self, table: str, alias: str, on: str) -> str:
        return f"LEFT {self.join(table, alias, on)}"

    def batch(self, **columns: str) -> str:
        arrays = ", ".join(f"${n}::{kind}[]" for n, kind in enumerate(columns.values(), 1))
        return f"unnest({arrays}) AS new ({', '.join(columns)})"

    def update_batch(self, table: str, **columns: str) -> str:
        """BETWEEN leaves the planner no way to join but a probe for each row."""
        return f"""UPDATE {table} AS old SET {", ".join(f"{name} = new.{name}" for name in columns)}
                   FROM {self.batch(**columns, seq="bigint")}
                   WHERE old.seq BETWEEN new.seq AND new.seq"""

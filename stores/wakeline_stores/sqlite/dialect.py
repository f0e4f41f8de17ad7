"""SQLite's spellings. A list travels as JSON, and a batch's statement runs once for each row."""

from wakeline_stores.sql.dialect import Dialect


class SqliteDialect(Dialect):
    row_id = "rowid"
    greatest = "max"
    least = "min"
    strpos = "instr"
    for_update = with_own_seq = skip_locked = (
        ""  # There is one writer, so there is nothing to lock.
    )

    def each(self, parameter: str, kind: str) -> str:
        return f"json_each({parameter}) AS value"

    def tuples(self, parameter: str, **columns: str) -> str:
        fields = (f"json_extract(value, '$[{n}]') AS {name}" for n, name in enumerate(columns))
        return f"(SELECT {', '.join(fields)} FROM json_each({parameter})) AS given"

    def bytes_in(self, text: str) -> str:
        return f"length(CAST({text} AS BLOB))"

    def in_list(self, parameter: str) -> str:
        return f"IN (SELECT value FROM json_each({parameter}))"

    def in_query(self, query: str) -> str:
        return f"IN ({query})"

    def from_front(self, queue: str) -> str:
        return "true"

    def join(self, table: str, alias: str, on: str) -> str:
        """The planner never reorders a CROSS JOIN."""
        return f"CROSS JOIN {table} {alias} ON {on}"

    def left_join(self, table: str, alias: str, on: str) -> str:
        return f"LEFT JOIN {table} {alias} ON {on}"

    def batch(self, **columns: str) -> str:
        return f"(SELECT {', '.join(f'? AS {name}' for name in columns)}) AS new"

    def update_batch(self, table: str, **columns: str) -> str:
        """UPDATE FROM would build a temporary table for each row."""
        return f"UPDATE {table} SET {', '.join(f'{name} = ?' for name in columns)} WHERE seq = ?"

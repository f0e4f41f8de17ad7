"""The few pieces of SQL that the engines spell differently."""

from abc import ABC, abstractmethod


class Dialect(ABC):
    row_id: str
    """The hidden column that says where a row is."""
    greatest: str
    """The function that gives its largest argument."""
    least: str
    """The function that gives its smallest argument."""
    strpos: str
    """The function that gives the place of its second argument in its first, or 0."""
    for_update: str
    """Ends a query that locks its rows."""
    with_own_seq: str
    """Follows an insert's columns, to let it choose a seq that would be generated."""
    skip_locked: str
    """Ends a query that locks its rows, and leaves out those that others have locked."""

    @abstractmethod
    def each(self, parameter: str, kind: str) -> str:
        """A list parameter as a table. Its column is `value`, of this PostgreSQL type."""

    @abstractmethod
    def tuples(self, parameter: str, **columns: str) -> str:
        """A packed list of tuples as the table `given`, with these PostgreSQL types."""

    @abstractmethod
    def bytes_in(self, text: str) -> str:
        """The size of a text in bytes, where `length` would count characters."""

    @abstractmethod
    def in_list(self, parameter: str) -> str:
        """Follows a value, to test that it is in a list parameter."""

    @abstractmethod
    def in_query(self, query: str) -> str:
        """Follows a column, to run the query first and then look up each of its results."""

    @abstractmethod
    def from_front(self, queue: str) -> str:
        """True of every scheduled job in this queue. It spares a scan the jobs that have left."""

    @abstractmethod
    def join(self, table: str, alias: str, on: str) -> str:
        """A join that probes this table's index for each row so far, whatever statistics say."""

    @abstractmethod
    def left_join(self, table: str, alias: str, on: str) -> str: ...

    @abstractmethod
    def batch(self, **columns: str) -> str:
        """The rows given to `execute_batch`, as the table `new` with these PostgreSQL types."""

    @abstractmethod
    def update_batch(self, table: str, **columns: str) -> str:
        """Sets these columns from the rows given to `execute_batch`, which each end with a seq."""

    def insert_batch(self, table: str, **columns: str) -> str:
        """ON CONFLICT may follow, which SQLite can parse only after a WHERE."""
        names = ", ".join(columns)
        return f"INSERT INTO {table} ({names}) SELECT * FROM {self.batch(**columns)} WHERE true"

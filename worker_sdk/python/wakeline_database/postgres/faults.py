"""Which of PostgreSQL's faults pass by themselves."""

import errno
import socket
import ssl

import asyncpg

from wakeline_database.errors import StoreUnreachable

# Connection exceptions, rollbacks, and shutdowns or cancellations by an operator.
_CLASSES = ("08", "40", "57")
_CODES = {
    "25006",  # read_only_sql_transaction: connected to a standby during a failover
    "25P03",  # idle_in_transaction_session_timeout
    "25P04",  # transaction_timeout
    "53300",  # too_many_connections
    "55P03",  # lock_not_available
}
_DATABASE_DROPPED = "57P04"
_NO_ROUTE = {errno.EHOSTUNREACH, errno.EHOSTDOWN, errno.ENETUNREACH, errno.ENETDOWN}
# How asyncpg speaks of a connection that the server ended between two statements.
_ENDED = ("connection is closed", "cannot switch to state", "unknown protocol state")


def is_transient(fault: BaseException) -> bool:
    if isinstance(fault, asyncpg.PostgresError):
        code = fault.sqlstate or ""
        if _is_from_pooler(fault):
            return True
        return code in _CODES or (code.startswith(_CLASSES) and code != _DATABASE_DROPPED)
    if is_ended(fault):
        return True
    if isinstance(fault, ssl.SSLError):
        return isinstance(fault, ssl.SSLEOFError | ssl.SSLZeroReturnError | ssl.SSLSyscallError)
    if isinstance(fault, ConnectionError | TimeoutError | socket.gaierror | StoreUnreachable):
        return True
    return isinstance(fault, OSError) and fault.errno in _NO_ROUTE


def is_ended(fault: BaseException) -> bool:
    from_driver = isinstance(fault, asyncpg.InterfaceError | asyncpg.InternalClientError)
    return from_driver and any(phrase in str(fault) for phrase in _ENDED)


def spares_connection(fault: BaseException) -> bool:
    """Whether the server refused one statement, and is otherwise still the one to talk to."""
    if not isinstance(fault, asyncpg.PostgresError) or _is_from_pooler(fault):
        return False
    return not (fault.sqlstate or "").startswith(("08", "25", "57P"))


def describe(fault: BaseException) -> str:
    if isinstance(fault, TimeoutError):
        return "it did not answer in time"
    if is_ended(fault):
        return "PostgreSQL ended the connection (its log says why)"
    if isinstance(fault, FileNotFoundError):
        return "a certificate, key or socket file is missing"
    return " ".join(str(fault).split()) or type(fault).__name__


def summarise(fault: BaseException) -> str:
    """Why a connection could not be made, without the server's own words, which may name a user."""
    code = getattr(fault, "sqlstate", None) or ""
    if code.startswith("28"):
        return "it rejects the credentials"
    if code == "53300":
        return "it has too many connections"
    if code == "3D000":
        return "the database does not exist"
    if isinstance(fault, asyncpg.PostgresError):
        who = "its pooler" if _is_from_pooler(fault) else "it"
        return f"{who} answers with SQLSTATE {code}"
    if isinstance(fault, ssl.SSLError):
        return "TLS fails"
    if isinstance(fault, socket.gaierror):
        return "its name does not resolve"
    return "it does not answer" if isinstance(fault, OSError) else "see the broker's log"


def _is_from_pooler(fault: asyncpg.PostgresError) -> bool:
    """A pooler connects on behalf of any statement, and Supavisor calls all its troubles XX000.

    PostgreSQL's own XX000, which means a bug or corruption, names the source file that raised it.
    """
    code = fault.sqlstate or ""
    return code.startswith("28") or (
        code == "XX000" and not getattr(fault, "server_source_filename", None)
    )

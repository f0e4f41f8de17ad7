"""Reads a PostgreSQL URL as libpq, SQLAlchemy, JDBC or a hosting provider writes it.

Any part of a malformed URL may be a piece of its password, so no error here quotes one. For the
same reason asyncpg only ever sees a URL that was rebuilt from checked parts.
"""

import logging
import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlencode

from wakeline_database.errors import StoreError
from wakeline_database.postgres import tls

log = logging.getLogger("wakeline.store")

_URL = re.compile(
    r"(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://"
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?(?P<hosts>[^/?@]*)"
    r"(?:/(?P<dbname>[^?@]*))?(?:\?(?P<query>[^=&@]+=[^&]*(?:&[^=&@]+=[^&]*)*&?)?)?",
    re.IGNORECASE,
)
_HOST = re.compile(r"(\[[^\]]+\]|/.*?|[^:\[\]\s]*)(?::(\d*))?", re.ASCII)

_PASSED_ON = {
    *("user", "password", "dbname", "passfile", "service", "application_name", "options"),
    *("sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslcrl", "sslnegotiation"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version", "krbsrvname", "gsslib"),
    "target_session_attrs",
}
# These tune another driver or its pool. None bears on security or on where the jobs go.
_IGNORED = {
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("tcp_user_timeout", "client_encoding", "fallback_application_name", "load_balance_hosts"),
    *("statement_cache_size", "prepared_statement_cache_size", "async_fallback"),
    *("connection_limit", "pool_timeout", "pool_mode", "supa", "sslcompression"),
}
_ALIASES = {"database": "dbname", "ApplicationName": "application_name"}


@dataclass(frozen=True)
class Location:
    dsns: tuple[str, ...] = field(repr=False)
    """One for each host, for asyncpg."""
    connect_timeout: float
    pooled: bool


def parse(url: str) -> Location:
    if not (parts := _URL.fullmatch(url.strip())):
        raise _malformed("is malformed")
    query = parts["query"] or ""
    hosts = [unquote(host) for host in parts["hosts"].split(",") if host]
    options = {key: unquote(parts[key]) for key in ("user", "password", "dbname") if parts[key]}
    for key, _, value in (pair.partition("=") for pair in query.split("&") if pair):
        if key == "host":
            hosts += unquote(value).split(",")
        else:
            spaced = value.replace("+", " ") if key == "options" else value
            options[_ALIASES.get(key, key)] = unquote(spaced)

    addresses = _addresses(hosts or [""], options.pop("port", "").split(","))
    timeout = options.pop("connect_timeout", "0")
    if not timeout.isdecimal():
        raise _malformed("has a connect_timeout that is not a whole number of seconds")
    pooled = options.pop("pgbouncer", "").lower() in ("true", "1")
    if options.pop("schema", None):
        log.warning("ignoring `schema` in the database's URL; --schema names Wakeline's schema")
    tls.settle(options)
    if unknown := sorted(options.keys() - _PASSED_ON - _IGNORED):
        name = "" if "@" in query or "password=" in query else f", {unknown[0]!r},"
        raise StoreError(
            f"the database's URL has a parameter{name} that Wakeline cannot honour; "
            "remove it if you can do without it"
        )
    kept = {"application_name": "wakeline"} | {k: options[k] for k in options.keys() & _PASSED_ON}
    dsns = (f"postgresql://?{urlencode(kept | each, errors='replace')}" for each in addresses)
    return Location(tuple(dsns), int(timeout) or 5, pooled)


def options_of(dsn: str) -> dict[str, str]:
    return dict(parse_qsl(dsn.partition("?")[2]))


def address(dsn: str) -> str:
    """Where one of a Location's DSNs leads, for a message."""
    options = options_of(dsn)
    if "service" in options and not {"host", "port"} <= options.keys():
        return f"the service {options['service']!r}"
    host = options.get("host") or os.environ.get("PGHOST") or "localhost"
    return f"{host}:{options.get('port') or os.environ.get('PGPORT') or 5432}"


def _addresses(hosts: list[str], ports: list[str]) -> list[dict[str, str]]:
    if len(ports) not in (1, len(hosts)):
        raise _malformed(f"has {len(ports)} ports for {len(hosts)} hosts")
    addresses = []
    for host, default_port in zip(hosts, ports * len(hosts), strict=False):
        found = _HOST.fullmatch(host)
        port = (found and found[2]) or default_port
        if not found or (port and not (port.isdecimal() and 0 < int(port) < 65536)):
            raise _malformed("has a bad host or port")
        addresses.append({key: part for key, part in (("host", found[1]), ("port", port)) if part})
    return addresses


def _malformed(how: str) -> StoreError:
    return StoreError(
        f"the database's URL {how}; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "and percent-encode any / ? @ & or % in the password"
    )

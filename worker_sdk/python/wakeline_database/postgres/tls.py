"""What a PostgreSQL URL says about TLS, where asyncpg differs from libpq."""

import logging
import os
import ssl
from collections.abc import Mapping
from functools import partial

from wakeline_database.errors import StoreError

log = logging.getLogger("wakeline.store")

_TRUE, _FALSE = ("true", "1"), ("false", "0")


def settle(options: dict[str, str]) -> None:
    """Rewrite each way of asking for TLS as asyncpg's, and never as something weaker."""
    if options.get("gssencmode") in ("disable", "prefer"):
        del options["gssencmode"]
    if options.get("sslmode") == "no-verify":
        options["sslmode"] = "require"

    asked = options.pop("ssl", "").lower()
    if asked in _TRUE:
        if "sslmode" not in options:
            options["sslmode"] = "verify-full"
            options.setdefault("sslrootcert", "system")
        agreed = options["sslmode"] in ("require", "verify-ca", "verify-full")
    else:
        mode = "disable" if asked in _FALSE else asked
        agreed = not mode or options.setdefault("sslmode", mode) == mode
    if not agreed:
        raise StoreError("the database's URL has `ssl` and `sslmode`, which disagree; keep sslmode")

    if options.get("channel_binding") == "require":
        log.warning(
            "channel_binding=require is not supported, so the server's certificate and name are "
            "verified instead; to say so yourself, write sslmode=verify-full&sslrootcert=system"
        )
        options["sslmode"] = "verify-full"
        options.setdefault("sslrootcert", "system")
    if options.get("channel_binding") in ("disable", "prefer", "require"):
        del options["channel_binding"]

    if options.get("sslrootcert") == "system":
        options["sslmode"] = "verify-full"


def system_context(options: Mapping[str, str]) -> ssl.SSLContext | None:
    """For `sslrootcert=system`. asyncpg takes only a file, but a system may have only a folder.

    It ignores its other TLS options when it is given a context, so they are applied here.
    """
    option = partial(_option, options)

    def file(name: str, usual: str) -> str | None:
        path = os.path.expanduser(f"~/.postgresql/{usual}")
        return option(name) or (path if os.path.exists(path) else None)

    if options.get("sslrootcert") != "system":
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_default_verify_paths()
    context.set_alpn_protocols(["postgresql"])
    if revoked := file("sslcrl", "root.crl"):
        context.load_verify_locations(revoked)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if certificate := file("sslcert", "postgresql.crt"):
        key, password = file("sslkey", "postgresql.key"), options.get("sslpassword", "")
        context.load_cert_chain(certificate, key, lambda: password)
    context.minimum_version = _version(option("ssl_min_protocol_version") or "TLSv1.2")
    if newest := option("ssl_max_protocol_version"):
        context.maximum_version = _version(newest)
    return context


def lacks_a_file(options: Mapping[str, str]) -> bool:
    """Whether a certificate or key is named, but is no file that can be read."""
    paths = (_option(options, name) for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"))
    named = (path for path in paths if path and path != "system")
    return not all(os.path.isfile(path) and os.access(path, os.R_OK) for path in named)


def _option(options: Mapping[str, str], name: str) -> str | None:
    return options.get(name) or os.environ.get(f"PG{name.replace('_', '').upper()}")


def _version(name: str) -> ssl.TLSVersion:
    if not name.startswith("TLS") or name.replace(".", "_") not in ssl.TLSVersion.__members__:
        raise ValueError("a TLS version must be written like TLSv1.3")
    return ssl.TLSVersion[name.replace(".", "_")]

"""How a client proves who it is, and checks who the broker is."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import grpc

from wakeline.errors import WakelineError

_YES, _NO = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


@dataclass(frozen=True)
class Tls:
    """Connects with TLS. Each path names a PEM file.

    Args:
        ca: The authority that signed the broker's certificate. Defaults to the public ones.
        cert: This client's certificate, for mutual TLS.
        key: Its private key.
    """

    ca: str | Path | None = None
    cert: str | Path | None = None
    key: str | Path | None = None

    def load(self) -> grpc.ChannelCredentials:
        import ssl

        if bool(self.cert) != bool(self.key):
            raise WakelineError("mutual TLS needs a certificate and its key; give both")
        paths = (self.ca, self.key, self.cert)
        try:
            # gRPC would take bad files, and then only fail to connect.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            if self.ca:
                context.load_verify_locations(self.ca)
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
            return grpc.ssl_channel_credentials(
                *(Path(p).read_bytes() if p else None for p in paths)
            )
        except OSError as error:
            named = ", ".join(str(path) for path in paths if path)
            raise WakelineError(
                f"cannot use {named} for TLS: {error.strerror}; give PEM files, and the "
                "certificate's own key without a passphrase"
            ) from None


@dataclass(frozen=True)
class Credentials:
    token: str = field(default="", repr=False)
    tls: grpc.ChannelCredentials | None = None
    proxied: bool = False
    """A proxy or a mesh encrypts the link."""

    @classmethod
    def of(cls, token: str | None, tls: Tls | Literal["proxy"] | None) -> "Credentials":
        """What is not given comes from the environment."""
        token = (os.environ.get("WAKELINE_TOKEN", "") if token is None else token).strip()
        if not re.fullmatch(r"[!-~]{0,512}", token):
            raise WakelineError(
                "the token is malformed; give what `wakeline tokens create` printed"
            )
        tls = _from_environment() if tls is None else tls
        if not (tls is None or tls == "proxy" or isinstance(tls, Tls)):
            raise WakelineError(f"tls is {tls!r}; give Tls(...) or 'proxy'")
        return cls(token, tls.load() if isinstance(tls, Tls) else None, tls == "proxy")


def _from_environment() -> Tls | Literal["proxy"] | None:
    files = [os.environ.get(f"WAKELINE_TLS_{name}") for name in ("CA", "CLIENT_CERT", "CLIENT_KEY")]
    if any(files) or _is_set("WAKELINE_TLS"):
        return Tls(*files)
    return "proxy" if _is_set("WAKELINE_TLS_PROXY") else None


def _is_set(variable: str) -> bool:
    value = os.environ.get(variable, "").lower()
    if value not in _YES + _NO:
        raise WakelineError(f"{variable} is {value[:60]!r}; set it to 1 or 0")
    return value in _YES

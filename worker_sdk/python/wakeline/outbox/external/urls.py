"""Reads a destination's URL. No error quotes it, since it may hold a password."""

from urllib.parse import SplitResult, urlsplit

from wakeline.errors import Refused

FORMS = "kafka://HOST:PORT, amqp://HOST:PORT/VHOST or https://HOST/PATH"


def split_destination(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        hosts = [urlsplit(f"//{each}") for each in parts.netloc.rpartition("@")[2].split(",")]
        # An unescaped / ? or # in a password would make its first part pass for the host.
        stray = not parts.scheme.startswith("http") and url.count("@") > parts.netloc.count("@")
        if not stray and all(host.hostname and host.port != 0 for host in hosts):
            return parts
    except ValueError:
        pass
    raise Refused(
        f"the destination is malformed; write {FORMS}, and percent-encode any password",
        field="destination",
    )

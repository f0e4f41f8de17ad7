"""Posts each envelope to a URL, signed as the Standard Webhooks specification describes."""

import base64
import hmac
import re
import time

from wakeline.errors import Refused
from wakeline.outbox.external.errors import missing_extra
from wakeline.outbox.external.publisher import ExternalPublisher
from wakeline.records.envelope import Envelope

try:
    import httpx
except ImportError:
    raise missing_extra("webhook") from None

MIN_SECRET_BYTES = 24
_MOST_READ = 64 * 1024
_VISIBLE = re.compile(r"[!-~]+( +[!-~]+)*")


class WebhookPublisher(ExternalPublisher):
    """A 2xx answer confirms an envelope and 413 refuses it. Any other is an outage.

    `secret` is `whsec_` and then 24 or more random bytes in base64.
    """

    _window = 8

    def __init__(self, url: str, secret: str, *, timeout: float = 30) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise Refused("the webhook's URL is malformed; write https://HOST/PATH", field="url")
        super().__init__(f"the webhook at {self._url.netloc.decode()}", timeout)
        self._key = _key(secret)
        # Not a client, which would log the URL and any token in it.
        self._transport: httpx.AsyncHTTPTransport | None = None

    async def close(self) -> None:
        transport, self._transport = self._transport, None
        if transport:
            await transport.aclose()

    def _refusal(self, envelope: Envelope) -> str | None:
        for text in (envelope.id, envelope.content_type, envelope.encoding):
            if text and not _VISIBLE.fullmatch(text):
                return f"{text[:40]!r} cannot be an HTTP header; use printable ASCII"
        return None

    async def _prepare(self, topics: set[str]) -> None:
        self._transport = self._transport or httpx.AsyncHTTPTransport()

    async def _send(self, envelope: Envelope) -> str | None:
        assert self._transport
        response = await self._transport.handle_async_request(self._request(envelope))
        try:
            # Reading a short answer to its end lets the connection be used again.
            async for _ in response.aiter_raw():
                if response.num_bytes_downloaded > _MOST_READ:
                    break
        finally:
            await response.aclose()
        if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            return f"the webhook answered 413 to {len(envelope.payload):,} bytes; raise its limit"
        if not response.is_success:
            raise ConnectionError(f"it answered {response.status_code}")
        return None

    def _request(self, envelope: Envelope) -> httpx.Request:
        now = str(int(time.time()))
        digest = hmac.digest(
            self._key, f"{envelope.id}.{now}.".encode() + envelope.payload, "sha256"
        )
        headers = {
            "content-type": envelope.content_type,
            "content-encoding": envelope.encoding,
            "user-agent": "wakeline",
            "webhook-id": envelope.id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
        }
        present = {name: value for name, value in headers.items() if value}
        request = httpx.Request("POST", self._url, headers=present, content=envelope.payload)
        if self._url.userinfo:
            return next(httpx.BasicAuth(self._url.username, self._url.password).auth_flow(request))
        return request


def _key(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < MIN_SECRET_BYTES:
        raise Refused(
            f"the webhook's secret is not {MIN_SECRET_BYTES} or more bytes in base64; "
            "make one with: echo whsec_$(openssl rand -base64 32)",
            field="secret",
        )
    return key

"""Posts each envelope to a URL, signed as the Standard Webhooks specification describes."""

import asyncio
import base64
import hmac
import re
import time
from collections.abc import Collection

from wakeline.errors import Refused
from wakeline.outbox.external.errors import DestinationUnavailable, missing_extra, unavailable
from wakeline.outbox.external.pace import Pace, seconds_to_wait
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
    """2xx confirms an envelope, 413 refuses it and 429 slows the pace. Others are outages.

    `secret` is `whsec_` and then 24 or more random bytes in base64.
    """

    _window = 8
    # A relay claims no more, since one that is stopped in mid-batch sends the batch again.
    batch_limit = 100

    def __init__(self, url: str, secret: str, *, timeout: float = 30) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise Refused("the webhook's URL is malformed; write https://HOST/PATH", field="url")
        super().__init__(f"the webhook at {self._url.netloc.decode()}", None)
        self._request_timeout = timeout  # Not a wave's, which also waits for its turns.
        self._pace = Pace()
        self._key = _key(secret)
        # Not a client, which would log the URL and any token in it.
        self._transport: httpx.AsyncHTTPTransport | None = None

    async def ensure_destination(self, topics: Collection[str]) -> None:
        """Checks the certificate. It sends no request, which a receiver might act on."""
        if self._url.scheme == "https":
            host, port = self._url.raw_host.decode(), self._url.port or 443
            try:
                async with asyncio.timeout(self._request_timeout):
                    tls = httpx.create_ssl_context()
                    _, writer = await asyncio.open_connection(host, port, ssl=tls)
            except OSError as error:
                raise unavailable(self.endpoint, error) from None
            writer.transport.abort()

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
        deadline = time.monotonic() + self._request_timeout
        while True:
            sent_at = await self._pace.take_turn(deadline)
            async with asyncio.timeout(self._request_timeout):
                response = await self._post(envelope)
            status, size = response.status_code, len(envelope.payload)
            if response.is_success:
                self._pace.note_accepted()
                return None
            if status == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
                return f"the webhook answered 413 to {size:,} bytes; raise its limit"
            pause = seconds_to_wait(response.headers.get("retry-after", ""))
            too_many = status == httpx.codes.TOO_MANY_REQUESTS
            # nginx's rate limit answers 503.
            if pause or too_many or status == httpx.codes.SERVICE_UNAVAILABLE:
                self._pace.slow_down(sent_at, pause)
            if not too_many or time.monotonic() + pause > deadline:
                raise DestinationUnavailable(f"it answered {status}", retry_after=pause)

    async def _post(self, envelope: Envelope) -> httpx.Response:
        assert self._transport
        response = await self._transport.handle_async_request(self._request(envelope))
        try:
            # Reading a short answer to its end lets the connection be used again.
            async for _ in response.aiter_raw():
                if response.num_bytes_downloaded > _MOST_READ:
                    break
        finally:
            await response.aclose()
        return response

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

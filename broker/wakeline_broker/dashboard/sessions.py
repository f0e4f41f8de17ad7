"""Signing in by token. The cookie holds the token, so any broker can check it at any time."""

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from wakeline_broker.access import UNREADABLE, Permission, Principal, Tokens
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.dashboard import web_security
from wakeline_broker.dashboard.rendering import Frame, Templates, here, render

_COOKIE = "wakeline_token"
_SECONDS = 12 * 3600
_ANSWERS = {
    Cause.UNAUTHENTICATED: ("", 401),
    Cause.PERMISSION_DENIED: ("That token lacks the view permission.", 403),
    Cause.TOKENS_CHANGED: (f"{UNREADABLE.capitalize()}.", 503),
}


class Sessions:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._template = Templates().get("sign_in.html")
        self.routes = [
            Route("/sign-in", self._sign_in, methods=["POST"]),
            Route("/sign-out", self._sign_out, methods=["POST"]),
        ]

    async def authorize(self, request: Request) -> Principal:
        """Raises Refusal if the token is unknown, or the tokens cannot be read."""
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            secret = request.cookies.get(_COOKIE, "")
        if (viewer := self._tokens.authenticate(secret.strip())) is None:
            raise Refusal(Cause.UNAUTHENTICATED, "the token is unknown or revoked")
        return viewer

    def turn_away(self, request: Request, refusal: Refusal) -> Response:
        back = here(request) if request.method == "GET" else "/"
        return self._ask(request, back, *_ANSWERS[refusal.cause])

    def _ask(self, request: Request, back: str, message: str, status: int) -> Response:
        page = render(self._template, request, Frame(), {"message": message, "back": back})
        return HTMLResponse(page, status, {"www-authenticate": "Bearer"})

    async def _sign_in(self, request: Request) -> Response:
        form = await web_security.read_form(request)
        secret, back = form.get("token", "").strip(), form.get("back", "/")
        try:
            viewer = self._tokens.authenticate(secret)
        except Refusal as refusal:
            return self._ask(request, back, *_ANSWERS[refusal.cause])
        if viewer is None:
            return self._ask(request, back, "That token is not known, or has been revoked.", 401)
        if not viewer.may(Permission.VIEW):
            return self._ask(request, back, *_ANSWERS[Cause.PERMISSION_DENIED])
        response = web_security.redirect(request, back)
        web_security.set_cookie(request, response, _COOKIE, secret, _SECONDS)
        return response

    async def _sign_out(self, request: Request) -> Response:
        await web_security.read_form(request)
        response = web_security.redirect(request, "/")
        web_security.set_cookie(request, response, _COOKIE, "", 0)
        return response

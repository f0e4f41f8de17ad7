"""What follows a form: a page for a browser, or JSON for the script that stays on its page."""

from collections.abc import Mapping
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from wakeline.escaping import escape_lines
from wakeline_broker.dashboard import web_security

NOTICE_COOKIE = "wakeline_notice"


def is_scripted(request: Request) -> bool:
    return request.headers.get("accept") == "application/json"


def done(request: Request, form: Mapping[str, str], path: str, notice: str) -> Response:
    """An action that returns to its own page keeps that page's search and its place in the list."""
    if path == (back := form.get("back", "")).partition("?")[0]:
        path = back
    response = web_security.redirect(request, path)
    if is_scripted(request):
        response = JSONResponse({"location": response.headers["location"]})
    if notice:
        web_security.set_cookie(request, response, NOTICE_COOKIE, quote(notice), 60)
    return response


def question(text: str, fields: Mapping[str, str]) -> Response:
    return JSONResponse({"question": escape_lines(text), "fields": fields})


def problem(message: str, field: str, status: int) -> Response:
    """`passing` says that the action may have been done, so a repeat must count as the same."""
    body = {"problem": escape_lines(message), "field": field, "passing": status >= 500}
    return JSONResponse(body, status)

"""Serves pages and actions. Each passes the same gate, so none can be left unguarded."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from urllib.parse import unquote

from jinja2 import Template
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from wakeline_broker.access import Permission, Principal
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.dashboard import answers, confirming, extensions, live, web_security
from wakeline_broker.dashboard.extension_api import (
    Action,
    Banner,
    Extension,
    Page,
    Submission,
    Visit,
)
from wakeline_broker.dashboard.mistakes import Mistake
from wakeline_broker.dashboard.operations import Operations
from wakeline_broker.dashboard.reads import Reads
from wakeline_broker.dashboard.rendering import Frame, Templates, here, render
from wakeline_broker.dashboard.sessions import Sessions
from wakeline_broker.operations.caller import Caller
from wakeline_broker.shell.broker import Broker

log = logging.getLogger("wakeline.dashboard")

Authorize = Callable[[Request], Awaitable[Principal | None]]
Handler = Callable[[Visit], Awaitable[Response]]

_STATUSES = {
    Cause.NOT_FOUND: HTTPStatus.NOT_FOUND,
    Cause.PERMISSION_DENIED: HTTPStatus.FORBIDDEN,
    Cause.WRONG_STATE: HTTPStatus.CONFLICT,
    Cause.STORE_UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    Cause.STORE_FULL: HTTPStatus.SERVICE_UNAVAILABLE,
    Cause.TOKENS_CHANGED: HTTPStatus.SERVICE_UNAVAILABLE,
}


class Site:
    def __init__(
        self, broker: Broker, parts: Sequence[Extension], gate: Authorize | Sessions
    ) -> None:
        extensions.check(parts)
        self.closing = asyncio.Event()
        self._broker = broker
        self._sessions = gate if isinstance(gate, Sessions) else None
        self._authorize = gate.authorize if isinstance(gate, Sessions) else gate
        self._navigation = extensions.navigation(parts)
        self._banners = [part.banner for part in parts if part.banner]
        self._problem = Templates().get("problem.html")
        self._confirm = Templates().get("confirm.html")
        self._pages: list[Route] = []
        self._actions: list[tuple[Route, Permission]] = []
        for part in parts:
            templates = Templates(part.templates)
            for page in part.pages:
                show = partial(self._show, page, templates.get(page.template))
                self._pages.append(self._route(page.path, "GET", show))
            for action in part.actions:
                route = self._route(action.path, "POST", partial(self._act, action))
                self._actions.append((route, action.permission))
        # A fixed path goes before a pattern that would swallow it.
        self._actions.sort(key=lambda action: action[0].path.count("{"))
        routes = [*self._pages, *(route for route, _ in self._actions)]
        self.routes = sorted(routes, key=lambda route: route.path.count("{"))
        self.routes.append(self._route("/{anything:path}", "GET", _not_found))

    def explain(self, request: Request, fault: Exception, frame: Frame | None = None) -> Response:
        if isinstance(fault, Refusal):
            status, message = _STATUSES.get(fault.cause, HTTPStatus.BAD_REQUEST), f"{fault}."
        else:
            log.error("the page %r failed", request.url.path, exc_info=fault)
            status, message = HTTPStatus.INTERNAL_SERVER_ERROR, "The server's log says why."
        message = message[0].upper() + message[1:]
        if answers.is_scripted(request):
            return answers.problem(message, getattr(fault, "field", ""), status)
        values = {"title": status.phrase, "message": message}
        return HTMLResponse(render(self._problem, request, frame or Frame(), values), status)

    def _route(self, path: str, method: str, handle: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            frame = None
            try:
                visit = await self._authorized_visit(request)
                frame = self._frame(visit)
                return await handle(visit)
            except Exception as fault:
                if self._sessions and frame is None and isinstance(fault, Refusal):
                    return self._sessions.turn_away(request, fault)
                return self.explain(request, fault, frame)

        return Route(path, endpoint, methods=[method])

    async def _authorized_visit(self, request: Request) -> Visit:
        viewer = await self._authorize(request)
        if viewer is None or not viewer.may(Permission.VIEW):
            raise Refusal(Cause.PERMISSION_DENIED, "you may not view this dashboard")
        reads = Reads(Caller(self._broker, viewer))
        return Visit(request, request.path_params, viewer, reads, web_security.base_of(request))

    async def _show(self, page: Page, template: Template, visit: Visit) -> Response:
        request = visit.request
        if page.live and live.is_wanted(request):
            return live.stream(partial(self._redraw, page, template, request), self.closing)
        notice = unquote(request.cookies.get(answers.NOTICE_COOKIE, ""))
        try:
            response = HTMLResponse(await self._draw(page, template, visit, notice))
        except Mistake as mistake:
            if answers.is_scripted(request):
                raise
            frame = replace(self._frame(visit), mistake=mistake)
            drawn = render(template, request, frame, mistake.values)
            return HTMLResponse(drawn, HTTPStatus.BAD_REQUEST)
        if notice:
            web_security.set_cookie(request, response, answers.NOTICE_COOKIE, "", 0)
        return response

    async def _draw(self, page: Page, template: Template, visit: Visit, notice: str = "") -> str:
        values = await page.load(visit)
        if values is None:
            raise _absent()
        banners = await self._banners_for(visit)
        frame = replace(self._frame(visit), banners=banners, live=page.live, notice=notice)
        return render(template, visit.request, frame, values)

    async def _redraw(self, page: Page, template: Template, request: Request) -> str | None:
        try:
            return await self._draw(page, template, await self._authorized_visit(request))
        except Exception as fault:
            problem = self.explain(request, fault)
            passing = problem.status_code == HTTPStatus.SERVICE_UNAVAILABLE
            return bytes(problem.body).decode() if passing else None

    async def _act(self, action: Action, visit: Visit) -> Response:
        request, viewer = visit.request, visit.viewer
        viewer.require(action.permission)
        form = await web_security.read_form(request)
        cutoff = confirming.cutoff_of(request, form, visit.reads.now())

        async def run() -> bytes:
            operations = Operations(Caller(self._broker, viewer), cutoff)
            submission = Submission(**vars(visit), form=form, operations=operations)
            path = await action.run(submission)
            return json.dumps([path, " ".join(submission.notices)[:300]]).encode()

        once, parts = self._broker.runtime.resends.once, (viewer.name, here(request), str(form))
        try:
            answer = await (once(parts, run) if form.get("submission") else run())
        except confirming.Unconfirmed as asked:
            return self._ask(asked, visit, form)
        return answers.done(request, form, *json.loads(answer))

    def _ask(self, asked: confirming.Unconfirmed, visit: Visit, form: QueryParams) -> Response:
        if answers.is_scripted(visit.request):
            return answers.question(asked.question, asked.fields)
        fields = [*form.multi_items(), *asked.fields.items()]
        values = {**vars(asked), "fields": fields, "back": form.get("back", "/")}
        return HTMLResponse(render(self._confirm, visit.request, self._frame(visit), values))

    async def _banners_for(self, visit: Visit) -> list[Banner]:
        banners = []
        for load in self._banners:
            try:
                banners.append(await load(visit))
            except Exception:
                log.exception("a banner failed")  # It must not take every page down with it.
        return [banner for banner in banners if banner]

    def _frame(self, visit: Visit) -> Frame:
        def may(path: str) -> bool:
            guarding = (needs for route, needs in self._actions if route.path_regex.match(path))
            return next(map(visit.viewer.may, guarding), False)

        path = (
            web_security.path_of(visit.request) + "/"
        )  # The overview's "//" is a prefix of no other.
        above = [entry for entry in self._navigation if path.startswith(entry.path + "/")]
        return Frame(
            self._navigation,
            max(above, key=lambda entry: len(entry.path), default=None),
            signed_in_as=visit.viewer.name if self._sessions else "",
            only_queues=visit.viewer.queues,
            now=visit.reads.now(),
            may=may,
            exists=lambda path: any(route.path_regex.match(path) for route in self._pages),
        )


async def _not_found(visit: Visit) -> Response:
    raise _absent()


def _absent() -> Refusal:
    return Refusal(Cause.NOT_FOUND, "there is nothing at this address")

"""Turns a template and its values into a whole page. Everything is escaped."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template, TemplateError
from markupsafe import Markup
from starlette.requests import Request

from wakeline.escaping import escape_lines
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.dashboard import web_security, wording
from wakeline_broker.dashboard.extension_api import Banner, NavEntry, Values
from wakeline_broker.dashboard.extensions import ExtensionError

_SHARED = Path(__file__).parent / "templates"
# `submission` is new with each page, so a form that comes twice with it was sent twice.
_FORM_FIELDS = Markup(
    '<input type="hidden" name="csrf" value="{}"><input type="hidden" name="submission" value="{}">'
    '<input type="hidden" name="back" value="{}">'
)
# Users' text cannot look like this, since its quotes are escaped.
_FIELD_VALUE = re.compile(r'( value="[^"]*")')


@dataclass(frozen=True)
class Frame:
    """What surrounds a page's own content."""

    navigation: Sequence[NavEntry] = ()
    current: NavEntry | None = None
    banners: Sequence[Banner] = ()
    live: bool = False
    signed_in_as: str = ""
    only_queues: Collection[str] | None = None
    notice: str = ""
    mistake: Refusal | None = None
    now: float = 0.0
    may: Callable[[str], bool] = lambda path: False
    exists: Callable[[str], bool] = lambda path: False


class Templates:
    """Those of one extension, with the layout and its parts."""

    def __init__(self, directory: Path | None = None) -> None:
        self._environment = Environment(
            loader=FileSystemLoader([_SHARED, directory] if directory else _SHARED),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters.update(wording.FILTERS)

    def get(self, name: str) -> Template:
        try:
            return self._environment.get_template(name)
        except TemplateError as error:
            raise ExtensionError(
                f"cannot use the template {name}: {error!r}; check it, and Extension.templates"
            ) from error


def render(template: Template, request: Request, frame: Frame, values: Values) -> str:
    base = web_security.base_of(request)

    def url(path: str, /, **query: object) -> str:
        return base + web_security.within(link(path, **query))

    shared = {
        "url": url,
        "here": here(request),
        "csrf": _FORM_FIELDS.format(request.state.csrf, request.state.submission, here(request)),
        "now": frame.now,
        "may": frame.may,
        "exists": frame.exists,
        "frame": frame,
    }
    parts = template.environment.get_template("parts.html").make_module(shared)
    return _spelled_out(template.render({**values, **shared, "ui": parts}))


def link(path: str, /, **query: object) -> str:
    """The path with those of the values that are not empty."""
    given = {name: value for name, value in query.items() if value not in ("", None)}
    return f"{path}?{urlencode(given)}" if given else path


def here(request: Request) -> str:
    path, query = quote(web_security.path_of(request)), request.url.query
    return f"{path}?{query}" if query else path


def _spelled_out(page: str) -> str:
    """Spells out control characters and bidirectional overrides, which a browser hides or obeys.

    A field's value stays as it is, since it names what a form acts on.
    """
    parts = _FIELD_VALUE.split(page)
    parts[::2] = [escape_lines(text.replace("\t", "    ")) for text in parts[::2]]
    return "".join(parts)

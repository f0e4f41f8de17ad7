"""Finds extensions, refuses faulty ones, and puts their navigation entries in order."""

import re
from collections.abc import Iterable, Sequence
from importlib.metadata import entry_points

from wakeline_broker.access import Permission
from wakeline_broker.dashboard.extension_api import Extension, NavEntry

_PATH = re.compile(r"/|(/([\w-][\w.-]*|\{[a-z_]\w*\}))+", re.ASCII)
_RESERVED = ("static", "sign-in", "sign-out", "metrics", "livez", "readyz")


class ExtensionError(Exception):
    """An extension cannot be used. The message is one line, with the cause and the remedy."""


def installed() -> list[Extension]:
    found = []
    for entry in sorted(entry_points(group="wakeline.dashboard"), key=lambda entry: entry.name):
        which = f"the dashboard extension {entry.name!r} ({entry.value})"
        try:
            extension = entry.load()
        except Exception as error:
            raise ExtensionError(f"cannot load {which}: {error!r}; mend or uninstall it") from error
        if not isinstance(extension, Extension):
            raise ExtensionError(f"{which} is not an Extension; point its entry point at one")
        found.append(extension)
    return found


def check(extensions: Sequence[Extension]) -> None:
    actions = [action for each in extensions for action in each.actions]
    for action in actions:
        if not isinstance(action.permission, Permission):
            raise ExtensionError(
                f"the action {action.path} is guarded by {action.permission!r}; name a Permission"
            )
    _check_paths("page", (page.path for each in extensions for page in each.pages))
    _check_paths("action", (action.path for action in actions))


def navigation(extensions: Sequence[Extension]) -> list[NavEntry]:
    placed: list[NavEntry] = []
    entries = [entry for each in extensions for entry in each.navigation]
    labels = {entry.label for entry in entries}

    def place(entry: NavEntry) -> None:
        if entry not in placed:
            placed.append(entry)
            for follower in entries:
                if follower.after == entry.label:
                    place(follower)

    for entry in sorted(entries, key=lambda entry: entry.after in labels):
        place(entry)
    return placed


def _check_paths(kind: str, paths: Iterable[str]) -> None:
    shapes = set()
    for path in paths:
        if not _PATH.fullmatch(path):
            raise ExtensionError(f"the {kind}'s path is {path!r}; write one like /things/{{name}}")
        shape = re.sub(r"\{\w+\}", "{}", path)
        if shape in shapes or path.split("/")[1] in _RESERVED:
            raise ExtensionError(f"the {kind}'s path {path} is taken; choose another")
        shapes.add(shape)

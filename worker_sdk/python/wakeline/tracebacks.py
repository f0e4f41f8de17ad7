"""Formats an exception exactly as `traceback` does, but each distinct stack only once.

Python reads and parses a line of source for every frame, which costs many times as much as running
a job. When thousands of jobs fail, they mostly fail in the same few places.
"""

import traceback
from types import CodeType, TracebackType

_STACKS = 256
_CAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"
_CONTEXT = "\nDuring handling of the above exception, another exception occurred:\n\n"
# Python adds to the last lines of these, as with "Did you mean".
_EXPLAINED = (SyntaxError, NameError, AttributeError, ImportError)

# Equal code may come from different files, so keys hold ids. Values keep those from being reused.
_stacks: dict[tuple[int, ...], tuple[str, list[CodeType]]] = {}


def format_exception(error: BaseException, frames: TracebackType | None) -> str:
    text, seen, link, link_frames = "", set(), error, frames
    while not isinstance(link, BaseExceptionGroup):
        seen.add(id(link))
        text = _stack(link_frames) + _last_lines(link, link_frames) + text
        if link.__cause__ is not None:
            link, text = link.__cause__, _CAUSE + text
        elif link.__context__ is not None and not link.__suppress_context__:
            link, text = link.__context__, _CONTEXT + text
        else:
            return text
        if id(link) in seen:
            break
        link_frames = link.__traceback__
    # Groups and circles are left to Python.
    return "".join(traceback.format_exception(type(error), error, frames))


def _stack(first: TracebackType | None) -> str:
    places: list[int] = []
    frames = first
    while frames:
        places += id(frames.tb_frame.f_code), frames.tb_lasti, frames.tb_lineno
        frames = frames.tb_next
    if (known := _stacks.get(key := tuple(places))) is None:
        lines = "".join(traceback.format_tb(first))
        codes = [frame.f_code for frame, _ in traceback.walk_tb(first)]
        if len(_stacks) >= _STACKS:
            _stacks.clear()
        known = _stacks[key] = lines and f"Traceback (most recent call last):\n{lines}", codes
    return known[0]


def _last_lines(error: BaseException, frames: TracebackType | None) -> str:
    kind = type(error)
    if not isinstance(error, _EXPLAINED):
        try:
            if not hasattr(error, "__notes__"):
                module, name, message = kind.__module__, kind.__qualname__, str(error)
                name = name if module in ("builtins", "__main__") else module + "." + name
                return f"{name}: {message}\n" if message else f"{name}\n"
        except BaseException:  # Python has words for whatever is broken in it.
            pass
    summary = traceback.TracebackException(kind, error, frames, limit=0, compact=True)
    return "".join(summary.format_exception_only())

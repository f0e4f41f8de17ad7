"""Tracebacks read as Python's own, although each stack is formatted only once."""

import json  # noqa: F401 (the sources below use it)
import logging
import traceback

import pytest

from wakeline.tracebacks import format_exception
from wakeline.worker import failures
from wakeline.worker.error_events import log, log_error_event
from wakeline.worker.log_formats import JsonFormatter, TextFormatter


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


class Falsy(Exception):
    def __len__(self):
        return 0


def caught(code, **names):
    try:
        exec(code, globals() | names)
    except BaseException as error:
        return error


def divide(a, b):
    return 1 / a + 1 / b


def recurse(depth):
    return recurse(depth - 1) if depth else {}["key"]


@pytest.mark.parametrize(
    "source",
    [
        "raise ValueError",
        "raise ValueError('two\\nlines \\udc80')",
        "divide(0, 1)",
        "divide(1, 0)",
        "recurse(30)",
        "json.loads('{')",
        "json.lods",
        "jsno",
        "from json import lods",
        "eval('1 +')",
        "raise Unprintable",
        "raise Falsy('x')",
        "raise SystemExit(3)",
        "e = OSError(2, 'gone'); e.add_note('a note'); raise e",
        "raise KeyError(1) from ValueError('never raised')",
        "try: divide(0, 0)\nfinally: json.lods",
        "try: divide(0, 0)\nexcept Exception as e: raise KeyError from e",
        "try: divide(0, 0)\nexcept Exception: raise KeyError from None",
        "a, b = KeyError(), OSError(); a.__cause__, b.__cause__ = b, a; raise a",
        "raise ExceptionGroup('all', [caught('divide(0, 1)'), KeyError()])",
        "raise KeyError from ExceptionGroup('all', [OSError()])",
    ],
)
def test_a_traceback_is_the_one_that_python_gives(source):
    for file in ("<one>", "<another>", "<one>"):
        error = caught(compile(source, file, "exec"))
        for frames in (error.__traceback__, error.__traceback__.tb_next, None):
            expected = "".join(traceback.format_exception(type(error), error, frames))
            assert format_exception(error, frames) == expected


@pytest.mark.parametrize("formatter", [TextFormatter(), JsonFormatter()])
def test_failures_in_one_place_have_their_frames_formatted_once(monkeypatch, caplog, formatter):
    formatted, real = [], traceback.StackSummary.format
    monkeypatch.setattr(
        traceback.StackSummary, "format", lambda *a, **k: formatted.append(1) or real(*a, **k)
    )
    monkeypatch.setattr(log, "propagate", False)
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    caplog.handler.setFormatter(formatter)
    code = compile("raise KeyError(number)", "<job>", "exec")
    with caplog.at_level(logging.ERROR, log.name):
        for number in range(20):
            error = caught(code, number=number)
            assert failures.describe(error).traceback.endswith(f"KeyError: {number}\n")
            log_error_event("failed", error=error, extra={})
    assert len(formatted) <= 2  # Once Python has specialised a call, its instruction is another.
    assert all(f"KeyError: {number}" in caplog.text for number in range(20))

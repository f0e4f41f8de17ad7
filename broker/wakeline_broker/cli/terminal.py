"""What a command says beside its data, and how it ends."""

import asyncio
import difflib
import logging
import re
import signal
import sys
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager, suppress

from cyclopts import CycloptsError, MissingArgumentError

from wakeline import Refused, WakelineError
from wakeline.escaping import escape_controls
from wakeline.worker import logs

# The fields whose option has another name.
_OPTIONS = {"duration": "--for", "filter.workflow_id": "--workflow"}


class CommandError(Exception):
    """Ends a command with this one line."""


class UsageError(CommandError):
    """The command line itself is mistaken."""


@contextmanager
def as_command_error(*expected: type[Exception]) -> Iterator[None]:
    try:
        yield
    except expected as error:
        raise CommandError(error) from None


async def until_stopped(work: Awaitable[object]) -> None:
    """SIGTERM and Ctrl-C cancel the work, which is no failure."""
    task = asyncio.ensure_future(work)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await task


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A sentence to add to a message, or nothing."""
    return "".join(
        f" Did you mean {each!r}?" for each in difflib.get_close_matches(typed, known, 1)
    )


def say(message: str) -> None:
    """Tells the user something that is not the command's data."""
    print(escape_controls(message), file=sys.stderr, flush=True)


def say_failure(error: Exception) -> int:
    """Returns the exit status. An error that no command expects is raised again."""
    if isinstance(error, CycloptsError):
        say(f"error: {_mistake(error)}")
        return 2
    if isinstance(error, Refused) and error.reason == "INVALID_VALUE":
        say(f"error: {_naming_its_option(error)}")
        return 2
    if not isinstance(error, CommandError | WakelineError):
        raise error
    say(f"error: {error}")
    return 2 if isinstance(error, UsageError) else 1


def log_to_stderr(
    level: str | None, format: logs.LogFormat | None = None, default_level: int = logging.INFO
) -> None:
    logs.log_to_stderr(level and level.upper(), format, default_level)


def _mistake(error: CycloptsError) -> str:
    if isinstance(error, MissingArgumentError) and (argument := error.argument):
        # cyclopts says "requires an argument" even of an option that was never typed.
        unused = [word.partition("=")[0] for word in error.unused_tokens or () if word[:2] == "--"]
        typed = error.keyword or argument.tokens or argument.name in unused
        if not typed and (typos := difflib.get_close_matches(argument.name, unused, 1, 0.8)):
            return f"Unknown option: {typos[0]}. Did you mean {argument.name}?"
        if not typed and (variables := argument.parameter.env_var):
            return f"{argument.name} is missing; give it, or set {' or '.join(variables)}"
    # A store's URL in the wrong place would be quoted back with its password.
    return re.sub(r"://[^ ]+", "://...", " ".join(str(error).split()))


def _naming_its_option(error: Refused) -> str:
    field, _, rest = str(error).partition(" ")
    option = _OPTIONS.get(field, f"--{field.rpartition('.')[2].replace('_', '-')}")
    typed = any(word.partition("=")[0] == option for word in sys.argv)
    return f"{option} {rest}" if typed else str(error)
